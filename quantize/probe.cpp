// Small errors add up independently, so each site's effect on the outputs can be measured once, and
// scaled for any form. One module rounds every site to a step that is an input, and a step too fine
// to change a float turns that site off.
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

class Simulation {
public:
  Simulation(const Job& job, const std::vector<Probe>& probes) : draft(job.draft) {
    onnx::ValueInfoProto& input = *draft.graph().add_input();
    input.set_name(steps_ = draft.freshName("steps"));
    auto& type = *input.mutable_type()->mutable_tensor_type();
    type.set_elem_type(onnx::TensorProto::FLOAT);
    type.mutable_shape()->add_dim()->set_dim_value(2 * std::ssize(probes));

    std::map<std::string, size_t> ofAll;
    std::map<size_t, size_t> ofProducts;
    for (size_t at = 0; at < probes.size(); ++at)
      (probes[at].ofAll ? ofAll[job.plan.sites[probes[at].site].tensor] : ofProducts[probes[at].site]) = at;
    std::map<std::string, std::string> forAll, forProducts;
    Nodes nodes = draft.takeNodes();
    auto roundForAll = [&](const std::string& tensor) {
      if (ofAll.contains(tensor))
        forAll[tensor] = round(tensor, ofAll[tensor]);
    };
    for (const onnx::ValueInfoProto& value : job.draft.graph().input())
      roundForAll(value.name());
    for (Node& node : nodes) {
      Names data = job.plan.roleOf(node) == Role::Product ? dataOf(draft, node) : Names();
      std::map<std::string, std::string> rounded;
      for (const std::string& tensor : data) {
        std::string from = forAll.contains(tensor) ? forAll[tensor] : tensor;
        if (!forProducts.contains(tensor))
          forProducts[tensor] = round(from, ofProducts.at(job.plan.siteOf.at(tensor)));
        rounded[tensor] = forProducts[tensor];
      }
      renameReads(node, rounded);
      renameReads(node, forAll);
      *draft.graph().add_node() = node;
      for (const std::string& output : node.output())
        roundForAll(output);
    }
    Names outputs = job.judge->names();
    for (std::string& name : outputs)
      name = forAll.contains(name) ? forAll[name] : name;
    draft.setOutputs(outputs);
  }

  Draft draft;

private:
  std::string round(const std::string& tensor, size_t probe) {
    auto parameter = [&](size_t at) {
      return draft.compute("Gather", {steps_, draft.addScalar("at", at, DType::I64)}, "step");
    };
    std::string steps = draft.compute("Mul", {tensor, parameter(2 * probe)}, "scaled");
    steps = draft.compute("Round", {steps}, "whole");
    return draft.compute("Mul", {steps, parameter(2 * probe + 1)}, "rounded");
  }

  std::string steps_;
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
  double least = job.judge->elements() >= kEnoughElements ? 1 : 2;
  return spread(job.samples.judged, std::clamp<double>(kBudget / work / probes, least, kMostSamples));
}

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
  Runner runner(Simulation(job, probes).draft, job.samples, true);
  std::vector<size_t> samples = samplesFor(job, probes.size());
  std::map<size_t, std::vector<Tensor>> inputs;
  for (size_t sample : samples)
    (inputs[sample] = job.samples.read(sample)).emplace_back();

  job.sensitivities.resize(job.plan.sites.size());
  for (size_t at = 0; at < probes.size(); ++at) {
    step.update(format("measuring what each layer loses, {} of {}", at + 1, probes.size()));
    auto run = [&](size_t sample) {
      inputs[sample].back() = stepsFor(probes, at);
      return runner.run(sample, inputs[sample]);
    };
    Loads loads;
    for (const Limit& limit : job.judge->compare(samples, run, /*withMetric=*/false).limits) {
      // An output that should be all zeros has no measure of its noise, which is then just large.
      constexpr double kMostEstimate = 1e12;
      loads.push_back(probes[at].noise > 0 ? std::fmin(limit.estimate, kMostEstimate) / probes[at].noise : 0);
    }
    Sensitivity& sensitivity = job.sensitivities[probes[at].site];
    sensitivity.ofAll = loads;
    if (sensitivity.ofProducts.empty())
      sensitivity.ofProducts = loads;
  }
}

} // namespace wherry::quantize
