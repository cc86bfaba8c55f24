// The whole compiler, in order.
#include "compiler/pipeline.h"

#include "base/error.h"
#include "compiler/gpu/offload.h"
#include "compiler/graph/summary.h"
#include "compiler/import/import.h"
#include "compiler/import/mlir/model.h"
#include "compiler/kernels/generate.h"
#include "compiler/link/link.h"
#include "compiler/memory/layout.h"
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
    {"narrow-products", graph::narrowProducts},
    {"fold-padding", onAnyTarget<graph::foldPadding>},
    {"hoist-maps", onAnyTarget<graph::hoistMaps>},
    {"fold-scales", onAnyTarget<graph::foldScales>},
    {"pad-narrow-inputs", graph::padNarrowInputs},
    {"fold-constants", onAnyTarget<graph::foldConstants>},
    {"repeat-widenings", onAnyTarget<graph::repeatWidenings>},
    {"fuse", onAnyTarget<graph::fuse>},
    {"choose-layouts", graph::chooseLayouts},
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
    stage.run(model.graph, target.processor);
    if (gpu && options.halfPrecision && stage.name == std::string_view("fuse"))
      gpu::storeAsHalves(model.graph);
    checkpoints.after(stage.name, *model.module);
  }
  std::optional<gpu::GpuOffload> offload;
  if (gpu)
    offload.emplace(model.graph, *gpu);
  ArenaPlan arena = planArena(lifetimesOf(model.graph), alignmentFor(target.processor));
  Program program = generateKernels(model.graph, arena, target, offload ? &*offload : nullptr);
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
  values.outputs = reference::evaluate(model.graph, inputs, values.bindings,
                                       [&](Operation* op, const Tensor& result) {
                                         if (std::optional<int64_t> origin = graph::originOf(op);
                                             origin && origins.contains(*origin))
                                           values.byOrigin[*origin] = result;
                                       });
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
