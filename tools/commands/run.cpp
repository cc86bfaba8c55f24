#include "session/run.h"

#include "io/labels.h"
#include "io/npy.h"
#include "tools/command_line.h"
#include "tools/table.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace wherry {
namespace {

constexpr int kDefaultTop = 5;
constexpr int64_t kValuesShown = 10;

std::string heading(const NamedTensor& output) {
  return format("{}: {} {}", printable(output.name), nameOf(output.value.type()),
                toString(output.value.dims()));
}

void printSummary(const NamedTensor& output) {
  const Tensor& value = output.value;
  fmt::print("{}\n ", heading(output));
  for (int64_t at = 0; at < std::min(value.count(), kValuesShown); ++at)
    fmt::print(" {}", formatElement(value, at));
  if (value.count() <= kValuesShown)
    return fmt::print("\n");
  double low = NAN, high = NAN, sum = 0;
  int64_t nans = 0;
  for (double x : value.toDoubles()) {
    low = std::fmin(low, x);
    high = std::fmax(high, x);
    sum += std::isnan(x) ? 0 : x;
    nans += std::isnan(x);
  }
  fmt::print(" ...\n  min {:.6g}, max {:.6g}, mean {:.6g}{}\n", low, high,
             sum / (value.count() - nans), nans ? format(", and {} NaN", nans) : "");
}

/// The size of the last axis, where scores of [1, 1000, 1, 1] count as [1, 1000].
int64_t classCount(const Tensor& scores) {
  Dims dims = scores.dims();
  while (dims.size() > 2 && dims.back() == 1)
    dims.pop_back();
  return dims.empty() ? 1 : dims.back();
}

void printTop(const NamedTensor& output, int64_t top, const std::vector<std::string>& labels) {
  fmt::print("{}\n", heading(output));
  std::vector<double> scores = output.value.toDoubles();
  int64_t classes = classCount(output.value);
  top = std::min(top, classes);
  for (int64_t start = 0; start < output.value.count(); start += classes) {
    // NaN comes first, as it does for argmax, so that a broken result cannot pass for a good one.
    auto rank = [&](int64_t i) {
      double score = scores[start + i];
      return std::tuple(!std::isnan(score), std::isnan(score) ? 0 : -score, i);
    };
    std::vector<int64_t> order(classes);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::partial_sort(order, order.begin() + top, {}, rank);
    if (output.value.count() > classes)
      fmt::print(" row {}\n", start / classes);
    Table table("  >><");
    for (int64_t i : std::span(order).first(top))
      table.add({std::to_string(i), formatElement(output.value, start + i),
                 labels.empty() ? "" : labels[i]});
    table.print();
  }
}

/// The labels of each output. Those with another number of classes get none.
std::vector<std::vector<std::string>> matchLabels(const std::vector<std::string>& labels,
                                                  const Path& path,
                                                  const std::vector<NamedTensor>& outputs) {
  std::vector<std::vector<std::string>> matched;
  std::string counts;
  for (const auto& [name, value] : outputs) {
    matched.push_back(labelsFor(labels, classCount(value)).value_or(std::vector<std::string>()));
    counts +=
        format("{}{} has {} classes", counts.empty() ? "" : ", ", quote(name), classCount(value));
  }
  if (!path.empty() && std::ranges::all_of(matched, &std::vector<std::string>::empty))
    throw Error(format("{} has {} labels, but {}", quote(path.string()), labels.size(), counts),
                "give the list that the model was trained with, one label a line and no heading");
  return matched;
}

} // namespace

void runCommand(CommandLine& line) {
  session::JobRequest request;
  Path archive, labelFile;
  std::optional<int> top;
  line.addFile("FILE", request.file, "A model, or a compiled module");
  line.add(optionsOf(request));
  line.add("-o,--output OUT.npz", archive, parse::path(),
           "Write the outputs there, under their own names");
  line.add("--top K", top, parse::integer<std::optional<int>>(1),
           "Print the K highest scores along the last axis");
  line.add("--labels FILE", labelFile, parse::path(), "Name them from this list, one a line");
  line.parse();
  if (!archive.empty() && archive.extension() != ".npz")
    throw UsageError(format("the outputs are a NumPy archive, which {} would not suggest",
                            quote(archive.string())),
                     "end the name in .npz");
  if (!archive.empty()) {
    std::vector<Path> sources = {request.file};
    for (const std::string& input : request.inputs)
      sources.insert(sources.end(), {input, input.substr(input.find('=') + 1)});
    session::requireWritable(archive, sources);
  }
  std::vector<std::string> labels;
  if (!labelFile.empty())
    labels = readLabels(labelFile);

  std::vector<NamedTensor> outputs = attend(session::run, request);
  auto matched = matchLabels(labels, labelFile, outputs);
  if (!archive.empty())
    writeNpz(archive, outputs);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (labelFile.empty() ? top.has_value() : !matched[i].empty())
      printTop(outputs[i], top.value_or(kDefaultTop), matched[i]);
    else if (archive.empty())
      printSummary(outputs[i]);
  }
}

} // namespace wherry
