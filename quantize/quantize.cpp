#include "base/explain.h"
#include "driver/compiler.h"
#include "driver/progress.h"
#include "quantize/job.h"
#include "quantize/prepare.h"
#include "quantize/watch.h"

#include <algorithm>

namespace wherry::quantize {
namespace {

void prepare(Job& job, const Path& model) {
  Step step("reading the model");
  Draft& draft = job.draft;
  foldWeights(draft);
  foldShapes(draft, job.samples);
  job.types = job.samples.describe(draft, tensorsToDescribe(draft));
  upgradeOpset(draft, kLeastOpset, job.types);
  fuseNormalizations(draft, job.types);
  foldChannelScales(draft);
  job.plan = makePlan(draft, job.types, job.options, job.prices);
  if (job.plan.products.empty() &&
      std::ranges::none_of(job.plan.sites, [](auto& x) { return !x.table.empty(); }))
    throw Error(format("{} has nothing to quantise", quote(model.string())),
                "it needs a float32 convolution, matrix product with weights, or table of "
                "embeddings, outside control flow and functions");
  job.watched = findWatched(draft, job.plan, job.types);
  job.judge.emplace(job.watched, draft.graph().output_size(), job.options);
}

/// Throws unless the result compiles for the target, and fits its board if it names one.
void checkTarget(const Job& job, const std::string& model) {
  const TargetInfo& target = *job.options.target;
  Step step(format("checking that it compiles for {}", target.name));
  TemporaryFolder folder;
  writeFileAtomically(folder.path() / "model.onnx", model);
  auto [form, file] = target.arch == "c"        ? std::pair(Form::C, "model.c")
                      : target.system != "none" ? std::pair(Form::Module, "model.so")
                      : target.name.find("board=") != std::string::npos
                          ? std::pair(Form::Firmware, "model.elf")
                          : std::pair(Form::Object, "model.o");
  explaining(format("the smallest model within the goal does not suit {}", target.name), [&] {
    return driver::compile(folder.path() / "model.onnx", target, job.samples.largest(), form,
                           folder.path() / file);
  });
}

void warnOfTies(const Job& job, const Report& report) {
  for (size_t at = 0; at < report.outputs.size(); ++at)
    if (const OutputQuality& output = report.outputs[at];
        job.watched[at].judged && report.goal.agreement &&
        output.agreement.value_or(1) < *report.goal.agreement)
      warn(format("the output {} has {:.0f} dB, but its decisions are so close that it keeps only "
                  "about {:.1f}% of them; --min-agreement insists on more",
                  quote(output.name), output.whole.decibels(), 100 * *output.agreement));
}

void warnOfFloats(const Job& job, const Report& report) {
  int64_t all = 0, floats = 0;
  for (const Layer& layer : report.layers) {
    all += layer.floatBytes;
    floats += hasFloatWeights(layer.form) ? layer.floatBytes : 0;
  }
  if (4 * floats > 3 * all)
    warn(format("{}% of the weights had to stay floats to meet the goal", 100 * floats / all));
  if (job.prices.floats || !job.options.target || report.floatOperators.empty())
    return;
  std::string ops;
  for (const auto& [op, _] : report.floatOperators)
    ops += (ops.empty() ? "" : ", ") + quote(op);
  warn(format("{} is slow with floats, and these still compute with them: {}",
              job.options.target->name, ops));
}

} // namespace

double Loss::decibels() const {
  double ratio = noise == 0 ? INFINITY : 10 * std::log10(signal / noise);
  return std::isnan(ratio) ? -INFINITY : ratio;
}

std::string_view nameOf(LayerForm form) {
  constexpr std::string_view kNames[] = {"int8",         "dynamic",         "int16", "weights-int4",
                                         "weights-int8", "weights-float16", "float"};
  return kNames[static_cast<int>(form)];
}

Report quantizeModel(const Path& model, const Options& options, const Path& output) {
  PendingFile file(output);
  // The compiler reads the file first, and holds it to the limits on size.
  std::vector<TensorInfo> inputs = driver::describeInputs(model, options.compile);
  Draft draft(model);
  refuseQuantized(draft, model);
  int64_t floatBytes = draft.model.ByteSizeLong();
  Job job{options, pricesFor(options), Samples(model, std::move(inputs), options),
          std::move(draft)};
  prepare(job, model);
  calibrate(job);
  probe(job);
  makeMenu(job);
  if (turnsOnWeights(job)) {
    probeWeights(job);
    makeMenu(job);
  }
  Writer writer(job);
  Result result = search(job, writer);

  std::string bytes = writer.write(result.choices).serialized();
  if (options.target)
    checkTarget(job, bytes);
  Report report = summarize(job, result);
  report.floatBytes = floatBytes;
  report.bytes = std::ssize(bytes);
  warnOfTies(job, report);
  warnOfFloats(job, report);
  file.append(bytes);
  file.commit();
  return report;
}

} // namespace wherry::quantize
