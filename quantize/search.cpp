// The menu's estimates choose, and the model itself is then compiled and judged. Each such trial
// corrects the estimates, so that one to three are usually enough.
#include "driver/progress.h"
#include "quantize/job.h"

#include <algorithm>

namespace wherry::quantize {
namespace {

constexpr int kMostTrials = 8, kMostTrialsOnceMet = 3;
/// The share of each limit that is aimed for, and how that shrinks after each miss.
constexpr double kFirstAim = 0.92, kAimAfterMiss = 0.85;
/// Another trial must promise to save this share of the cost.
constexpr double kWorthTrial = 0.02;
/// The first guess at the share of noise that a metric bears.
constexpr double kNoiseForMetric = 0.01;

/// For each site, one of its offers.
using Order = std::vector<const Offer*>;

double costOf(const Order& order) {
  double cost = 0;
  for (const Offer* offer : order)
    cost += offer->cost;
  return cost;
}

Loads loadsOf(const Order& order) {
  Loads loads(order[0]->loads.size());
  for (const Offer* offer : order)
    for (size_t at = 0; at < loads.size(); ++at)
      loads[at] += offer->loads[at];
  return loads;
}

/// Finds a cheap order whose loads, times their `weights`, are all at most 1, or else the nearest.
class Solver {
public:
  Solver(const std::vector<std::vector<Offer>>& menu, Loads weights)
      : menu_(menu), weights_(std::move(weights)) {
    for (const std::vector<Offer>& offers : menu)
      order_.push_back(&*std::ranges::min_element(offers, {}, &Offer::cost));
  }

  Order solve() {
    // Buy what lessens the excess most for its cost, and then return what has become needless.
    while (
        change([](double relief, double cost, double) { return relief / std::max(cost, 1e-12); }))
      ;
    while (change([](double relief, double cost, double noise) {
      return relief >= 0 && cost < 0 ? -cost / std::max(noise, 1e-12) : 0;
    }))
      ;
    return order_;
  }

private:
  /// Makes the one change of the highest positive merit, if there is one.
  bool change(double (*meritOf)(double relief, double cost, double noise)) {
    constexpr double kLeastRelief = 1e-9;
    Loads loads = loadsOf(order_);
    std::pair<size_t, const Offer*> best{};
    double most = 0;
    for (size_t site = 0; site < menu_.size(); ++site) {
      for (const Offer& offer : menu_[site]) {
        double relief = 0, noise = 0;
        for (size_t at = 0; at < loads.size(); ++at) {
          double before = loads[at] * weights_[at];
          double added = (offer.loads[at] - order_[site]->loads[at]) * weights_[at];
          relief += std::max(before, 1.0) - std::max(before + added, 1.0);
          noise += added * before;
        }
        relief = relief > 0 && relief < kLeastRelief ? 0 : relief;
        if (double merit = meritOf(relief, offer.cost - order_[site]->cost, noise); merit > most) {
          most = merit;
          best = {site, &offer};
        }
      }
    }
    if (best.second)
      order_[best.first] = best.second;
    return best.second != nullptr;
  }

  const std::vector<std::vector<Offer>>& menu_;
  Loads weights_;
  Order order_;
};

/// What the trials so far say of each limit.
class Forecast {
public:
  explicit Forecast(const Job& job)
      : job_(job), factors_(job.menu[0][0].loads.size(), job.judge->margin()) {
    factors_.back() = job.judge->goal().metricDrop ? 1 / kNoiseForMetric : 0;
  }

  void learn(const Order& order, const Verdict& verdict) {
    constexpr double kMostLoad = 1e12;
    Loads expected = loadsOf(order);
    for (size_t at = 0; at < factors_.size(); ++at)
      if (const Limit& limit = verdict.limits[at]; expected[at] > 0)
        factors_[at] = std::fmin(limit.load * limit.margin, kMostLoad) / expected[at];
  }

  /// The cheapest that is expected to use only `aim` of each limit.
  Order solve(double aim) const {
    Loads weights = factors_;
    for (size_t at = 0; at < weights.size(); ++at)
      weights[at] /= aim * allowance(at);
    return Solver(job_.menu, weights).solve();
  }

  /// The most that any limit is used, so that the goal holds up to 1.
  double worstOf(const Verdict& verdict, bool margins) const {
    double worst = 0;
    for (size_t at = 0; at < factors_.size(); ++at) {
      const Limit& limit = verdict.limits[at];
      worst = std::max(worst, limit.load * (margins ? limit.margin : 1) / allowance(at));
    }
    return worst;
  }

