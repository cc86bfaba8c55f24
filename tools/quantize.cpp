#include "quantize/quantize.h"

#include "io/samples.h"
#include "tools/compile_flags.h"
#include "tools/json.h"
#include "tools/picture_flags.h"
#include "tools/table.h"

#include <unistd.h>

#include <cmath>

namespace wherry {
namespace {

using quantize::Loss;
using quantize::Report;

constexpr size_t kLayersShown = 10;
/// Below this, the noise is a third of the signal.
constexpr double kLeastUsefulDecibels = 10;

/// One line on a terminal, which is wiped at the end.
class Progress {
public:
  Progress() = default;
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { show(""); }

  void show(const std::string& text) const {
    if (onTerminal_)
      std::fputs(("\r\033[K" + text).c_str(), stderr);
  }

private:
  bool onTerminal_ = isatty(STDERR_FILENO);
};

std::string formatDecibels(const Loss& loss) {
  return loss.noise == 0 ? "exact" : format("{:.1f} dB", loss.decibels());
}

void printReport(const Report& report) {
  Table layers("<<>");
  layers.add({"layers that lose most", "operator", "signal to noise"});
  for (const Loss& loss :
       std::span(report.layers).first(std::min(report.layers.size(), kLayersShown)))
    layers.add({loss.name, loss.op, formatDecibels(loss)});
  layers.print();

  Table outputs("<><");
  outputs.add({"output", "signal to noise", "same top class"});
  for (const Loss& loss : report.outputs)
    outputs.add({loss.name, formatDecibels(loss),
                 loss.sameTop ? format("{} of {}", *loss.sameTop, report.comparedSamples) : ""});
  fmt::print("\n");
  outputs.print();

  if (!report.edges.empty()) {
    Table edges("<>>");
    edges.add({"now int8", "scale", "zero point"});
    for (const auto& [name, grid] : report.edges)
      edges.add({name, format("{}", grid.scale), std::to_string(grid.zero)});
    fmt::print("\n");
    edges.print();
  }
  std::string left;
  for (const auto& [op, count] : report.floatOperators)
    left += format("{}{} {}", left.empty() ? "" : ", ", count, printable(op));
  fmt::print("\n{} layers quantised, in {}{}\n", report.layers.size(), formatBytes(report.bytes),
             left.empty() ? "" : "; left as they were: " + left);
}

Json jsonOf(const Report& report, size_t samples) {
  Json json{{"samples", samples},
            {"compared_samples", report.comparedSamples},
            {"bytes", report.bytes},
            {"layers", Json::array()},
            {"outputs", Json::array()},
            {"integer_io", Json::array()},
            {"float_operators", report.floatOperators}};
  for (const Loss& loss : report.layers)
    json["layers"].push_back(
        {{"name", loss.name}, {"operator", loss.op}, {"snr_db", loss.decibels()}});
  for (const Loss& loss : report.outputs)
    json["outputs"].push_back({{"name", loss.name},
                               {"snr_db", loss.decibels()},
                               {"same_top", loss.sameTop ? Json(*loss.sameTop) : Json()}});
  for (const auto& [name, grid] : report.edges)
    json["integer_io"].push_back(
        {{"name", name}, {"scale", grid.scale}, {"zero_point", grid.zero}});
  return json;
}

} // namespace

int quantizeCommand(CommandLine& line) {
  Path model, folder, output;
  PictureFlags pictures;
  CompileFlags shapes;
  std::vector<std::string> kept;
  quantize::Options options;
  bool json = false;
  line.required("MODEL", "", model, "An ONNX model in float32");
  line.required("--calibrate", "FOLDER", folder, "Typical inputs, those of one run in each file");
  line.required("-o,--output", "OUT.onnx", output, "The quantised model");
  pictures.declare(line);
  shapes.declareShapes(line);
  line.option("--keep-float", "LAYER", kept, "Leave this layer, or all of this operator, as it is");
  line.flag("--products-only", options.productsOnly,
            "Quantise only convolutions and matrix products");
  line.flag("--integer-io", options.integerIo, "Make the inputs and outputs int8 too");
  line.flag("--json", json, "Print JSON");
  line.parse();
  if (output.extension() != ".onnx")
    throw UsageError(
        format("the result is an ONNX model, which {} would not suggest", quote(output.string())),
        "end the name in .onnx, and then give that to `wherry compile`");
  requireWritable(output, {model});
  options.pictures = pictures.options();
  options.compile = shapes.options(model);
  options.keepFloat = {kept.begin(), kept.end()};
  options.samples = findSamples(folder);

  Report report = [&] {
    Progress progress;
    options.onProgress = [&](std::string_view step, size_t done, size_t total) {
      progress.show(format("{}: {} of {}", step, done, total));
    };
    return quantize::quantizeModel(model, options, output);
  }();
  if (json)
    print(jsonOf(report, options.samples.size()));
  else
    printReport(report);
  auto worst = std::ranges::min_element(report.outputs, {}, &Loss::decibels);
  if (worst != report.outputs.end() && worst->decibels() < kLeastUsefulDecibels)
    fmt::print(
        stderr,
        "warning: the output {} is mostly lost, at {}; try {}--keep-float for the worst layers\n",
        quote(worst->name), formatDecibels(*worst),
        options.productsOnly ? "" : "--products-only, or ");
  return 0;
}

} // namespace wherry
