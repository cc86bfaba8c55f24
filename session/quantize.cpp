#include "session/quantize.h"

#include "base/json.h"
#include "driver/progress.h"
#include "io/samples.h"
#include "io/truth.h"
#include "session/pictures.h"
#include "session/report.h"

#include <algorithm>

namespace wherry::session {
namespace {

/// Read as a percentage, 0.99 would allow a ruined model.
Parser<std::optional<double>> parsePercentage() {
  return {Arity::One, "float", [](std::optional<double>& share, Argument argument) {
            if (argument.word.ends_with('%'))
              argument.word.pop_back();
            auto percent = argument.number<double>(0, 100);
            if (percent > 0 && percent <= 1)
              throw UsageError(
                  format("{} is a percentage, and {} looks like a share", argument.option, percent),
                  format("write {:g}", 100 * percent));
            share = percent / 100;
          }};
}

/// The first output that is one row of two or more numbers.
const Tensor& scoresAmong(const std::vector<NamedTensor>& outputs) {
  for (const auto& [name, value] : outputs)
    if (isFloat(value.type()) && value.count() > 1 &&
        std::ranges::max(value.dims()) == value.count())
      return value;
  throw Error(format("labels need an output with one score for each class, and {} is {}",
                     quote(outputs.at(0).name), toString(outputs[0].value.dims())),
              "give one example in each sample, or give wherry.quantize a metric of your own");
}

/// In percent. `classes` becomes the number that the model has.
quantize::Metric accuracyBy(Truth truth, size_t& classes) {
  return {"accuracy", [truth = std::move(truth), &classes, due = std::vector<size_t>()](
                          size_t sample, const std::vector<NamedTensor>& outputs) mutable {
            std::vector<double> scores = scoresAmong(outputs).toDoubles();
            if (std::exchange(classes, scores.size()) != scores.size() || due.empty())
              due = truth.positions(classes);
            return std::ranges::max_element(scores) - scores.begin() == due[sample] ? 100.0 : 0.0;
          }};
}

/// Null where nothing is lost. JSON has no infinity for the other end either.
Json decibelsOf(double decibels) { return std::max(decibels, -99.0); }

Json jsonOf(const quantize::OutputQuality& output) {
  Json channels = Json::array();
  for (const quantize::Loss& loss : output.channels)
    channels.push_back(decibelsOf(loss.decibels()));
  return {{"name", output.name},
          {"snr_db", decibelsOf(output.whole.decibels())},
          {"cosine", output.cosine},
          {"agreement", output.agreement},
          {"same_top", output.sameTop},
          {"channel_axis", output.channelAxis},
          {"worst_channel", output.worstChannel},
          {"channels", channels}};
}

Json jsonOf(const QuantizeResult& result) {
  Json json{{"samples", result.samples},
            {"calibration_samples", result.calibrationSamples},
            {"judged_samples", result.judgedSamples},
            {"compared_samples", result.judgedSamples},
            {"held_out", result.heldOut},
            {"target", result.target.empty() ? Json() : Json(result.target)},
            {"goal",
             {{"snr_db", result.goal.decibels},
              {"agreement", result.goal.agreement},
              {"drop", result.goal.metricDrop}}},
            {"bytes", result.bytes},
            {"float_bytes", result.floatBytes},
            {"metric", nullptr},
            {"layers", Json::array()},
            {"outputs", Json::array()},
            {"integer_io", Json::array()},
            {"float_operators", result.floatOperators}};
  if (const auto& metric = result.metric)
    json["metric"] = {{"name", metric->name},
                      {"before", metric->before},
                      {"after", metric->after},
                      {"samples", metric->samples}};
  for (const quantize::Layer& layer : result.layers)
    json["layers"].push_back({{"name", layer.name},
                              {"operator", layer.op},
                              {"form", nameOf(layer.form)},
                              {"snr_db", decibelsOf(layer.decibels)},
                              {"bytes", layer.bytes},
                              {"float_bytes", layer.floatBytes}});
  for (const quantize::OutputQuality& output : result.outputs)
    json["outputs"].push_back(jsonOf(output));
  for (const auto& [name, grid] : result.edges)
    json["integer_io"].push_back({{"name", name},
                                  {"type", nameOf(grid.type)},
                                  {"scale", grid.scale},
                                  {"zero_point", grid.zero}});
  return json;
}

void requireSense(const QuantizeRequest& request) {
  if (request.output.extension() != ".onnx")
    throw UsageError(format("the result is an ONNX model, which {} would not suggest",
                            quote(request.output.string())),
                     "end the name in .onnx, and then give that to `wherry compile`");
  if (!request.variants().empty())
    throw UsageError("a model is quantised for one target, and several are given",
                     "name the least capable of them");
  if (request.metric)
    refuse(request.given, {"--labels", "--classes"}, "there is a metric", "give one or the other");
  else if (request.labels.empty())
    refuse(request.given, {"--max-drop", "--classes"}, "the samples have no labels",
           "add --labels, or in Python a metric");
  requireWritable(request.output, {request.file});
  requireDestination(request.report, "--report", ".html", request.file);
}

} // namespace

Options optionsOf(QuantizeRequest& request) {
  Options options = optionsOf(static_cast<ModelRequest&>(request));
  std::erase_if(options.rows, [](const Option& option) {
    return option.flag() != "--shape" && option.flag() != "--dim" && option.flag() != "--freeze";
  });
  quantize::Goal& goal = request.settings.goal;
  options
      .add("--calibrate FOLDER", request.calibrate, parse::path(),
           "Typical inputs, those of one run in each file")
      .required = true;
  options.add("-o,--output OUT.onnx", request.output, parse::path(), "The quantised model")
      .required = true;
  options.add("-t,--target TARGET", request.targets, parse::texts("str"),
              "Use only the forms that it runs well");
  options.add(
      "--min-snr DB", goal.decibels, parse::real<std::optional<double>>(0, 200),
      format("Keep this ratio of signal to noise at each output ({})", quantize::kDefaultDecibels));
  options.add("--min-agreement PERCENT", goal.agreement, parsePercentage(),
              format("Keep this many of the float model's decisions ({:g})",
                     100 * quantize::kDefaultAgreement));
  options.add("--max-drop POINTS", goal.metricDrop, parse::real<std::optional<double>>(0),
              "Lose at most this many percentage points of accuracy");
  Parser<Path> labels = parse::path();
  labels.annotation = "StrPath | Sequence[int] | Array";
  options.add("--labels PATH", request.labels, labels,
              "Measure accuracy: a CSV of file and class, or FOLDER if it has one for each class");
  options.add("--classes FILE", request.classes, parse::path(),
              "The classes' names in the model's order, one a line");
  options.add("--report OUT.html", request.report, parse::path(),
              "Draw what each layer and channel loses");
  options.add(optionsOf(request.settings.pictures));
  options.add("--keep-float LAYER", request.keepFloat, parse::texts(),
              "Leave this layer, or all of this operator, as it is");
  options.add("--products-only", request.settings.productsOnly, parse::flag(),
              "Quantise only convolutions and matrix products");
  options.add("--integer-io", request.settings.integerIo, parse::flag(),
              "Make the inputs and outputs integers too");
  return options;
}

QuantizeResult quantize(const QuantizeRequest& request) {
  requireSense(request);
  quantize::Options settings = request.settings;
  if (!request.targets.empty())
    settings.target = driver::describeTarget(request.target());
  settings.compile = resolveOptions(request);
  settings.keepFloat = {request.keepFloat.begin(), request.keepFloat.end()};
  std::vector<Path>& samples = settings.samples = findSamples(request.calibrate);
  // A labels.npy often lies among the samples.
  std::erase_if(samples, [&](const Path& sample) {
    std::error_code ignored;
    return samples.size() > 1 && std::filesystem::equivalent(sample, request.labels, ignored);
  });

  size_t classes = 0;
  if (!request.labels.empty())
    settings.metric =
        accuracyBy(Truth(request.labels, request.classes, request.calibrate, samples), classes);
  if (request.metric)
    settings.metric = {"metric", [&](size_t sample, const std::vector<NamedTensor>& outputs) {
                         return request.metric(samples[sample], sample, outputs);
                       }};

  QuantizeResult result{quantize::quantizeModel(request.file, settings, request.output),
                        samples.size(), settings.target ? settings.target->name : ""};
  // Twice what guessing would get, and less where there are so few classes that this is good.
  if (classes && result.metric &&
      result.metric->before < std::clamp(200.0 / double(classes), 5.0, 55.0))
    warn(format("the float model itself is right on only {:.1f}% of the samples; check that the "
                "labels count from 0 in the model's order, and any --mean and --std",
                result.metric->before));
  if (!request.report.empty()) {
    Json json = jsonOf(result);
    json.update({{"file", request.output.filename().string()},
                 {"source", request.file.filename().string()},
                 {"channel_slack_db", quantize::kChannelSlack}});
    writePage("quantize", json, request.report);
  }
  return result;
}

std::string toJson(const QuantizeResult& result) { return toText(jsonOf(result)); }

} // namespace wherry::session
