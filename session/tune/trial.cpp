#include "session/tune/trial.h"

#include "base/json.h"
#include "tune/search.h"

#include <algorithm>

namespace wherry {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Choice, name, candidates, taken)
}

namespace wherry::session {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Ratios, turns)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Contest, whole, kernels, defaultSeconds)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Trial, tuning, turns, toBeat)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Measurement, target, threads, defaultSeconds, seconds, choices,
                                   contest, promising)

std::string encode(const Trial& trial) { return nlohmann::json(trial).dump(); }
std::string encode(const Measurement& measurement) { return nlohmann::json(measurement).dump(); }
Trial decodeTrial(std::string_view bytes) { return nlohmann::json::parse(bytes); }
Measurement decodeMeasurement(std::string_view bytes) { return nlohmann::json::parse(bytes); }

namespace {

constexpr int kConfirmingTurns = 7;

double medianOf(std::vector<double> values) {
  std::ranges::sort(values);
  return Ratios{values}.median();
}

void addTurn(Ratios& ratios, double variant, double usual) {
  double ratio = variant > 0 && usual > 0 ? variant / usual : 1;
  ratios.turns.insert(std::ranges::upper_bound(ratios.turns, ratio), ratio);
}

} // namespace

TestBench::TestBench(const JobRequest& request)
    : model_(request.file), job_(startJob(request, {.seededBatch = 1, .listChoices = true})),
      target_(driver::describeTarget(job_.info.target)) {
  const DeviceInfo& device = job_.device.info();
  if (device.emulated)
    throw UsageError(format("{} is emulated, so its times mean nothing", device.name),
                     "tune on real hardware, with --on");
  if (device.form == Form::Firmware)
    throw UsageError(format("{} would have to be flashed for every trial", device.name),
                     "tune a device that loads modules; a board uses the cost model's choices");
  try {
    expected_ = resultsOf(job_.module);
    timing_ = time(job_.module);
  } catch (const Error& error) {
    failToRun(job_, error);
  }
}

std::map<size_t, Tensor> TestBench::resultsOf(const DeviceModule& module) {
  std::map<size_t, Tensor> results;
  auto observe = [&](size_t index, std::span<const std::byte> memory) {
    const LayerInfo& layer = job_.info.layers.at(index);
    if (!hasLateLayout(layer))
      results.insert_or_assign(index, layerValue(layer, memory, job_.bindings));
    return true;
  };
  size_t position = job_.info.layers.size();
  for (Tensor& output : job_.device.run(module, job_.inputs, job_.run, observe))
    results.emplace(position++, std::move(output));
  return results;
}

std::optional<Tensor> TestBench::boundsOf(size_t position) {
  // Most variants give the default's very bits, so the reference is asked only when one does not.
  if (!verdict_)
    verdict_ = driver::judge(model_, job_.options.value(),
                             {.inputs = job_.inputs, .module = job_.info, .wantsLayers = true});
  if (position >= job_.info.layers.size())
    return verdict_->outputs.at(position - job_.info.layers.size()).bounds;
  auto layer = verdict_->layers.find(position);
  return layer == verdict_->layers.end() ? std::nullopt : layer->second.bounds;
}

Timing TestBench::time(const DeviceModule& module) {
  return job_.device.time(module, job_.inputs,
                          {.run = job_.run,
                           .warmUps = 1,
                           .leastRuns = 3,
                           .mostRuns = 200,
                           .budget = std::chrono::milliseconds(20),
                           .layers = true});
}

std::map<std::string, double> TestBench::secondsByKernel(const Timing& timing) const {
  std::map<std::string, double> seconds;
  for (size_t i = 0; i < timing.layerSeconds.size(); ++i)
    seconds[job_.info.layers.at(i).kernel] += timing.layerSeconds[i];
  return seconds;
}

ModuleInfo TestBench::prepare(const Tuning& tuning) {
  if (variant_ && variant_->handle != job_.module.handle)
    job_.device.unload(*variant_);
  variant_.reset();
  CompileOptions options = *job_.options;
  options.tuning = tuning;
  options.dumpFolder.clear();
  Path file = folder_.path() / "variant.so";
  ModuleInfo info = driver::compile(model_, target_, options, Form::Module, file);
  if (!std::ranges::equal(info.layers, job_.info.layers, {}, &LayerInfo::kernel,
                          &LayerInfo::kernel))
    throw Error("it changes which layers there are");
  variant_ = job_.device.load(file, model_.string());

  for (const auto& [position, actual] : resultsOf(*variant_)) {
    auto expected = expected_.find(position);
    if (expected == expected_.end())
      throw Error("it runs a layer that the default does not");
    if (std::ranges::equal(actual.bytes(), expected->second.bytes()))
      continue;
    // Floats that are no value of the model's are judged by the layers that read them.
    std::optional<Tensor> bounds = boundsOf(position);
    if (!bounds && isFloat(actual.type()))
      continue;
    if (Comparison found = compare(actual, {expected->second, bounds}); !found.agrees())
      throw Error(
          format("{} differs from the default's: {}",
                 position < info.layers.size() ? quote(info.layers[position].name) : "an output",
                 found.difference));
  }
  return info;
}

Measurement TestBench::measure(const Trial& trial) {
  Measurement found{job_.info.target, timing_.threads, std::ranges::min(timing_.seconds),
                    secondsByKernel(timing_)};
  ModuleInfo info = trial.tuning.empty() ? job_.info : prepare(trial.tuning);
  for (const LayerInfo& layer : info.layers)
    found.choices[layer.kernel] = layer.choices;
  found.contest = race(trial.turns);
  for (const auto& [kernel, ratio] : trial.toBeat)
    if (tune::follows(found.choices[kernel], trial.tuning.at(kernel)) &&
        found.contest.kernels.at(kernel).median() < ratio)
      found.promising.insert(kernel);
  if (!found.promising.empty())
    found.contest = race(kConfirmingTurns);
  return found;
}

Contest TestBench::race(int turns) {
  Contest contest;
  for (int turn = 0; turn < turns; ++turn) {
    Timing usual = time(turn % 2 ? *variant_ : job_.module);
    Timing variant = time(turn % 2 ? job_.module : *variant_);
    if (turn % 2)
      std::swap(usual, variant);
    contest.defaultSeconds = medianOf(usual.seconds);
    addTurn(contest.whole, medianOf(variant.seconds), contest.defaultSeconds);
    std::map<std::string, double> seconds = secondsByKernel(usual);
    for (const auto& [kernel, taken] : secondsByKernel(variant))
      addTurn(contest.kernels[kernel], taken, seconds[kernel]);
  }
  return contest;
}

} // namespace wherry::session
