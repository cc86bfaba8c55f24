// Each measurement is a model of its own, which reduces the tensors of interest to a few numbers,
// so that it runs as compiled code and little leaves it.
#include "base/explain.h"
#include "driver/compiler.h"
#include "driver/progress.h"
#include "io/inputs.h"
#include "quantize/steps.h"
#include "remote/device.h"

#include <algorithm>
#include <cmath>

namespace wherry::quantize {
namespace {

constexpr size_t kMaxCompared = 32;

/// Appends nodes that fold each tensor with its operator, and gives the vector of their results.
std::string addTotals(Draft& draft, const std::vector<std::pair<const char*, std::string>>& folds) {
  std::string one = draft.addConstant("one", Tensor::fromIntegers(DType::I64, {1}, Dims{1}));
  Names parts;
  for (const auto& [op, tensor] : folds) {
    std::string total = draft.freshName(tensor + "/total");
    draft.addNode(op, {tensor}, total);
    draft.addNode("Reshape", {total, one}, parts.emplace_back(draft.freshName(total + "/flat")));
  }
  std::string totals = draft.freshName("totals");
  setAttribute(draft.addNode("Concat", parts, totals), "axis", 0);
  return totals;
}

/// The finest grid that covers the range and has a point at 0.
Grid gridOver(double low, double high) {
  constexpr double kSteps = 255, kLeastScale = 1e-12;
  double scale = high > low ? std::max((high - low) / kSteps, kLeastScale) : 1 / kSteps;
  return {float(scale), int(std::lround(-low / scale)) + INT8_MIN};
}

bool isOneRow(const Tensor& scores) {
  return scores.count() > 1 && std::ranges::count(scores.dims(), scores.count()) == 1;
}

} // namespace

Measurer::Measurer(const Path& model, std::vector<TensorInfo> inputs, const Options& options)
    : options_(options), inputs_(std::move(inputs)) {
  size_t count = std::min(options.samples.size(), kMaxCompared);
  for (size_t at = 0; at < count; ++at)
    compared_.push_back(options.samples[at * options.samples.size() / count]);
  // The steps that follow trust the model's nodes, and errors should name the user's file.
  driver::describe(model, optionsFor(read(options.samples.at(0))));
}

std::vector<Tensor> Measurer::read(const Path& sample) const {
  return readInputs({std::filesystem::absolute(sample).string()}, inputs_, options_.pictures);
}

CompileOptions Measurer::optionsFor(const std::vector<Tensor>& inputs) const {
  CompileOptions options = options_.compile;
  for (size_t at = 0; at < inputs.size(); ++at)
    if (!isStatic(inputs_[at].shape))
      options.shapes[inputs_[at].name] = inputs[at].dims();
  return options;
}

void Measurer::run(const Draft& draft, const std::vector<Path>& samples, const char* step,
                   const Visit& visit) const {
  TemporaryFolder folder;
  Path model = folder.path() / "model.onnx";
  writeFileAtomically(model, draft.serialized());
  Device device = Device::connect("local");
  auto load = [&](const CompileOptions& options) {
    TargetInfo host = driver::describeTarget("host");
    return device.load(driver::compileCached(model, host, options, Form::Module).path);
  };
  // Samples nearly always have one shape, and only otherwise need the sizes stay symbolic.
  std::optional<DeviceModule> fixed, general;
  CompileOptions first;
  for (size_t at = 0; at < samples.size(); ++at) {
    Step progress(format("{}, sample {} of {}", step, at + 1, samples.size()));
    std::vector<Tensor> inputs = read(samples[at]);
    if (!fixed)
      fixed = load(first = optionsFor(inputs));
    if (!general && optionsFor(inputs).shapes != first.shapes)
      general = load(options_.compile);
    auto outputs = [&] { return device.run(general.value_or(*fixed), inputs); };
    visit(samples[at], explaining(quote(samples[at].string()), outputs));
  }
}

Types Measurer::describe(Draft draft, const Names& tensors) const {
  draft.setOutputs(tensors);
  TemporaryFolder folder;
  writeFileAtomically(folder.path() / "model.onnx", draft.serialized());
  Types types;
  for (const TensorInfo& tensor :
       driver::describe(folder.path() / "model.onnx", optionsFor(read(options_.samples[0])))
           .outputs)
    types[tensor.name] = tensor;
  return types;
}

Grids Measurer::calibrate(Draft draft, const Plan& plan) {
  std::map<std::string, std::pair<double, double>> ranges;
  for (const auto& [_, owner] : plan.gridOwners)
    ranges[owner] = {0, 0};
  // A probability may reach 1 on any input, whatever it does on these.
  for (const Node& node : draft.graph().node())
    if ((node.op_type() == "Softmax" || node.op_type() == "Sigmoid") &&
        ranges.contains(node.output(0)))
      ranges[node.output(0)].second = 1;
  // An int8 input that takes plain pictures then takes each pixel as it is, less 128.
  if (options_.integerIo && options_.pictures.mean.empty() && options_.pictures.deviation.empty() &&
      isPicture(FileContents(options_.samples[0]).text()) && ranges.contains(inputs_[0].name))
    ranges[inputs_[0].name].second = 1;
  std::vector<std::pair<const char*, std::string>> folds;
  for (const auto& [name, _] : ranges)
    folds.insert(folds.end(), {{"ReduceMin", name}, {"ReduceMax", name}});
  draft.graph().add_output()->set_name(addTotals(draft, folds));

  run(draft, options_.samples, "calibrating", [&](const Path& sample, std::vector<Tensor> outputs) {
    int64_t at = 0;
    for (auto& [name, range] : ranges) {
      double low = outputs.back().getDouble(at++), high = outputs.back().getDouble(at++);
      if (!(low > -INFINITY && high < INFINITY))
        throw Error(
            format("{} gives the tensor {} values that are not finite", quote(sample.string()),
                   quote(name)),
            "remove that sample, or leave the layers beside that tensor out with --keep-float");
      range = {std::min(range.first, low), std::max(range.second, high)};
    }
    outputs.pop_back();
    if (std::ranges::count(compared_, sample))
      floatOutputs_[sample] = std::move(outputs);
  });
  Grids grids;
  for (const auto& [name, owner] : plan.gridOwners)
    grids[name] = gridOver(ranges[owner].first, ranges[owner].second);
  return grids;
}

std::vector<Loss> Measurer::layerLosses(Draft draft, const Plan& plan, const Grids& grids) const {
  std::vector<Loss> losses;
  std::vector<std::pair<const char*, std::string>> folds;
  for (const IsolatedLayer& layer : writeIsolatedLayers(draft, plan, grids)) {
    std::string noise = draft.freshName(layer.exact + "/noise");
    draft.addNode("Sub", {layer.rounded, layer.exact}, noise);
    folds.insert(folds.end(), {{"ReduceSumSquare", layer.exact}, {"ReduceSumSquare", noise}});
    losses.push_back({layer.name, layer.op});
  }
  draft.setOutputs({addTotals(draft, folds)});
  run(draft, compared_, "comparing layers", [&](const Path&, const std::vector<Tensor>& outputs) {
    int64_t at = 0;
    for (Loss& loss : losses) {
      loss.signal += outputs[0].getDouble(at++);
      loss.noise += outputs[0].getDouble(at++);
    }
  });
  std::ranges::sort(losses, {},
                    [](const Loss& loss) { return std::pair(loss.decibels(), loss.name); });
  return losses;
}

std::vector<Loss> Measurer::outputLosses(const Draft& quantized) const {
  std::vector<Loss> losses;
  for (const onnx::ValueInfoProto& output : quantized.graph().output())
    losses.push_back({output.name()});
  run(quantized, compared_, "comparing outputs",
      [&](const Path& sample, const std::vector<Tensor>& outputs) {
        for (size_t at = 0; at < losses.size(); ++at) {
          const Tensor& exact = floatOutputs_.at(sample)[at];
          std::vector<double> due = exact.toDoubles(), got = outputs[at].toDoubles();
          // An output whose size depends on data may have another now, and is then all lost.
          bool alike = exact.dims() == outputs[at].dims();
          for (size_t i = 0; i < due.size(); ++i) {
            losses[at].signal += due[i] * due[i];
            losses[at].noise += std::pow(alike ? got[i] - due[i] : due[i], 2);
          }
          auto top = [](const std::vector<double>& x) {
            return std::ranges::max_element(x) - x.begin();
          };
          if (isFloat(exact.type()) && isOneRow(exact))
            losses[at].sameTop = losses[at].sameTop.value_or(0) + (alike && top(due) == top(got));
        }
      });
  return losses;
}

} // namespace wherry::quantize
