#include "session/quantize.h"

#include "tools/command_line.h"
#include "tools/table.h"

namespace wherry {
namespace {

using quantize::Layer;
using quantize::LayerForm;
using quantize::OutputQuality;
using quantize::Report;

constexpr size_t kLayersShown = 5;

std::string formatDecibels(double decibels) {
  return decibels == INFINITY ? "exact" : format("{:.1f} dB", decibels);
}

void printParagraph(const Table& table) {
  table.print();
  fmt::print("\n");
}

void printLayers(const Report& report) {
  std::map<LayerForm, std::pair<size_t, int64_t>> totals;
  for (const Layer& layer : report.layers) {
    ++totals[layer.form].first;
    totals[layer.form].second += layer.bytes;
  }
  Table forms("<>>", {"form", "layers", "weights"});
  for (const auto& [form, total] : totals)
    forms.add({std::string(nameOf(form)), std::to_string(total.first), formatBytes(total.second)});
  printParagraph(forms);

  Table worst("<<<>", {"layers that lose most", "operator", "form", "signal to noise"});
  for (const Layer& layer :
       std::span(report.layers).first(std::min(report.layers.size(), kLayersShown)))
    worst.add(
        {layer.name, layer.op, std::string(nameOf(layer.form)), formatDecibels(layer.decibels)});
  printParagraph(worst);
}

/// A column that no output has a figure for is left out.
void printOutputs(const Report& report) {
  std::vector<std::vector<std::string>> rows = {
      {"output", "signal to noise", "worst channel", "cosine", "agreement", "same top class"}};
  for (const OutputQuality& output : report.outputs) {
    const std::optional<size_t>& worst = output.worstChannel;
    rows.push_back(
        {output.name, formatDecibels(output.whole.decibels()),
         worst ? format("{}: {}", *worst, formatDecibels(output.channels[*worst].decibels())) : "",
         format("{:.4f}", output.cosine),
         output.agreement ? format("{:.1f}%", 100 * *output.agreement) : "",
         output.sameTop ? format("{} of {}", *output.sameTop, report.judgedSamples) : ""});
  }
  for (size_t column = rows[0].size(); column-- > 1;)
    if (std::all_of(rows.begin() + 1, rows.end(), [&](auto& row) { return row[column].empty(); }))
      for (auto& row : rows)
        row.erase(row.begin() + column);
  Table outputs('<' + std::string(rows[0].size() - 1, '>'));
  for (auto& row : rows)
    outputs.add(std::move(row));
  printParagraph(outputs);

  if (report.edges.empty())
    return;
  Table edges("<<>>", {"now integers", "type", "scale", "zero point"});
  for (const auto& [name, grid] : report.edges)
    edges.add({name, std::string(nameOf(grid.type)), format("{}", grid.scale),
               std::to_string(grid.zero)});
  printParagraph(edges);
}

std::string formatGoal(const quantize::Goal& goal) {
  std::string text;
  auto add = [&](const std::string& limit) { text += (text.empty() ? "" : ", ") + limit; };
  if (goal.decibels)
    add(format("--min-snr {:g}", *goal.decibels));
  if (goal.agreement)
    add(format("--min-agreement {:g}", 100 * *goal.agreement));
  if (goal.metricDrop)
    add(format("--max-drop {:g}", *goal.metricDrop));
  return text;
}

void printReport(const Report& report) {
  printLayers(report);
  printOutputs(report);
  Table summary("<<");
  summary.add(
      {"size", format("{}, from {}", formatBytes(report.bytes), formatBytes(report.floatBytes))});
  if (const auto& metric = report.metric)
    summary.add({metric->name, format("{:.1f}%, from {:.1f}%, on {} samples", metric->after,
                                      metric->before, metric->samples)});
  summary.add({"goal", formatGoal(report.goal)});
  summary.add({"judged on", report.heldOut
                                ? format("{} samples, apart from the {} that calibrated",
                                         report.judgedSamples, report.calibrationSamples)
                                : "the one sample, which also calibrated; others may fare worse"});
  std::string left;
  for (const auto& [op, count] : report.floatOperators)
    left += format("{}{} {}", left.empty() ? "" : ", ", count, op);
  if (!left.empty())
    summary.add({"in floats", left});
  summary.print();
}

} // namespace

void quantizeCommand(CommandLine& line) {
  session::QuantizeRequest request;
  line.addFile("MODEL", request.file, "An ONNX model in float32");
  line.parse(request);
  line.show(attend(session::quantize, request), printReport);
}

} // namespace wherry
