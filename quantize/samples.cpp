#include "quantize/samples.h"

#include "base/explain.h"
#include "driver/compiler.h"
#include "driver/progress.h"
#include "io/inputs.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

namespace wherry::quantize {
namespace {

/// More would slow each trial, and tell little more of its noise. A user's metric gets all it can.
constexpr size_t kMostJudged = 64;

/// One from each of `count` equal parts, by steps of the golden ratio. Labelled samples often take
/// their classes in turn, so an even spacing would judge some classes and calibrate on the others.
std::vector<size_t> scatter(size_t size, size_t count) {
  std::vector<size_t> picked(count);
  for (size_t at = 0; at < count; ++at) {
    size_t first = at * size / count, end = (at + 1) * size / count;
    picked[at] = first + size_t(std::fmod(0.5 + at * std::numbers::phi, 1) * (end - first));
  }
  return picked;
}

} // namespace

std::vector<size_t> spread(const std::vector<size_t>& items, size_t most) {
  size_t count = std::min(items.size(), most);
  std::vector<size_t> picked(count);
  for (size_t at = 0; at < count; ++at)
    picked[at] = items[(2 * at + 1) * items.size() / (2 * count)];
  return picked;
}

Samples::Samples(const Path& model, std::vector<TensorInfo> described, const Options& options)
    : options_(options), inputs_(std::move(described)) {
  std::vector<size_t> all(options.samples.size());
  std::iota(all.begin(), all.end(), 0);
  if (all.size() > 1 && areCopies()) {
    warn(format("the {} samples are all the same, so they count as one", all.size()));
    all.resize(1);
  }
  judged = options.metric ? scatter(all.size(), std::max<size_t>(all.size() / 2, 1))
                          : spread(all, std::clamp<size_t>(all.size() / 3, 1, kMostJudged));
  std::ranges::set_difference(all, judged, std::back_inserter(calibration));
  if (calibration.empty())
    calibration = judged;

  bool fixed = std::ranges::all_of(inputs_, [](auto& input) { return isStatic(input.shape); });
  int64_t most = -1;
  Step step("reading the samples");
  for (size_t sample : fixed ? std::vector<size_t>{0} : all) {
    step.update(format("reading sample {} of {}", sample + 1, all.size()));
    std::vector<Tensor> inputs = read(sample);
    CompileOptions sized = options.compile;
    int64_t count = 0;
    for (size_t at = 0; at < inputs.size(); ++at) {
      count += inputs[at].count();
      if (!isStatic(inputs_[at].shape))
        sized.shapes[inputs_[at].name] = inputs[at].dims();
    }
    alike_ &= most < 0 || sized.shapes == largest_.shapes;
    if (count > most) {
      most = count;
      largest_ = sized;
    }
  }
  // The steps that follow trust the model's nodes, and errors should name the user's file.
  driver::describe(model, largest_);
}

std::vector<Tensor> Samples::read(size_t sample) const {
  return readInputs({std::filesystem::absolute(path(sample)).string()}, inputs_, options_.pictures);
}

bool Samples::areCopies() const {
  std::vector<Tensor> first = read(0);
  auto same = [](const Tensor& a, const Tensor& b) {
    return std::ranges::equal(a.bytes(), b.bytes());
  };
  for (size_t sample = 1; sample < options_.samples.size(); ++sample)
    if (!std::ranges::equal(read(sample), first, same))
      return false;
  return true;
}

std::optional<Tensor> Samples::paddingOf(const std::vector<Tensor>& inputs) const {
  for (size_t at = 0; at < inputs_.size(); ++at) {
    // A mask by any other name may mark the very positions that matter.
    if ((inputs_[at].name != "attention_mask" && inputs_[at].name != "input_mask") ||
        inputs[at].rank() != 2)
      continue;
    std::vector<double> mask = inputs[at].toDoubles();
    int64_t ones = std::ranges::count(mask, 1.0), zeros = std::ranges::count(mask, 0.0);
    if (ones > 0 && zeros > 0 && ones + zeros == std::ssize(mask))
      return inputs[at];
  }
  return std::nullopt;
}

Types Samples::describe(Draft draft, const Names& tensors) const {
  draft.setOutputs(tensors);
  TemporaryFolder folder;
  writeFileAtomically(folder.path() / "model.onnx", draft.serialized());
  Types types;
  for (const TensorInfo& tensor : driver::describe(folder.path() / "model.onnx", largest_).outputs)
    types[tensor.name] = tensor;
  return types;
}

Runner::Runner(const Draft& draft, const Samples& samples, bool cached)
    : samples_(samples), device_(Device::connect("local")) {
  Path model = folder_.path() / "model.onnx", module = folder_.path() / "model.so";
  writeFileAtomically(model, draft.serialized());
  TargetInfo host = driver::describeTarget("host");
  // Limits on a device's memory are not this machine's.
  CompileOptions options;
  static_cast<ImportOptions&>(options) = samples.any();
  if (cached) {
    module_ = device_.load(driver::compileCached(model, host, options, Form::Module).path);
  } else {
    driver::compile(model, host, options, Form::Module, module);
    module_ = device_.load(module);
  }
  std::filesystem::remove(model);
}

std::vector<Tensor> Runner::run(size_t sample, const std::vector<Tensor>& inputs) {
  return explaining(quote(samples_.path(sample).string()),
                    [&] { return device_.run(module_, inputs); });
}

} // namespace wherry::quantize
