// Small errors add up independently, so each site's effect on the outputs can be measured once, and
// scaled for any form. One module rounds every site to a step that is an input, and a step too fine
// to change a float turns that site off. The weights get a module of their own, which is slower,
// and is made only where the choice turns on them.
#include "driver/progress.h"
#include "quantize/job.h"

#include <algorithm>

namespace wherry::quantize {
namespace {

/// The multiply-adds that all the runs may take together, with an element counted as so many.
constexpr double kBudget = 1.5e11, kMacsOfElement = 40;
constexpr size_t kMostSamples = 16;
/// From this many values on, one sample's noise is a fair measure.
constexpr double kEnoughElements = 1 << 14;
constexpr float kOff = 0x1p-16;

struct Probe {
  size_t site;
  bool ofAll;
  float step;
  double noise; ///< The mean square that it adds.
};

Probe probeOf(const Job& job, size_t at, bool ofAll) {
  const Site& site = job.plan.sites[at];
  if (!site.table.empty()) {
    Tensor table = *job.draft.floats(job.draft.node(site.table).input(0));
    double step = std::max(std::sqrt(sumOfSquares(table) / table.count()) / 16, 1e-12);
    return {at, true, float(step), step * step / 12};
  }
  // It is off the grid, on which a picture lies already. Where outliers make the grid coarse it is
  // finer, as noise that drowns the signal no longer grows with the step.
  const Statistics& statistics = job.statistics[at];
  double scale = statistics.bytes.scale;
  double step = std::clamp(statistics.unseen.typical() / 2, scale / 23, scale * 0.73);
  return {at, ofAll, float(step), statistics.unseen.noise(step)};
}

/// The float model with one more input, a vector of parameters.
class Simulation {
public:
  Simulation(const Job& job, int64_t parameters) : draft(job.draft), job_(job) {
    onnx::ValueInfoProto& input = *draft.graph().add_input();
    input.set_name(parameters_ = draft.freshName("parameters"));
    auto& type = *input.mutable_type()->mutable_tensor_type();
    type.set_elem_type(onnx::TensorProto::FLOAT);
    type.mutable_shape()->add_dim()->set_dim_value(parameters);
  }

  /// Each probe takes two parameters: the inverse of its step, and the step.
  void roundActivations(const std::vector<Probe>& probes) {
    std::map<std::string, size_t> ofAll;
    std::map<size_t, size_t> ofProducts;
    for (size_t at = 0; at < probes.size(); ++at)
      (probes[at].ofAll ? ofAll[job_.plan.sites[probes[at].site].tensor]
                        : ofProducts[probes[at].site]) = at;
    std::map<std::string, std::string> forAll, forProducts;
    Nodes nodes = draft.takeNodes();
    auto roundForAll = [&](const std::string& tensor) {
      if (ofAll.contains(tensor))
        forAll[tensor] = round(tensor, ofAll[tensor]);
    };
    for (const onnx::ValueInfoProto& value : job_.draft.graph().input())
      roundForAll(value.name());
    for (Node& node : nodes) {
      Names data = job_.plan.roleOf(node) == Role::Product ? dataOf(draft, node) : Names();
      std::map<std::string, std::string> rounded;
      for (const std::string& tensor : data) {
        std::string from = forAll.contains(tensor) ? forAll[tensor] : tensor;
        if (!forProducts.contains(tensor))
          forProducts[tensor] = round(from, ofProducts.at(job_.plan.siteOf.at(tensor)));
        rounded[tensor] = forProducts[tensor];
      }
      renameReads(node, rounded);
      renameReads(node, forAll);
      *draft.graph().add_node() = node;
      for (const std::string& output : node.output())
        roundForAll(output);
    }
    Names outputs = job_.judge->names();
    for (std::string& name : outputs)
      name = forAll.contains(name) ? forAll[name] : name;
    draft.setOutputs(outputs);
  }

  /// Adds the errors of int8 to the weights of each site's products, times that site's parameter.
  /// Gives Weights::noise of each site.
  std::vector<double> disturbWeights() {
    std::vector<double> noises(job_.plan.sites.size());
    std::map<std::pair<std::string, int>, std::pair<size_t, Tensor>> errors;
    for (size_t at = 0; at < job_.plan.products.size(); ++at) {
      const Product& product = job_.plan.products[at];
      if (!product.weightsAt)
        continue;
      Step step(format("rounding the weights of {}", quote(product.node)));
      size_t site = job_.plan.siteOf.at(product.input);
      Weights weights = job_.weightsOf(at);
      RoundedWeights rounded = weights.round(Reach::Full);
      noises[site] += weights.noise(Reach::Full, job_.statistics[site].seen.meanSquare());
      errors[{product.node, *product.weightsAt}] = {site, weights.errorOf(rounded)};
      if (product.bias)
        errors[*product.bias] = {
            site, Tensor::fromDoubles(DType::F32, {product.layout.rows}, rounded.shifts)};
    }
    for (Node& node : draft.takeNodes()) {
      for (int at = 0; at < node.input_size(); ++at) {
        auto error = errors.extract({node.name(), at});
        if (!error)
          continue;
        std::string change = draft.compute(
            "Mul",
            {draft.addConstant("error", error.mapped().second), parameter(error.mapped().first)},
            "change");
        node.set_input(at, draft.compute("Add", {node.input(at), change}, "disturbed"));
      }
      *draft.graph().add_node() = std::move(node);
    }
    draft.setOutputs(job_.judge->names());
    return noises;
  }

