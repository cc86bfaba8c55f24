// A model becomes a file, with code for one target or for several.
#include "compiler/compile.h"

#include "base/module/state.h"
#include "compiler/evaluate.h"
#include "compiler/graph/summary.h"
#include "compiler/import/common/functions.h"
#include "compiler/import/import.h"
#include "compiler/import/mlir/model.h"
#include "compiler/link/variants.h"
#include "compiler/pipeline.h"
#include "compiler/rewrite/cameras.h"

namespace wherry {
namespace {

/// Its inputs and outputs, with what only `options` say of them.
ModuleInfo signatureOf(Graph graph, const CompileOptions& options) {
  ModuleInfo info = graph::summarize(graph);
  tieStates(info, options.states);
  info.functions = functionsOf(options);
  llvm::SmallVector<graph::CustomOp> calls = graph::operationsOf<graph::CustomOp>(graph);
  for (const auto& [name, function] : options.functions) {
    uint64_t number = numberOf(function, options);
    if (llvm::none_of(calls, [&](graph::CustomOp op) { return op.getFunction() == number; }))
      throw Error(format("--custom names the operator {}, which no output depends on", quote(name)),
                  "spell it as the model does, without its domain");
  }
  return info;
}

void requireGpuCanServe(Graph graph, Form form) {
  if (form == Form::Archive || form == Form::Object || form == Form::Firmware)
    throw Error("code for a GPU needs the runtime's drivers, which only a module can reach",
                "write a .so, or leave gpu= out of the target");
  if (isHandwritten(graph))
    throw Error("a function on scalars and memrefs is compiled as it is written, for the CPU",
                "write it on tensors, or leave gpu= out of the target");
}

SelfTest planSelfTest(const Path& path, const CompileOptions& options, Graph graph,
                      const ModuleInfo& info) {
  Verdict verdict =
      judge(path, options, {.inputs = options.selfTest, .module = info, .wantsLayers = true});
  SelfTest test{options.selfTest};
  for (graph::LayerOp layer : graph::operationsOf<graph::LayerOp>(graph)) {
    if (graph::countOf(layer) == 0)
      continue;
    auto value = verdict.layers.find(test.results.size());
    // The reference gives only the last round of a loop.
    bool known = value != verdict.layers.end() && !layer->getParentOfType<graph::LoopOp>();
    test.results.push_back(known ? std::optional(value->second) : std::nullopt);
  }
  return test;
}

Program lower(const Path& path, Model& model, const Job& job, Form form,
              const std::vector<WeightBlock>& earlierWeights = {}) {
  const CompileOptions& options = job.options;
  Graph graph = model.graph();
  if (job.gpu)
    requireGpuCanServe(graph, form);
  if (isHandwritten(graph) &&
      (!options.variants.empty() || !options.states.empty() || !options.selfTest.empty()))
    throw Error("a function on scalars and memrefs is compiled as it is written, for one target",
                "write it on tensors, or leave out --state, --self-test and any second -t");
  ModuleInfo signature = signatureOf(graph, options);
  Program program = model.lower(job, earlierWeights);
  program.info.inputs = signature.inputs;
  program.info.functions = signature.functions;
  if (!options.selfTest.empty())
    program.selfTest = planSelfTest(path, options, graph, program.info);
  // The program holds the packed weights, and the linker will need the memory of the others.
  graph::weightsOf(graph.getContext()).keepOnly({});
  return program;
}

ModuleInfo compileOne(const Path& path, const Target& target, const CompileOptions& options,
                      Form form, const Path& output) {
  Model model(path, options, options.dumpFolder);
  return writeProgram(lower(path, model, {target, options}, form), target, options, form, output);
}

ModuleInfo compileVariants(const Path& path, const Target& first, const CompileOptions& options,
                           const Path& output) {
  std::vector<Target> targets{first};
  std::map<std::string, std::optional<Tuning>> tunings{{first.name, options.tuning}};
  for (const Variant& variant : options.variants)
    tunings.emplace(targets.emplace_back(parseTarget(variant.target)).name, variant.tuning);
  targets = orderVariants(targets);

  VariantLinker linker;
  for (auto [number, target] : llvm::enumerate(targets)) {
    CompileOptions own = options;
    own.tuning = tunings[target.name];
    if (!own.dumpFolder.empty())
      own.dumpFolder /= format("variant{}", number);
    if (target.family == Family::Hexagon && number + 1 < targets.size()) {
      TemporaryFolder folder;
      Path module = folder.path() / "dsp.so";
      linker.addModule(module, compileOne(path, target, own, Form::Module, module));
      continue;
    }
    Model model(path, own, own.dumpFolder);
    linker.add(lower(path, model, {target, own}, Form::Module, linker.weights()), target,
               own.dumpFolder);
  }
  return linker.write(options, output);
}

} // namespace

ModuleInfo compile(const Path& path, const Target& target, const CompileOptions& options, Form form,
                   const Path& output) {
  if (options.variants.empty())
    return compileOne(path, target, options, form, output);
  if (form != Form::Module)
    throw UsageError("only a module can hold code for several targets",
                     "write a .so, or give -t once");
  return compileVariants(path, target, options, output);
}

ModuleInfo describe(const Path& path, const CompileOptions& options) {
  return signatureOf(Model(path, options).graph(), options);
}

std::vector<TensorInfo> describeInputs(const Path& path, const CompileOptions& options) {
  // The first shape of a state depends on its output's.
  return options.states.empty() ? withCameras(importInputs(path, options), options)
                                : describe(path, options).inputs;
}

} // namespace wherry
