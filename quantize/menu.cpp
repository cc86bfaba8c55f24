// The choices at each site, with what each costs and the noise that it is expected to add.
#include "driver/progress.h"
#include "quantize/job.h"
#include "quantize/prepare.h"

#include <algorithm>

namespace wherry::quantize {
namespace {

using enum LayerForm;

/// An error in a weight is the same at every position, so less of it averages out than of the
/// noise that the probes add.
constexpr double kCoherence = 2;
/// That of float16 weights, beside that of int8.
constexpr double kNoiseOfHalves = 2e-3;
/// Whoever quantises counts on a quarter of the size, so bytes beyond that weigh more.
constexpr double kCostOfGrowth = 40;
/// An application expects int8 at the ends, so int16 there is the last resort.
constexpr double kCostOfWideEdge = 100;
/// By Extent, the share of int16's time beyond int8's that a convolution keeps, if Winograd's
/// method suits it.
constexpr double kSurcharges[] = {1, 0.6, 0.15};

bool canNibble(const Product& product) {
  return product.isMatrixProduct() && product.layout.depth % kNibbleBlock == 0;
}

void addTo(Loads& loads, const Loads& sensitivity, double noise) {
  loads.resize(sensitivity.size());
  for (size_t at = 0; at < loads.size(); ++at)
    loads[at] += sensitivity[at] * noise;
}

class Menu {
public:
  explicit Menu(const Job& job)
      : job_(job), plan_(job.plan), prices_(job.prices), wide_(canUpgrade(job.draft, kWideOpset)) {
    for (const Product& product : plan_.products) {
      time_ += timeOf(product, {.form = Int8});
      bytes_ += ownBytes(product, Int8);
    }
    for (const Site& site : plan_.sites) {
      time_ += site.elements * prices_.activationByte;
      bytes_ +=
          site.table.empty() ? 0 : Layout(job.draft.dimsOf(tableOf(site)), std::nullopt).count();
    }
  }

  std::vector<Offer> offersAt(size_t at) {
    const Site& site = plan_.sites[at];
    if (!site.table.empty())
      return offersOfTable(at);
    readers_.clear();
    for (size_t product : site.products)
      readers_.push_back(readerOf(product));
    std::vector<Offer> offers;
    std::vector<int> storages = storagesOf(at);
    bool shortens = wide_ && !prices_.integersThroughout && any(site, &Product::suitsWinograd);
    for (int bits : storages) {
      for (LayerForm form : formsOf(site, bits)) {
        // With no other reader, that is the same as storing bytes.
        if (form == Int8 && bits != 8 && storages[0] == 8 && !site.shared)
          continue;
        // All 16 bits would rule out Winograd's method, and be slower than floats.
        if (form == Int16 && shortens) {
          for (Extent extent : {Extent::Winograd4, Extent::Winograd2})
            offers.push_back(offerOf(at, {storages[0] == 8 ? 16 : 0, form, false, extent}));
          continue;
        }
        offers.push_back(offerOf(at, {bits, form}));
        if ((form == Int8 || form == Dynamic) && prices_.narrow < 1 &&
            any(site, &Product::canNarrow))
          offers.push_back(offerOf(at, {bits, form, true}));
      }
    }
    return offers;
  }

private:
  /// One of the products of the site in hand.
  struct Reader {
    std::optional<Weights> weights;
    /// The noise in its result from noise of 1 in its input.
    double amplification = 0;
    std::map<Reach, double> noises;
  };

  Reader readerOf(size_t at) const {
    const Product& product = plan_.products[at];
    if (!product.weightsAt)
      return {};
    return {job_.weightsOf(at), sumOfSquares(product.weightsIn(job_.draft))};
  }

  std::string tableOf(const Site& site) const { return job_.draft.node(site.table).input(0); }

  static double ownBytes(const Product& product, LayerForm form) {
    return double(bytesOf(product, form)) / product.sharers;
  }

  bool any(const Site& site, const std::function<bool(const Product&)>& test) const {
    return std::ranges::any_of(site.products, [&](size_t at) { return test(plan_.products[at]); });
  }

  bool holdsUnjudgedOutput(size_t site) const {
    return std::ranges::any_of(job_.watched, [&](const Watched& watched) {
      auto found = plan_.siteOf.find(watched.name);
      return !watched.judged && found != plan_.siteOf.end() && found->second == site;
    });
  }

