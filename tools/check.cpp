// The module runs once with an observer, which sees each layer's result as the shipping kernel left
// it in memory. Each is compared with the value that the reference evaluator gives the same node.
#include "base/error.h"
#include "io/inputs.h"
#include "tools/compare.h"
#include "tools/job.h"
#include "tools/json.h"
#include "tools/report.h"
#include "tools/table.h"

#include <algorithm>

namespace wherry {
namespace {

/// More than 1, so that a wrong stride between the items of a batch shows.
constexpr int64_t kSeededBatch = 2;

struct Finding {
  std::string name, detail;
  Comparison comparison;
  std::optional<size_t> position; ///< Among the module's layers, or its outputs.
};

struct Findings {
  std::vector<Finding> layers, outputs;
};

const Finding* firstDifference(const std::vector<Finding>& findings) {
  auto found = std::ranges::find_if(findings, [](auto& f) { return !f.comparison.agrees(); });
  return found == findings.end() ? nullptr : &*found;
}

/// A layer may keep 8-bit values as the next one's instructions take them: as int16, or with the
/// other sign and 128 added or taken away.
Tensor restored(const Tensor& stored, DType type) {
  Tensor result = stored.converted(type);
  for (std::byte& bits : byteWidth(stored.type()) == 1 ? result.bytes() : std::span<std::byte>())
    bits ^= std::byte{0x80};
  return result;
}

Findings compareWithReference(Job& job, const Path& model, const Tolerance& tolerance) {
  std::set<int64_t> origins;
  for (const LayerInfo& layer : job.info.layers)
    if (layer.origin)
      origins.insert(*layer.origin);
  CompilerReply reference = driver::evaluateReference(model, *job.options, job.inputs, origins);

  // Both sides keep the last result of a layer that runs several times.
  std::map<size_t, std::vector<std::byte>> results;
  auto observe = [&](size_t index, std::span<const std::byte> memory) {
    if (job.info.layers.at(index).origin)
      results[index].assign(memory.begin(), memory.end());
    return true;
  };
  std::vector<Tensor> outputs = job.device.run(job.module, job.inputs, job.run, observe);

  Findings findings;
  for (const auto& [index, memory] : results) {
    const LayerInfo& layer = job.info.layers[index];
    auto expected = reference.byOrigin.find(*layer.origin);
    // After a difference, branches and sizes that depend on data may differ too.
    if (expected == reference.byOrigin.end() ||
        (isLate(layer.shape) && firstDifference(findings.layers)))
      continue;
    Tensor actual = layerValue(layer, memory, reference.bindings);
    if (actual.type() != expected->second.type())
      actual = restored(actual, expected->second.type());
    if (actual.count() == expected->second.count())
      actual = actual.reshaped(expected->second.dims());
    findings.layers.push_back({layer.name, format("{}, {}", layer.operations, layer.schedule),
                               compare(actual, expected->second, tolerance), index});
  }
  for (size_t i = 0; i < outputs.size(); ++i)
    findings.outputs.push_back({job.info.outputs.at(i).name, "",
                                compare(outputs[i], reference.outputs.at(i), tolerance), i});
  return findings;
}

Findings compareWithFile(Job& job, const Path& model, const Path& file,
                         const Tolerance& tolerance) {
  std::vector<std::optional<Tensor>> expected = readExpected(file, job.info.outputs);
  std::vector<Tensor> outputs = job.device.run(job.module, job.inputs, job.run);
  Findings findings;
  for (size_t i = 0; i < outputs.size(); ++i)
    if (expected.at(i))
      findings.outputs.push_back(
          {job.info.outputs[i].name, "", compare(outputs[i], *expected[i], tolerance), i});
    else
      fmt::print(stderr, "note: {} has no value for the output {}, so that is not checked\n",
                 quote(file.string()), quote(job.info.outputs[i].name));
  if (firstDifference(findings.outputs) && job.options && !job.info.layers.empty()) {
    Findings own = compareWithReference(job, model, tolerance);
    findings.layers = own.layers;
    if (const Finding* output = firstDifference(own.outputs))
      findings.layers.push_back({output->name, "an output", output->comparison});
  }
  return findings;
}

void printJson(const Findings& findings, const Finding* first) {
  auto rows = [](const std::vector<Finding>& list) {
    Json array = Json::array();
    for (const auto& [name, detail, comparison, position] : list)
      array.push_back({{"name", name},
                       {"ok", comparison.agrees()},
                       {"error", comparison.error},
                       {"allowed", comparison.allowed}});
    return array;
  };
  print({{"ok", first == nullptr},
         {"first_difference", first ? Json(first->name) : Json()},
         {"outputs", rows(findings.outputs)},
         {"layers", rows(findings.layers)}});
}

void printText(const Findings& findings) {
  Table table("<>><");
  table.add({"output", "error", "allowed"});
  for (const auto& [name, detail, comparison, position] : findings.outputs)
    table.add({name, format("{:.3g}", comparison.error), format("{:.3g}", comparison.allowed),
               comparison.agrees() ? "ok" : "differs"});
  table.print();
  if (!findings.layers.empty())
    fmt::print(
        "{} of {} layers match the reference\n",
        std::ranges::count_if(findings.layers, [](auto& f) { return f.comparison.agrees(); }),
        findings.layers.size());
}

/// Also times the layers briefly, so that one page shows what is wrong and what is slow.
Report reportOf(Job& job, const Path& file, const Findings& findings) {
  Report report{file, job.info, job.bindings, job.device.info()};
  for (const Finding& layer : findings.layers)
    if (layer.position)
      report.layerErrors[*layer.position] = layer.comparison;
  for (const Finding& output : findings.outputs)
    report.outputErrors[*output.position] = output.comparison;
  if (!job.device.info().emulated)
    report.timing = job.device.time(job.module, job.inputs,
                                    {.run = job.run,
                                     .warmUps = 1,
                                     .leastRuns = 3,
                                     .budget = std::chrono::milliseconds(200),
                                     .layers = true});
  return report;
}

} // namespace

int checkCommand(CommandLine& line) {
  JobFlags flags;
  Path expect, page;
  Tolerance tolerance;
  bool json = false;
  flags.declare(line);
  line.option("--expect", "OUT.npz", expect, "Compare the outputs with these instead");
  line.option("--rtol", "R", tolerance.relative,
              "Allow R times a tensor's largest magnitude (1e-4)");
  line.option("--atol", "A", tolerance.absolute, "Allow an error of A, in integers too");
  line.option("--report", "OUT.html", page, "Draw error and time by layer, and the arena");
  line.flag("--json", json, "Print JSON");
  line.parse();
  requireWithin(tolerance.relative, 0, INFINITY, "--rtol");
  requireWithin(tolerance.absolute, 0, INFINITY, "--atol");
  requireDestination(page, "--report", ".html", flags.file);
  if (expect.empty() && isCompiled(flags.file))
    throw Error(
        format("{} is a module, and the reference needs a model", quote(flags.file.string())),
        "give the model, or give inputs with -i and their outputs with --expect");

  Job job =
      startJob(flags, {.seededBatch = expect.empty() ? std::optional(kSeededBatch) : std::nullopt,
                       .keepSymbols = true});
  if (!tolerance.relative && !tolerance.absolute)
    tolerance = defaultTolerance(job);
  Findings findings;
  try {
    findings = expect.empty() ? compareWithReference(job, flags.file, tolerance)
                              : compareWithFile(job, flags.file, expect, tolerance);
  } catch (const Error& error) {
    failToRun(job, error);
  }
  if (!page.empty())
    writePage(reportOf(job, flags.file, findings), page);
  const Finding *layer = firstDifference(findings.layers),
                *output = firstDifference(findings.outputs);
  json ? printJson(findings, layer ? layer : output) : printText(findings);

  std::string hint = "if so small a difference does not matter, allow it with --rtol or --atol";
  if (layer)
    throw Error(format("the first layer that differs from the reference is {} ({})\n  {}",
                       quote(layer->name), layer->detail, layer->comparison.difference),
                hint + "; otherwise this is a fault in Wherry or in the device");
  if (output && !expect.empty() && job.options && !job.info.layers.empty())
    hint =
        "every layer matches the reference: was that file made from this model and these inputs?";
  if (output)
    throw Error(format("the output {} differs from {}\n  {}", quote(output->name),
                       expect.empty() ? "the reference" : quote(expect.string()),
                       output->comparison.difference),
                hint);
  return 0;
}

} // namespace wherry