  bool givesWay() const {
    for (size_t at = 0; at < factors_.size(); ++at)
      if (allowance(at) > 1)
        return true;
    return false;
  }

private:
  /// The least load that is expected of a model no larger than in int8.
  double leastOf(size_t limit) const {
    constexpr double kNegligibleGrowth = 1e-3;
    double sum = 0;
    for (const std::vector<Offer>& offers : job_.menu) {
      double least = offers[0].loads[limit];
      for (const Offer& offer : offers)
        least = offer.growth < kNegligibleGrowth ? std::min(least, offer.loads[limit]) : least;
      sum += least;
    }
    return sum * factors_[limit];
  }

  /// The load that is accepted. The default agreement is not worth larger weights once an output
  /// has ample signal: it is then followed nearly as far as int8 weights go, if they come near.
  double allowance(size_t limit) const {
    constexpr double kNear = 3, kRoom = 1.05 / kFirstAim;
    // The last decibel would take most layers' speed, and save only a tenth of what is lost.
    constexpr double kKnee = 1.26 / kFirstAim;
    size_t kind = limit % Verdict::kLimitsOfEach, first = limit - kind;
    if (!job_.judge->hasDefaultGoal() || limit + 1 == factors_.size() ||
        (kind != Verdict::kWhole && kind != Verdict::kDecisions))
      return 1;
    double ample = std::pow(10, (kDefaultDecibels - kAmpleDecibels) / 10);
    double decisions = leastOf(first + Verdict::kDecisions);
    // Either the agreement is within reach, or it asks for less than ample signal does.
    if (decisions * kRoom <= 1 || decisions <= leastOf(first + Verdict::kWhole) / ample)
      return 1;
    if (kind == Verdict::kWhole)
      return ample;
    // By the menu alone, so that no one trial can turn the search round.
    bool near = decisions / factors_[limit] * job_.judge->margin() <= kNear;
    return near ? decisions * kKnee : INFINITY;
  }

  const Job& job_;
  /// From the menu's estimates to loads with their margins.
  Loads factors_;
};

Tensor integersOf(const Tensor& values, const Grid& grid) {
  Tensor integers(grid.type, values.dims());
  for (int64_t at = 0; at < values.count(); ++at)
    integers.setDouble(at, std::nearbyint(values.getDouble(at) / grid.scale) + grid.zero);
  return integers;
}

Tensor realsOf(const Tensor& integers, const Grid& grid) {
  Tensor values(DType::F32, integers.dims());
  for (int64_t at = 0; at < values.count(); ++at)
    values.setDouble(at, (integers.getDouble(at) - grid.zero) * grid.scale);
  return values;
}

class Search {
public:
  Search(const Job& job, Writer& writer) : job_(job), writer_(writer) {}

  Result run() {
    double aim = kFirstAim;
    std::optional<Order> best;
    int mostOnceMet = kMostTrialsOnceMet + job_.judge->goal().metricDrop.has_value();
    for (int trial = 0; trial < (best ? mostOnceMet : kMostTrials); ++trial) {
      Order order = forecast_.solve(aim);
      if (!roundsWeights(order) || (best && costOf(order) > costOf(*best) - kWorthTrial))
        break;
      const Verdict& verdict = verdictOf(order);
      forecast_.learn(order, verdict);
      if (forecast_.worstOf(verdict, /*margins=*/true) <= 1)
        best = order;
      else
        aim *= std::pow(kAimAfterMiss, trial);
    }
    return resultOf(best ? *best : lastResort());
  }

private:
  static Choices choicesOf(const Order& order) {
    Choices choices;
    for (const Offer* offer : order)
      choices.push_back(offer->choice);
    return choices;
  }

  Result resultOf(const Order& order) { return {choicesOf(order), verdictOf(order)}; }

  bool hasWeights(size_t site) const {
    return !job_.plan.sites[site].products.empty() || !job_.plan.sites[site].table.empty();
  }

  bool roundsWeights(const Order& order) const {
    for (size_t site = 0; site < order.size(); ++site)
      if (hasWeights(site) && !hasFloatWeights(order[site]->choice.form))
        return true;
    return false;
  }

