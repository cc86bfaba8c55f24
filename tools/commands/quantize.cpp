#include "session/quantize.h"

#include "tools/command_line.h"
#include "tools/table.h"

namespace wherry {
namespace {

using quantize::Loss;
using quantize::Report;

constexpr size_t kLayersShown = 10;

std::string formatDecibels(const Loss& loss) {
  return loss.noise == 0 ? "exact" : format("{:.1f} dB", loss.decibels());
}

void printReport(const Report& report) {
  Table layers("<<>", {"layers that lose most", "operator", "signal to noise"});
  for (const Loss& loss :
       std::span(report.layers).first(std::min(report.layers.size(), kLayersShown)))
    layers.add({loss.name, loss.op, formatDecibels(loss)});
  layers.print();

  Table outputs("<><", {"output", "signal to noise", "same top class"});
  for (const Loss& loss : report.outputs)
    outputs.add({loss.name, formatDecibels(loss),
                 loss.sameTop ? format("{} of {}", *loss.sameTop, report.comparedSamples) : ""});
  fmt::print("\n");
  outputs.print();

  if (!report.edges.empty()) {
    Table edges("<>>", {"now int8", "scale", "zero point"});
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

} // namespace

void quantizeCommand(CommandLine& line) {
  session::QuantizeRequest request;
  line.addFile("MODEL", request.file, "An ONNX model in float32");
  line.parse(request);
  line.show(attend(session::quantize, request), printReport);
}

} // namespace wherry
