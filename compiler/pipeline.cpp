// The whole compiler, in order.
#include "compiler/pipeline.h"

#include "base/error.h"
#include "base/module/state.h"
#include "compiler/gpu/offload.h"
#include "compiler/graph/rows.h"
#include "compiler/graph/summary.h"
#include "compiler/import/common/functions.h"
#include "compiler/import/import.h"
#include "compiler/import/mlir/model.h"
#include "compiler/kernels/generate.h"
#include "compiler/link/variants.h"
#include "compiler/memory/layout.h"
#include "compiler/memory/least_memory.h"
#include "compiler/reference/evaluate.h"
#include "compiler/rewrite/rewrites.h"
#include "compiler/stages.h"

#include <mlir/Dialect/ControlFlow/IR/ControlFlow.h>
#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/Dialect/Vector/IR/VectorOps.h>
#include <mlir/IR/Verifier.h>

namespace wherry {
namespace {

/// Gives a rewrite as much of the job as it takes.
template <auto Rewrite>
void run(Graph graph, const Job& job) {
  if constexpr (std::is_invocable_v<decltype(Rewrite), Graph>)
    Rewrite(graph);
  else
    Rewrite(graph, job.target.processor);
}

bool onCpu(const Job& job) { return !job.gpu; }
bool inHalves(const Job& job) {
  return job.options.halfPrecision && (job.gpu || job.target.processor.halfArithmetic);
}
bool withArenaLimit(const Job& job) { return job.options.maxArena.has_value(); }
bool shortOfMemory(const Job& job) { return job.target.processor.small || withArenaLimit(job); }
/// A GPU's operands are bound as read-only, so a result cannot lie over one.
bool shortOfMemoryOnCpu(const Job& job) { return shortOfMemory(job) && onCpu(job); }
/// Whether the CPU is one whose speed is bound by its caches.
bool withCaches(const Job& job) {
  const Processor& processor = job.target.processor;
  return onCpu(job) && !processor.small && processor.integers != Integers::Hvx;
}

void storeAsHalves(Graph graph, const Job& job) { graph::storeAsHalves(graph, onCpu(job)); }
void runInBands(Graph graph, const Job& job);

constexpr Stage kStages[] = {
    {"lower-rescales", run<graph::lowerRescales>},
    {"narrow-products", run<graph::narrowProducts>, onCpu},
    {"fold-padding", run<graph::foldPadding>},
    {"hoist-maps", run<graph::hoistMaps>},
    {"fold-scales", run<graph::foldScales>},
    {"pad-narrow-inputs", run<graph::padNarrowInputs>},
    {"fold-constants", run<graph::foldConstants>},
    {"repeat-widenings", run<graph::repeatWidenings>},
    {"fuse", run<graph::fuse>},
    {"store-as-halves", storeAsHalves, inHalves},
    {"order-layers", run<graph::orderLayers>, shortOfMemory},
    {"run-in-bands", runInBands, withArenaLimit},
    {"choose-layouts", run<graph::chooseLayouts>},
    {"keep-in-cache", run<keepInCache>, withCaches},
    {"work-in-place", run<graph::workInPlace>, shortOfMemoryOnCpu},
};

/// Plans the arena of a graph that has been through the stages, and writes its kernels.
Program programOf(Graph graph, const Job& job, const Path& dumpFolder = {},
                  const std::vector<WeightBlock>& earlierWeights = {}) {
  std::optional<gpu::GpuOffload> offload;
  if (job.gpu)
    offload.emplace(graph, *job.gpu);
  ArenaPlan arena = planArena(lifetimesOf(graph), alignmentFor(job.target.processor));
  Program program = generateKernels(graph, arena, job.target, offload ? &*offload : nullptr,
                                    job.options.tuning, earlierWeights);
  if (offload && !dumpFolder.empty())
    offload->dump(dumpFolder);
  return program;
}

/// Only the rest of the pipeline can say how large an arena is, so trials are put through it.
void runInBands(Graph graph, const Job& job) {
  auto finish = [&](Graph trial) {
    for (const Stage& stage :
         graphStages().drop_until([](const Stage& any) { return any.run == runInBands; }).slice(1))
      if (stage.appliesTo(job))
        stage.run(trial, job);
  };
  auto measure = [&](Graph trial) { return programOf(trial, job).info.arenaBytes; };
  graph::fitArena(graph, job.target.processor,
                  {.limit = job.options.maxArena.value_or(INT64_MAX),
                   .alignment = alignmentFor(job.target.processor),
                   .finish = finish,
                   .measure = measure});
}

struct Model {
  Model(const Path& path, const CompileOptions& options)
      : context(makeContext()),
        module(mlir::ModuleOp::create(mlir::UnknownLoc::get(context.get()))),
        graph(importModel(*module, path, options)) {}