  std::vector<int> storagesOf(size_t at) const {
    const Site& site = plan_.sites[at];
    if (!site.edge && (!site.stored || (prices_.floats && site.keptFloat)))
      return {0};
    // Nothing would show it if bytes lost the scores of boxes that have been sorted.
    if (wide_ && site.edge && holdsUnjudgedOutput(at))
      return {16};
    std::vector<int> storages{8};
    if (wide_ && prices_.integersThroughout)
      storages.push_back(16);
    if (!site.edge && (prices_.floats || site.fusable))
      storages.push_back(0);
    return storages;
  }

  /// Whether the weights of its products are neither too large for float16, nor mostly too small.
  bool fitHalves(const Site& site) const {
    constexpr double kMostSquares = 1e9, kLeastMeanSquare = 1e-8;
    for (size_t at = 0; at < readers_.size(); ++at) {
      double squares = readers_[at].amplification;
      if (squares > kMostSquares ||
          squares < kLeastMeanSquare * plan_.products[site.products[at]].layout.count())
        return false;
    }
    return true;
  }

  std::vector<LayerForm> formsOf(const Site& site, int bits) const {
    if (site.products.empty())
      return {bits == 8 ? Int8 : bits == 16 ? Int16 : Float};
    std::vector<LayerForm> forms{Int8};
    bool onCpu = !prices_.integersThroughout;
    if (onCpu && !site.stored && !any(site, std::not_fn(&Product::isMatrixProduct)))
      forms.push_back(Dynamic);
    if (wide_ && bits != 8)
      forms.push_back(Int16);
    if (prices_.floats && (bits == 0 || site.edge))
      forms.insert(forms.end(), {Weights8, Float});
    if (onCpu && bits == 0 && fitHalves(site))
      forms.push_back(Weights16);
    if (onCpu && wide_ && bits == 0 && any(site, canNibble))
      forms.push_back(Weights4);
    return forms;
  }

  double timeOf(const Product& product, const Choice& choice) const {
    LayerForm form = formOf(product, choice);
    double surcharge = product.suitsWinograd() ? kSurcharges[int(choice.extent)] : 1;
    double rate = form == Int8 || form == Dynamic
                      ? (choice.narrow && product.canNarrow() ? prices_.narrow : 1)
                  : form == Int16 ? 1 + (prices_.int16 - 1) * surcharge
                                  : prices_.real;
    return product.macs * rate + ownBytes(product, form) * prices_.weightByte;
  }

  /// Of writing the tensor and reading it.
  double trafficOf(const Site& site, const Choice& choice) const {
    constexpr double kBytesOfDynamic = 3;
    double stored = choice.bits > 0 ? choice.bits / 8 : site.shared && !site.fusable ? 4 : 0;
    double read = site.products.empty()    ? 0
                  : choice.form == Int8    ? 1
                  : choice.form == Dynamic ? kBytesOfDynamic
                  : choice.form == Int16   ? 2
                                           : 4;
    return site.elements * prices_.activationByte * (stored == read ? stored : stored + read) +
           (choice.bits == 8 ? 0 : site.writerMacs * prices_.wideResult);
  }

  /// What the judged samples show is clipped counts too.
  double noiseOf(size_t site, int bits, Extent extent) const {
    const Statistics& statistics = job_.statistics[site];
    const HeldGrid& grid = statistics.gridOf(bits, extent);
    return bits == 0 ? 0
                     : std::max(statistics.seen.noise(grid.scale, grid.range()),
                                statistics.unseen.noise(grid.scale, grid.range()));
  }