  /// That of the model as it would be written.
  const Verdict& verdictOf(const Order& order) {
    if (tried_.contains(order))
      return tried_[order];
    Step step(format("trial {}", tried_.size() + 1));
    Choices choices = choicesOf(order);
    Names names = job_.judge->names();
    std::optional<Runner> runner;
    {
      Draft draft = writer_.write(choices);
      for (size_t at = draft.graph().output_size(); at < names.size(); ++at)
        draft.graph().add_output()->set_name(names[at]);
      runner.emplace(draft, job_.samples, false);
    }
    auto edges = edgesOf(job_, choices);
    std::map<std::string, Grid> grids(edges.begin(), edges.end());
    const std::vector<size_t>& samples = job_.samples.judged;
    size_t done = 0;
    auto run = [&](size_t sample) {
      Step progress(format("sample {} of {}", ++done, samples.size()));
      std::vector<Tensor> tensors = job_.samples.read(sample);
      for (size_t at = 0; at < tensors.size(); ++at)
        if (auto grid = grids.find(job_.samples.inputs()[at].name); grid != grids.end())
          tensors[at] = integersOf(tensors[at], grid->second);
      tensors = runner->run(sample, tensors);
      for (size_t at = 0; at < tensors.size(); ++at)
        if (auto grid = grids.find(names[at]); grid != grids.end())
          tensors[at] = realsOf(tensors[at], grid->second);
      return tensors;
    };
    return tried_[order] = job_.judge->compare(samples, run, /*withMetric=*/true);
  }

  /// The least noise with which all the weights are still rounded.
  Order finest() const {
    Order order;
    for (size_t site = 0; site < job_.menu.size(); ++site) {
      order.push_back(&*std::ranges::min_element(job_.menu[site], {}, [&](const Offer& offer) {
        return std::tuple(hasWeights(site) && hasFloatWeights(offer.choice.form),
                          offer.loads.back(), offer.cost);
      }));
    }
    return order;
  }

  /// With nothing to spare for a margin, the goal itself is enough.
  Order lastResort() {
    Order integers = finest();
    const Verdict& ofIntegers = verdictOf(integers);
    forecast_.learn(integers, ofIntegers);
    const auto& [order, verdict] = *std::ranges::min_element(tried_, {}, [&](const auto& trial) {
      return forecast_.worstOf(trial.second, /*margins=*/false);
    });
    if (forecast_.worstOf(verdict, /*margins=*/false) <= 1)
      return order;
    throw unmet(summarize(job_, resultOf(integers)), ofIntegers);
  }

  Error unmet(const Report& report, const Verdict& verdict) const {
    const Limit& worst = *std::ranges::max_element(verdict.limits, {}, &Limit::load);
    const Options& options = job_.options;
    std::string message = format("the goal cannot be met{}: at best, {}",
                                 options.target       ? " for " + options.target->name
                                 : job_.prices.floats ? ""
                                                      : " in integers",
                                 worst.state);
    // The worst that each flag governs, so that together they accept this model.
    std::map<std::string, const Limit*> byFlag;
    for (const Limit& limit : verdict.limits) {
      const Limit*& known = byFlag[limit.flag.substr(0, limit.flag.find(' '))];
      known = !known || limit.load > known->load ? &limit : known;
    }
    std::string flags;
    for (const auto& [_, limit] : byFlag)
      if (limit->load > 0 && !limit->flag.empty())
        flags += " " + limit->flag;
    constexpr size_t kLayersNamed = 5;
    message += "\n  the layers that lose most are";
    for (const Layer& layer :
         std::span(report.layers).first(std::min(report.layers.size(), kLayersNamed)))
      if (layer.decibels < INFINITY)
        message += format("\n    {} ({} in {}), at about {:.0f} dB", quote(layer.name), layer.op,
                          nameOf(layer.form), layer.decibels);
    return Error(
        message,
        format("accept that with{}; or {}give more samples that are like the real inputs", flags,
               job_.prices.floats ? "" : "allow those layers floats with --keep-float, or "));
  }

  const Job& job_;
  Writer& writer_;
  Forecast forecast_{job_};
  std::map<Order, Verdict> tried_;
};

} // namespace

bool turnsOnWeights(const Job& job) {
  Forecast forecast(job);
  return forecast.givesWay() ||
         std::ranges::any_of(forecast.solve(kFirstAim), [](const Offer* offer) {
           return !offer->ofProducts.empty() && hasFloatWeights(offer->choice.form);
         });
}

Result search(const Job& job, Writer& writer) { return Search(job, writer).run(); }

} // namespace wherry::quantize