  /// Its inputs and outputs, with what only `options` say of them.
  ModuleInfo describe(const CompileOptions& options) const {
    ModuleInfo info = graph::summarize(graph);
    tieStates(info, options.states);
    info.functions = functionsOf(options);
    llvm::SmallVector<graph::CustomOp> calls = graph::operationsOf<graph::CustomOp>(graph);
    for (const auto& [name, function] : options.functions) {
      uint64_t number = numberOf(function, options);
      if (llvm::none_of(calls, [&](graph::CustomOp op) { return op.getFunction() == number; }))
        throw Error(
            format("--custom names the operator {}, which no output depends on", quote(name)),
            "spell it as the model does, without its domain");
    }
    return info;
  }

  std::unique_ptr<mlir::MLIRContext> context;
  mlir::OwningOpRef<mlir::ModuleOp> module;
  Graph graph;
};

/// Verifies the IR after each stage, and writes it out if asked to.
class Checkpoints {
public:
  explicit Checkpoints(Path folder) : folder_(std::move(folder)) {}

  void after(const char* stage, mlir::ModuleOp module) {
    bool isGraph = module.lookupSymbol("main");
    if (!folder_.empty()) {
      std::string text;
      llvm::raw_string_ostream stream(text);
      // A graph's locations are the names of the model's nodes.
      module.print(stream, mlir::OpPrintingFlags().enableDebugInfo(isGraph).useLocalScope());
      std::error_code reportedByTheWrite;
      std::filesystem::create_directories(folder_, reportedByTheWrite);
      writeFileAtomically(folder_ / format("{:02}-{}.mlir", count_++, stage), text + "\n");
    }
    // Kernels are verified by the back end.
    if (isGraph && mlir::failed(mlir::verify(module)))
      throw Error(
          format("the compiler's '{}' stage made invalid IR", stage),
          "this is a fault in Wherry; please report it, with the files that --dump-ir writes");
  }

private:
  Path folder_;
  int count_ = 0;
};

void requireGpuCanServe(const Model& model, Form form) {
  if (form == Form::Archive || form == Form::Object || form == Form::Firmware)
    throw Error("code for a GPU needs the runtime's drivers, which only a module can reach",
                "write a .so, or leave gpu= out of the target");
  if (isHandwritten(model.graph))
    throw Error("a function on scalars and memrefs is compiled as it is written, for the CPU",
                "write it on tensors, or leave gpu= out of the target");
}

SelfTest planSelfTest(const Path& path, const CompileOptions& options, Graph graph,
                      const ModuleInfo& info) {
  std::set<int64_t> origins;
  for (const LayerInfo& layer : info.layers)
    if (layer.origin)
      origins.insert(*layer.origin);
  ReferenceValues reference = evaluateReference(path, options, options.selfTest, origins);
  SelfTest test{options.selfTest};
  for (graph::LayerOp layer : graph::operationsOf<graph::LayerOp>(graph)) {
    if (graph::countOf(layer) == 0)
      continue;
    auto value = reference.byOrigin.find(info.layers[test.results.size()].origin.value_or(-1));
    // The reference has only the last round of a loop.
    bool known = value != reference.byOrigin.end() && !layer->getParentOfType<graph::LoopOp>();
    test.results.push_back(known ? std::optional(value->second) : std::nullopt);
  }
  return test;
}

/// From a model to its kernels. The program lasts as long as the model does.
Program lower(const Path& path, const Model& model, const Target& target,
              const CompileOptions& options, Form form,
              const std::vector<WeightBlock>& earlierWeights = {}) {
  Job job{target, options};
  Checkpoints checkpoints(options.dumpFolder);
  checkpoints.after("import", *model.module);
  if (job.gpu)
    requireGpuCanServe(model, form);
  if (isHandwritten(model.graph)) {
    if (!options.variants.empty() || !options.states.empty() || !options.selfTest.empty())
      throw Error("a function on scalars and memrefs is compiled as it is written, for one target",
                  "write it on tensors, or leave out --state, --self-test and any second -t");
    return lowerHandwritten(model.graph, job.target, options);
  }
  ModuleInfo signature = model.describe(options);
  for (const Stage& stage : kStages) {
    if (!stage.appliesTo(job))
      continue;
    stage.run(model.graph, job);
    checkpoints.after(stage.name, *model.module);
  }
  Program program = programOf(model.graph, job, options.dumpFolder, earlierWeights);
  checkpoints.after("kernels", *program.code);
  program.info.inputs = signature.inputs;
  program.info.functions = signature.functions;
  if (!options.selfTest.empty())
    program.selfTest = planSelfTest(path, options, model.graph, program.info);
  // The program holds the packed weights, and the linker will need the memory of the others.
  graph::weightsOf(model.context.get()).keepOnly({});
  return program;
}

ModuleInfo compileOne(const Path& path, const Target& target, const CompileOptions& options,
                      Form form, const Path& output) {
  Model model(path, options);
  return writeProgram(lower(path, model, target, options, form), target, options, form, output);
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
    Model model(path, own);
    linker.add(lower(path, model, target, own, Form::Module, linker.weights()), target,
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
  return Model(path, options).describe(options);
}

std::vector<TensorInfo> describeInputs(const Path& path, const CompileOptions& options) {
  // The first shape of a state depends on its output's.
  return options.states.empty() ? importInputs(path, options) : describe(path, options).inputs;
}

ReferenceValues evaluateReference(const Path& path, const CompileOptions& options,
                                  const std::vector<Tensor>& inputs,
                                  const std::set<int64_t>& origins) {
  Model model(path, options);
  if (isHandwritten(model.graph))
    throw Error(
        format("{} is compiled as it is written, so there is no reference to compare it with",
               quote(path.string())),
        "give inputs with -i, and the outputs that they should have with --expect OUT.npz");
  ReferenceValues values;
  std::map<int64_t, Dims> wanted;
  for (int64_t origin : origins)
    wanted[graph::wholeOrigin(origin)].push_back(origin);
  auto observe = [&](Operation* op, const Tensor& result) {
    for (int64_t origin : wanted[graph::originOf(op).value_or(-1)])
      values.byOrigin[origin] = graph::rowsOfOrigin(result, origin);
  };
  values.outputs = reference::evaluate(model.graph, inputs, values.bindings, observe);
  return values;
}

ArrayRef<Stage> graphStages() { return kStages; }

std::unique_ptr<mlir::MLIRContext> makeContext() {
  auto context = std::make_unique<mlir::MLIRContext>(mlir::MLIRContext::Threading::DISABLED);
  context->loadDialect<graph::GraphDialect, mlir::arith::ArithDialect, mlir::cf::ControlFlowDialect,
                       mlir::func::FuncDialect, mlir::LLVM::LLVMDialect, mlir::math::MathDialect,
                       mlir::scf::SCFDialect, mlir::vector::VectorDialect>();
  return context;
}

} // namespace wherry
