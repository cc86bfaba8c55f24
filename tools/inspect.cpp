#include "base/error.h"
#include "driver/compiler.h"
#include "tools/compile_flags.h"
#include "tools/report.h"
#include "tools/table.h"

namespace wherry {
namespace {

std::string formatMacs(const Size& macs) {
  std::string text = macs.isConstant() ? formatCount(macs.constant()) : macs.text(/*ranges=*/false);
  return text.size() > 80 ? "depends on the sizes; fix them with --dim" : text;
}

void printSignature(const ModuleInfo& info) {
  Table table("<<<<<");
  auto add = [&](const char* role, const TensorInfo& tensor) {
    std::string meaning;
    if (tensor.quantization)
      meaning = format("scale {}, zero point {}", static_cast<float>(tensor.quantization->scale),
                       tensor.quantization->zeroPoint);
    if (tensor.state)
      meaning += format("{}state, fed by {}", meaning.empty() ? "" : "; ", tensor.state->output);
    meaning += tensor.channels;
    table.add(
        {role, tensor.name, std::string(nameOf(tensor.type)), toString(tensor.shape), meaning});
  };
  for (const TensorInfo& input : info.inputs)
    add("input", input);
  for (const TensorInfo& output : info.outputs)
    add("output", output);
  table.print();
}

void printCosts(const ModuleInfo& info) {
  Table table("<<");
  table.add({"multiply-adds", formatMacs(info.macs)});
  for (const std::string& function : info.functions)
    table.add({"calls", function});
  if (!info.target.empty()) {
    std::string arena = info.arenaBytes ? formatBytes(*info.arenaBytes) : "depends on the inputs";
    if (info.scratchBytes > 0)
      arena += format(", and {} for each further thread", formatBytes(*info.scratchBytes));
    table.add({"target", info.target});
    table.add({"weights", formatBytes(info.weightBytes)});
    table.add({"code", formatBytes(info.codeBytes)});
    table.add({"arena", arena});
    table.add({"stack", formatBytes(info.stackBytes)});
  }
  fmt::print("\n");
  table.print();
}

void printLayers(const ModuleInfo& info) {
  Table table("<<<<>");
  table.add({"layer", "operations", "schedule", "shape", "multiply-adds"});
  for (const LayerInfo& layer : info.layers)
    table.add({layer.name, layer.operations, layer.schedule, toString(layer.shape),
               formatMacs(layer.macs)});
  fmt::print("\n");
  table.print();
}

} // namespace

int inspectCommand(CommandLine& line) {
  Path file, page;
  CompileFlags flags;
  bool json = false;
  line.required("FILE", "", file, "A model, or a compiled module");
  flags.declare(line);
  flags.declareCameras(line);
  line.option("--report", "OUT.html", page, "Draw the work of each layer, and the arena");
  line.flag("--json", json, "Print JSON");
  line.parse();
  requireDestination(page, "--report", ".html", file);
  CompileOptions options = flags.options(file);

  bool compiled = isCompiled(file);
  if (compiled && !(options.shapes.empty() && options.dims.empty()))
    throw UsageError(
        format("{} is compiled already, so its shapes are settled", quote(file.string())),
        "leave out --shape and --dim, or give the model");
  if (compiled && !flags.target().empty())
    throw UsageError(format("{} is compiled already, so -t can do nothing", quote(file.string())),
                     "leave out -t, or give the model");
  ModuleInfo info;
  if (compiled) {
    info = describeModule(file);
  } else if (flags.target().empty() && page.empty() && !flags.hasTuning() && !options.maxArena &&
             !options.halfPrecision && options.dumpFolder.empty()) {
    info = driver::describe(file, options);
  } else {
    TargetInfo target = driver::describeTarget(flags.target().empty() ? "host" : flags.target());
    flags.addTargets(options, target);
    info = driver::compileCached(file, target, options, Form::Module).info;
    warnOfUnused(options.tuning, info);
  }
  if (!page.empty())
    writePage({file, info.variants.empty() ? info : info.variants.front()}, page);
  if (json) {
    fmt::print("{}\n", toJson(info));
    return 0;
  }
  printSignature(info);
  std::vector<ModuleInfo> variants = info.variants;
  variants.push_back(info);
  for (const ModuleInfo& variant : variants) {
    printCosts(variant);
    if (!variant.layers.empty())
      printLayers(variant);
  }
  return 0;
}

} // namespace wherry