  Offer offerOf(size_t at, const Choice& choice) {
    const Site& site = plan_.sites[at];
    const Statistics& statistics = job_.statistics[at];
    const Sensitivity& sensitivity = job_.sensitivities[at];
    Offer offer{choice, trafficOf(site, choice) / time_};
    offer.cost += site.edge && choice.bits == 16 ? kCostOfWideEdge : 0;
    double stored = noiseOf(at, choice.bits, choice.extent), amplification = 0;
    addTo(offer.loads, sensitivity.ofAll, stored);
    offer.ofStoring = offer.loads.back();

    int bits = choice.form == Int8 ? 8 : choice.form == Int16 ? 16 : 0;
    double read =
        choice.form == Dynamic ? statistics.rows.noise() : noiseOf(at, bits, choice.extent);
    addTo(offer.loads, sensitivity.ofProducts, bits == choice.bits && bits > 0 ? 0 : read);
    for (const Reader& reader : readers_)
      amplification += reader.amplification;
    for (size_t i = 0; i < readers_.size(); ++i) {
      const Product& product = plan_.products[site.products[i]];
      Reader& reader = readers_[i];
      double bytes = ownBytes(product, formOf(product, choice)) / bytes_;
      double growth = std::max(bytes - ownBytes(product, Int8) / bytes_, 0.0);
      offer.cost += timeOf(product, choice) / time_ + bytes + growth * kCostOfGrowth;
      offer.growth += growth;
      double before = offer.loads.back();
      if (reader.weights && choice.form != Float && amplification > 0) {
        bool halves = choice.form == Weights16;
        Reach reach = halves ? Reach::Full : reachOf(product, choice);
        if (!reader.noises.contains(reach))
          reader.noises[reach] = reader.weights->noise(reach, statistics.seen.meanSquare());
        double noise = reader.noises[reach] * (halves ? kNoiseOfHalves : 1);
        if (sensitivity.ofWeights.empty())
          addTo(offer.loads, sensitivity.ofProducts, kCoherence * noise / amplification);
        else
          addTo(offer.loads, sensitivity.ofWeights, noise);
      }
      double share = amplification > 0 ? reader.amplification / amplification : 1;
      offer.ofProducts.push_back(sensitivity.ofProducts.back() * read * share + offer.loads.back() -
                                 before);
    }
    return offer;
  }

  std::vector<Offer> offersOfTable(size_t at) const {
    Tensor table = *job_.draft.floats(tableOf(plan_.sites[at]));
    std::vector<LayerForm> forms{prices_.integersThroughout ? Int8 : Weights8};
    if (prices_.integersThroughout ? wide_ : table.dims()[1] % kNibbleBlock == 0)
      forms.push_back(prices_.integersThroughout ? Int16 : Weights4);
    if (prices_.floats)
      forms.push_back(Float);
    // A table that masks with infinities can only stay as it is.
    if (!std::isfinite(sumOfSquares(table)))
      forms = {Float};
    std::vector<Offer> offers;
    for (LayerForm form : forms) {
      auto [noise, bytes] = measureTable(table, form);
      double growth = form == Float || form == Int16 ? (bytes - table.count()) / bytes_ : 0;
      offers.push_back({{.form = form}, bytes / bytes_ + growth * kCostOfGrowth, growth});
      Offer& offer = offers.back();
      addTo(offer.loads, job_.sensitivities[at].ofAll, noise);
      offer.ofStoring = offer.loads.back();
    }
    return offers;
  }

  const Job& job_;
  const Plan& plan_;
  const Prices& prices_;
  bool wide_;
  /// Of the whole model in int8.
  double time_ = 1, bytes_ = 1;
  std::vector<Reader> readers_;
};

} // namespace

LayerForm formOf(const Product& product, const Choice& choice) {
  if (!product.weightsAt && choice.form == Weights8)
    return Float;
  return choice.form == Weights4 && !canNibble(product) ? Weights8 : choice.form;
}

int64_t bytesOf(const Product& product, LayerForm form) {
  int64_t count = product.weightsAt ? product.layout.count() : 0;
  if (hasFloatWeights(form) || count == 0)
    return count * (form == Float ? 4 : 2);
  return form == Weights4 ? count / 2 + 4 * count / kNibbleBlock : count + 5 * product.layout.rows;
}

Reach reachOf(const Product& product, const Choice& choice) {
  LayerForm form = formOf(product, choice);
  bool depthwise = product.layout.groups > 1 && product.layout.rowsOfGroup() == 1 &&
                   product.layout.depth == product.layout.taps;
  if (form == Weights4)
    return Reach::Nibbles;
  // No kernel adds the products of these in 16 bits.
  if ((form != Int8 && form != Dynamic) || depthwise || product.op == "ConvTranspose")
    return Reach::Full;
  if (choice.narrow && product.canNarrow())
    return Reach::Eights;
  return product.axis ? Reach::Pairs : Reach::Halves;
}

void makeMenu(Job& job) {
  Menu menu(job);
  job.menu.clear();
  for (size_t at = 0; at < job.plan.sites.size(); ++at) {
    Step step("weighing the forms of each layer");
    job.menu.push_back(menu.offersAt(at));
  }
}

} // namespace wherry::quantize
