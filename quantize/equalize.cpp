// A factor for each channel passes through ReLU, pools and sums, so tensors that those join have
// the same factors: a residual stream has one set. The factors are free where every writer of such
// a region can take them into its constants. Elsewhere a matrix product's input gets a Mul.
#include "quantize/equalize.h"

#include "driver/progress.h"

#include <algorithm>

namespace wherry::quantize {
namespace {

/// Below these gains it is not worth trusting the samples, or adding a node.
constexpr double kLeastGain = 1.15, kLeastGainOfMul = 1.4;

struct Constant {
  int node, input;
  int axis; ///< Of the channels.
};

struct Region {
  int axis;
  int64_t channels;
  std::set<std::string> tensors;
  /// Those that take the factors, and the products that make up for them.
  std::vector<Constant> constants;
  std::vector<size_t> products;
  std::vector<float> divisors;
};

class Equalizer {
public:
  Equalizer(Draft& draft, Plan& plan, const Types& types,
            const std::map<std::string, ChannelRanges>& ranges, const Prices& prices)
      : draft_(draft), plan_(plan), types_(types), ranges_(ranges), prices_(prices) {
    for (size_t at = 0; at < plan.products.size(); ++at)
      productOf_[plan.products[at].node] = at;
  }

  std::map<std::string, Rescaled> run() {
    // All are found before any is applied, as one's factors change the weights that judge
    // another's.
    std::vector<Region> folded, explicits;
    std::set<std::string> done;
    for (const Product& product : plan_.products) {
      Step step(format("smoothing {}", quote(product.node)));
      if (!product.isFitted() || done.contains(product.input))
        continue;
      Region region{product.isMatrixProduct() ? -1 : 1, product.layout.channels()}, alone = region;
      if (grow(region, product.input)) {
        done.insert(region.tensors.begin(), region.tensors.end());
        if (findDivisors(region) >= kLeastGain)
          folded.push_back(region);
      } else if (isolate(alone, product.input)) {
        done.insert(product.input);
        if (findDivisors(alone) >= kLeastGainOfMul)
          explicits.push_back(alone);
      }
    }
    for (const Region& region : folded)
      apply(region);
    for (const Region& region : explicits)
      apply(region);
    insertProducts(explicits);
    return std::move(rescaled_);
  }

private:
  const Node& nodeAt(int at) const { return draft_.graph().node(at); }

  const Product* productAt(int node) const {
    auto found = productOf_.find(nodeAt(node).name());
    return found == productOf_.end() ? nullptr : &plan_.products[found->second];
  }

  /// The position of the region's axis in a tensor that has its channels there.
  std::optional<int> axisIn(const Region& region, const std::string& tensor) const {
    int rank = types_.contains(tensor) ? std::ssize(types_.at(tensor).shape) : 0;
    int axis = region.axis < 0 ? rank - 1 : region.axis;
    bool fits = axis >= 0 && axis < rank && types_.at(tensor).shape[axis] == region.channels;
    return fits ? std::optional(axis) : std::nullopt;
  }

  bool isLast(const Region& region, const std::string& tensor) const {
    return axisIn(region, tensor) == std::ssize(types_.at(tensor).shape) - 1;
  }

  /// Notes an input of a node, if it is a constant with a value for each channel of the result.
  bool takeConstant(Region& region, int node, int input) const {
    std::string name = inputOf(nodeAt(node), input), result = nodeAt(node).output(0);
    if (!draft_.isConstant(name) || !axisIn(region, result))
      return false;
    Dims dims = draft_.dimsOf(name);
    int axis = *axisIn(region, result) + std::ssize(dims) - std::ssize(types_.at(result).shape);
    region.constants.push_back({node, input, axis});
    return axis >= 0 && dims[axis] == region.channels;
  }

  bool passesFactors(const Region& region, const Node& node) const {
    return isOneOf(node, {"Add", "LeakyRelu", "Relu"}) ||
           (region.axis == 1 && node.output_size() == 1 &&
            isOneOf(node,
                    {"AveragePool", "GlobalAveragePool", "GlobalMaxPool", "MaxPool", "Resize"})) ||
           (region.axis == 1 && node.op_type() == "Flatten" &&
            integerAttribute(node, "axis", 1) == 1);
  }

  bool takeWriter(Region& region, int at, Names& waiting) const {
    const Node& node = nodeAt(at);
    if (const Product* product = productAt(at)) {
      bool along = product->isMatrixProduct() ? isLast(region, node.output(0))
                                              : axisIn(region, node.output(0)) == 1;
      if (!product->isFitted() || !along)
        return false;
      region.constants.push_back({at, 1, *product->axis});
      if (!inputOf(node, 2).empty())
        region.constants.push_back({at, 2, 0});
      return inputOf(node, 2).empty() || product->bias.has_value();
    }
    if (operatorOf(node) == "LayerNormalization")
      return node.output_size() == 1 && takeConstant(region, at, 1) &&
             (inputOf(node, 2).empty() || takeConstant(region, at, 2));
    if (operatorOf(node) == "Mul")
      return takeConstant(region, at, draft_.isConstant(node.input(1)));
    if (!passesFactors(region, node))
      return false;
    for (int input = 0; input < dataInputsOf(node); ++input) {
      if (!draft_.isConstant(node.input(input)))
        waiting.push_back(node.input(input));
      else if (!takeConstant(region, at, input))
        return false;
    }
    return true;
  }

