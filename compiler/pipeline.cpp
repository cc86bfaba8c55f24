// The whole compiler, in order.
#include "compiler/pipeline.h"

#include "base/error.h"
#include "compiler/gpu/offload.h"
#include "compiler/graph/rows.h"
#include "compiler/graph/summary.h"
#include "compiler/import/import.h"
#include "compiler/import/mlir/model.h"
#include "compiler/kernels/generate.h"
#include "compiler/link/link.h"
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

template <void (*Rewrite)(Graph)>
void onAnyTarget(Graph graph, const Processor&) {
  Rewrite(graph);
}

constexpr Stage kStages[] = {
    {"lower-rescales", graph::lowerRescales},
    {"narrow-products", graph::narrowProducts, /*cpuOnly=*/true},
    {"fold-padding", onAnyTarget<graph::foldPadding>},
    {"hoist-maps", onAnyTarget<graph::hoistMaps>},
    {"fold-scales", onAnyTarget<graph::foldScales>},
    {"pad-narrow-inputs", graph::padNarrowInputs},
    {"fold-constants", onAnyTarget<graph::foldConstants>},
    {"repeat-widenings", onAnyTarget<graph::repeatWidenings>},
    {"fuse", onAnyTarget<graph::fuse>},
    {"order-layers", graph::orderLayers},
    {"choose-layouts", graph::chooseLayouts},
    {"work-in-place", graph::workInPlace, /*cpuOnly=*/true},
};

struct Model {
  Model(const Path& path, const CompileOptions& options)
      : context(makeContext()),
        module(mlir::ModuleOp::create(mlir::UnknownLoc::get(context.get()))),
        graph(importModel(*module, path, options)) {}

  std::unique_ptr<mlir::MLIRContext> context;
  mlir::OwningOpRef<mlir::ModuleOp> module;
  Graph graph;
};

Program programOf(Graph graph, const Target& target, Offload* offload = nullptr) {
  ArenaPlan arena = planArena(lifetimesOf(graph), alignmentFor(target.processor));
  return generateKernels(graph, arena, target, offload);
}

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

} // namespace

ModuleInfo compile(const Path& path, const Target& target, const CompileOptions& options, Form form,
                   const Path& output) {
  Checkpoints checkpoints(options.dumpFolder);
  Model model(path, options);
  checkpoints.after("import", *model.module);
  std::optional<Gpu> gpu = gpuOf(target);
  if (gpu)
    requireGpuCanServe(model, form);
  if (isHandwritten(model.graph))
    return writeProgram(lowerHandwritten(model.graph, target, options), target, options, form,
                        output);
  for (const Stage& stage : kStages) {
    if (options.maxArena && stage.run == graph::chooseLayouts) {
      graph::fitArena(model.graph, target.processor, alignmentFor(target.processor),
                      *options.maxArena,
                      [&](Graph trial) { return programOf(trial, target).info.arenaBytes; });
      checkpoints.after("bands", *model.module);
    }
    if (gpu && stage.cpuOnly)
      continue;
    stage.run(model.graph, target.processor);
    if (gpu && options.halfPrecision && stage.name == std::string_view("fuse"))
      gpu::storeAsHalves(model.graph);
    checkpoints.after(stage.name, *model.module);
  }
  std::optional<gpu::GpuOffload> offload;
  if (gpu)
    offload.emplace(model.graph, *gpu);
  Program program = programOf(model.graph, target, offload ? &*offload : nullptr);
  checkpoints.after("kernels", *program.code);
  if (offload && !options.dumpFolder.empty())
    offload->dump(options.dumpFolder);
  // The program holds the packed weights, and the linker will need the memory of the others.
  graph::weightsOf(model.context.get()).keepOnly({});
  return writeProgram(std::move(program), target, options, form, output);
}

ModuleInfo describe(const Path& path, const CompileOptions& options) {
  return graph::summarize(Model(path, options).graph);
}

std::vector<TensorInfo> describeInputs(const Path& path, const CompileOptions& options) {
  return importInputs(path, options);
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