  Draft draft;

private:
  std::string parameter(size_t at) {
    return draft.compute("Gather", {parameters_, draft.addScalar("at", at, DType::I64)},
                         "parameter");
  }

  std::string round(const std::string& tensor, size_t probe) {
    std::string steps = draft.compute("Mul", {tensor, parameter(2 * probe)}, "scaled");
    steps = draft.compute("Round", {steps}, "whole");
    return draft.compute("Mul", {steps, parameter(2 * probe + 1)}, "rounded");
  }

  const Job& job_;
  std::string parameters_;
};

Tensor stepsFor(const std::vector<Probe>& probes, size_t chosen) {
  Tensor steps(DType::F32, {2 * std::ssize(probes)});
  for (size_t at = 0; at < probes.size(); ++at) {
    float step = at == chosen ? probes[at].step : std::ldexp(kOff, std::ilogb(probes[at].step));
    steps.data<float>()[2 * at] = 1 / step;
    steps.data<float>()[2 * at + 1] = step;
  }
  return steps;
}

std::vector<size_t> samplesFor(const Job& job, size_t probes) {
  double work = 1;
  for (const Product& product : job.plan.products)
    work += product.macs;
  for (const Site& site : job.plan.sites)
    work += site.elements * kMacsOfElement;
  double least = job.judge->elements() >= kEnoughElements ? 1 : 3;
  return spread(job.samples.judged,
                std::clamp<double>(kBudget / work / probes, least, kMostSamples));
}

/// Runs a simulation on a few of the judged samples.
class Bench {
public:
  Bench(const Job& job, const Simulation& simulation, size_t probes)
      : judge_(*job.judge), runner_(simulation.draft, job.samples, true),
        samples_(samplesFor(job, probes)) {
    for (size_t sample : samples_)
      (inputs_[sample] = job.samples.read(sample)).emplace_back();
  }

  /// What each unit of the `noise` that these parameters add does to the outputs.
  Loads measure(const Tensor& parameters, double noise) {
    auto run = [&](size_t sample) {
      inputs_[sample].back() = parameters;
      return runner_.run(sample, inputs_[sample]);
    };
    // An output that should be all zeros has no measure of its noise, which is then just large.
    constexpr double kMostEstimate = 1e12;
    Loads loads;
    for (const Limit& limit : judge_.compare(samples_, run, /*withMetric=*/false).limits)
      loads.push_back(noise > 0 ? std::fmin(limit.estimate, kMostEstimate) / noise : 0);
    return loads;
  }

private:
  const Judge& judge_;
  Runner runner_;
  std::vector<size_t> samples_;
  std::map<size_t, std::vector<Tensor>> inputs_;
};

} // namespace

void probe(Job& job) {
  Step step("measuring what each layer loses");
  std::vector<Probe> probes;
  for (size_t at = 0; at < job.plan.sites.size(); ++at) {
    const Site& site = job.plan.sites[at];
    if (!site.products.empty())
      probes.push_back(probeOf(job, at, false));
    if (site.products.empty() || site.shared)
      probes.push_back(probeOf(job, at, true));
  }
  Simulation simulation(job, 2 * std::ssize(probes));
  simulation.roundActivations(probes);
  Bench bench(job, simulation, probes.size());
  job.sensitivities.resize(job.plan.sites.size());
  for (size_t at = 0; at < probes.size(); ++at) {
    step.update(format("measuring what each layer loses, {} of {}", at + 1, probes.size()));
    Sensitivity& sensitivity = job.sensitivities[probes[at].site];
    sensitivity.ofAll = bench.measure(stepsFor(probes, at), probes[at].noise);
    if (sensitivity.ofProducts.empty())
      sensitivity.ofProducts = sensitivity.ofAll;
  }
}

void probeWeights(Job& job) {
  Step step("measuring what the weights lose");
  int64_t sites = std::ssize(job.plan.sites);
  Simulation simulation(job, sites);
  std::vector<double> noises = simulation.disturbWeights();
  Bench bench(job, simulation, sites);
  for (int64_t at = 0; at < sites; ++at) {
    step.update(format("measuring what the weights lose, {} of {}", at + 1, sites));
    Tensor parameters(DType::F32, {sites});
    parameters.setDouble(at, 1);
    if (noises[at] > 0)
      job.sensitivities[at].ofWeights = bench.measure(parameters, noises[at]);
  }
}

} // namespace wherry::quantize