  bool takeReader(Region& region, const std::string& tensor, int at, Names& waiting) const {
    const Node& node = nodeAt(at);
    if (const Product* product = productAt(at)) {
      region.products.push_back(product - plan_.products.data());
      return product->isFitted() && product->input == tensor && inputOf(node, 2) != tensor &&
             (product->isMatrixProduct() ? isLast(region, tensor) : axisIn(region, tensor) == 1);
    }
    if (operatorOf(node) == "Shape")
      return true;
    waiting.push_back(node.output(0));
    return passesFactors(region, node);
  }

  /// Whether the factors of `start` can be folded away.
  bool grow(Region& region, const std::string& start) {
    for (Names waiting{start}; !waiting.empty();) {
      std::string tensor = waiting.back();
      waiting.pop_back();
      if (!region.tensors.insert(tensor).second)
        continue;
      if (!axisIn(region, tensor) || !writers_.contains(tensor) ||
          !takeWriter(region, writers_.at(tensor), waiting))
        return false;
      for (int reader : readers_[tensor])
        if (reader < 0 || !takeReader(region, tensor, reader, waiting))
          return false;
    }
    return true;
  }

  /// Whether the products that read `tensor` could read a multiple of it instead.
  bool isolate(Region& region, const std::string& tensor) const {
    const Site& site = plan_.sites[plan_.siteOf.at(tensor)];
    region.products = site.products;
    // An input that comes as floats is multiplied anyway, to be rounded.
    return !site.stored && (!prices_.integersThroughout || site.input) &&
           std::ranges::all_of(site.products, [&](size_t at) {
             return plan_.products[at].isFitted() && plan_.products[at].isMatrixProduct();
           });
  }

  /// Gives their gain.
  double findDivisors(Region& region) const {
    std::vector<Reader> readers;
    for (size_t at : region.products) {
      const Product& product = plan_.products[at];
      readers.push_back({&ranges_.at(product.input), product.weightsIn(draft_), product.layout,
                         prices_.narrow < 1 && product.canNarrow()});
    }
    Smoothing smoothing = findSmoothing(readers);
    region.divisors = smoothing.divisors;
    return smoothing.gain;
  }

  static std::vector<float> factorsOf(const Region& region) {
    std::vector<float> factors = region.divisors;
    for (float& factor : factors)
      factor = 1 / factor;
    return factors;
  }

  void edit(int at, int input, const std::function<void(Tensor&)>& change) {
    Node& node = *draft_.graph().mutable_node(at);
    Tensor values = *draft_.floats(node.input(input));
    change(values);
    if (readers_[node.input(input)].size() > 1)
      node.set_input(input, draft_.freshName(node.input(input)));
    draft_.setConstant(node.input(input), values);
  }

  void apply(const Region& region) {
    std::vector<float> factors = factorsOf(region);
    for (const Constant& constant : region.constants)
      edit(constant.node, constant.input,
           [&](Tensor& x) { scaleChannels(x, constant.axis, factors); });
    for (size_t at : region.products) {
      const Product& product = plan_.products[at];
      edit(writers_.at(draft_.node(product.node).output(0)), 1,
           [&](Tensor& x) { scaleInputs(x, product.layout, region.divisors); });
    }
    for (const std::string& tensor : region.tensors)
      rescaled_[tensor] = {tensor, region.axis, factors};
  }

  void insertProducts(const std::vector<Region>& regions) {
    std::map<std::string, const Region*> firstReaders;
    for (const Region& region : regions)
      firstReaders[plan_.products[region.products[0]].node] = &region;
    for (Node& node : draft_.takeNodes()) {
      if (firstReaders.contains(node.name()))
        insertProduct(*firstReaders[node.name()]);
      if (productOf_.contains(node.name()))
        if (const Product& product = plan_.products[productOf_[node.name()]]; product.isFitted())
          node.set_input(0, product.input);
      *draft_.graph().add_node() = std::move(node);
    }
  }

  void insertProduct(const Region& region) {
    std::string source = plan_.products[region.products[0]].input;
    size_t at = plan_.siteOf.extract(source).mapped();
    Site& site = plan_.sites[at];
    std::vector<float> factors = factorsOf(region);
    site.smoothing = draft_.addConstant(
        format("smoothing{}", at),
        Tensor::fromBytes(DType::F32, {region.channels}, std::as_bytes(std::span(factors))));
    site.tensor = draft_.compute("Mul", {source, site.smoothing}, format("smooth{}", at));
    site.input = site.output = false;
    plan_.siteOf[site.tensor] = at;
    for (size_t product : region.products)
      plan_.products[product].input = site.tensor;
    rescaled_[site.tensor] = {source, -1, factors};
  }

  Draft& draft_;
  Plan& plan_;
  const Types& types_;
  const std::map<std::string, ChannelRanges>& ranges_;
  const Prices& prices_;
  std::map<std::string, std::vector<int>> readers_ = draft_.readers();
  std::map<std::string, int> writers_ = draft_.writers();
  std::map<std::string, size_t> productOf_;
  std::map<std::string, Rescaled> rescaled_;
};

} // namespace

std::map<std::string, Rescaled> equalize(Draft& draft, Plan& plan, const Types& types,
                                         const std::map<std::string, ChannelRanges>& ranges,
                                         const Prices& prices) {
  return Equalizer(draft, plan, types, ranges, prices).run();
}

} // namespace wherry::quantize
