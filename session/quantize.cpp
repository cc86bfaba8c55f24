#include "session/quantize.h"

#include "base/json.h"
#include "driver/progress.h"
#include "io/samples.h"
#include "session/pictures.h"

#include <algorithm>

namespace wherry::session {

using quantize::Loss;

/// Below this, the noise is a third of the signal.
constexpr double kLeastUsefulDecibels = 10;

Options optionsOf(QuantizeRequest& request) {
  Options options = optionsOf(static_cast<ModelRequest&>(request));
  std::erase_if(options.rows, [](const Option& option) {
    return option.flag() != "--shape" && option.flag() != "--dim" && option.flag() != "--freeze";
  });
  options
      .add("--calibrate FOLDER", request.calibrate, parse::path(),
           "Typical inputs, those of one run in each file")
      .required = true;
  options.add("-o,--output OUT.onnx", request.output, parse::path(), "The quantised model")
      .required = true;
  options.add(optionsOf(request.settings.pictures));
  options.add("--keep-float LAYER", request.keepFloat, parse::texts(),
              "Leave this layer, or all of this operator, as it is");
  options.add("--products-only", request.settings.productsOnly, parse::flag(),
              "Quantise only convolutions and matrix products");
  options.add("--integer-io", request.settings.integerIo, parse::flag(),
              "Make the inputs and outputs int8 too");
  return options;
}

QuantizeResult quantize(const QuantizeRequest& request) {
  const Path& output = request.output;
  if (output.extension() != ".onnx")
    throw UsageError(
        format("the result is an ONNX model, which {} would not suggest", quote(output.string())),
        "end the name in .onnx, and then give that to `wherry compile`");
  requireWritable(output, {request.file});
  quantize::Options settings = request.settings;
  settings.compile = resolveOptions(request);
  settings.keepFloat = {request.keepFloat.begin(), request.keepFloat.end()};
  settings.samples = findSamples(request.calibrate);

  QuantizeResult result{quantize::quantizeModel(request.file, settings, output),
                        settings.samples.size()};
  auto worst = std::ranges::min_element(result.outputs, {}, &Loss::decibels);
  if (worst != result.outputs.end() && worst->decibels() < kLeastUsefulDecibels)
    warn(format(
        "the output {} is mostly lost, at {:.1f} dB; try {}--keep-float for the worst layers",
        quote(worst->name), worst->decibels(),
        settings.productsOnly ? "" : "--products-only, or "));
  return result;
}

std::string toJson(const QuantizeResult& result) {
  Json json{{"samples", result.samples},
            {"compared_samples", result.comparedSamples},
            {"bytes", result.bytes},
            {"layers", Json::array()},
            {"outputs", Json::array()},
            {"integer_io", Json::array()},
            {"float_operators", result.floatOperators}};
  for (const Loss& loss : result.layers)
    json["layers"].push_back(
        {{"name", loss.name}, {"operator", loss.op}, {"snr_db", loss.decibels()}});
  for (const Loss& loss : result.outputs)
    json["outputs"].push_back(
        {{"name", loss.name}, {"snr_db", loss.decibels()}, {"same_top", loss.sameTop}});
  for (const auto& [name, grid] : result.edges)
    json["integer_io"].push_back(
        {{"name", name}, {"scale", grid.scale}, {"zero_point", grid.zero}});
  return toText(json);
}

} // namespace wherry::session
