#include "compiler/import/mlir/model.h"

#include "base/text.h"
#include "compiler/graph/summary.h"
#include "compiler/import/mlir/buffers.h"
#include "compiler/import/mlir/translator.h"

#include <llvm/Support/Regex.h>

namespace wherry {

using namespace mlir_import;

namespace {

/// The function to compile, which is ready to be asked for its signature.
mlir_import::Function load(mlir::ModuleOp source) {
  mlir_import::Function entry = chooseEntry(source);
  if (!isOnTensors(entry))
    markAccess(source);
  return entry;
}

/// Leaves linalg.generic as the only operation that computes on tensors.
void lowerToGeneric(mlir::ModuleOp source) {
  bool hasTosa = false;
  for (Operation* op : operationsIn(source)) {
    hasTosa |= nameOf(op).starts_with("tosa.");
    // Upstream would insert the parts one by one, and the graph can put them in place at once.
    if (nameOf(op) == "tosa.concat" && isa<mlir::RankedTensorType>(op->getResult(0).getType()) &&
        llvm::all_of(op->getOperandTypes(), llvm::IsaPred<mlir::RankedTensorType>)) {
      mlir::OpBuilder builder(op);
      builder.getContext()->getOrLoadDialect("tensor");
      mlir::OperationState concat(op->getLoc(), "tensor.concat", op->getOperands(),
                                  op->getResultTypes());
      concat.addAttribute(
          "dim", builder.getI64IntegerAttr(op->getAttrOfType<mlir::IntegerAttr>("axis").getInt()));
      op->replaceAllUsesWith(builder.create(concat));
      op->erase();
    }
  }
  if (hasTosa)
    runPasses(source,
              "func.func(tosa-optional-decompositions, tosa-infer-shapes, tosa-make-broadcastable,"
              "tosa-to-scf, tosa-to-linalg-named, tosa-to-linalg, tosa-to-tensor,"
              "tosa-to-arith{include-apply-rescale})",
              "upstream cannot convert this form of it to linalg: use static sizes and constant "
              "zero points, or write it in linalg");
  runPasses(source, "linalg-generalize-named-ops, cse", "write it as a linalg.generic");
}

} // namespace

bool isMlir(const Path& path, std::string_view contents) {
  if (contents.starts_with("ML\xefR"))
    return true;
  std::string text = decodeText(contents.substr(0, 4096));
  StringRef start = text;
  if (llvm::any_of(start, [](uint8_t c) { return c < ' ' && !std::isspace(c); }))
    return false;
  // A comment, an alias, a module, or an operation with its dialect.
  llvm::Regex opening(R"(^(//|[#!][^ ]+ *=|module[ {@]|"?[a-z_]+\.[a-z_.]+[" ]))");
  return opening.match(start.ltrim()) || path.extension() == ".mlir";
}

Graph importMlir(mlir::ModuleOp module, const Path& path, std::string_view contents,
                 const ImportOptions& options) {
  mlir::OwningOpRef<mlir::ModuleOp> source = parse(module.getContext(), path, contents);
  mlir_import::Function entry = load(*source);
  Signature signature(entry, options);
  Graph graph = graph::startGraph(module, signature.inputs);
  Builder g(module.getContext(), &graph.front());
  Translator t(g);
  Values outputs;
  std::vector<std::string> names;

  if (isOnTensors(entry)) {
    lowerToGeneric(*source);
    Compacts arguments;
    unsigned next = 0;
    for (const Port& port : signature.arguments)
      arguments.emplace_back(options.frozen.contains(port.name)
                                 ? g.constant(options.frozen.at(port.name))
                                 : Value(graph.getArgument(next++)));
    for (auto [port, result] :
         llvm::zip(signature.results, t.run(entry.getFunctionBody(), arguments))) {
      outputs.push_back(t.whole(result));
      names.push_back(port.name);
    }
  } else {
    for (const Port& port : llvm::concat<const Port>(signature.arguments, signature.results)) {
      if (!port.isOutput)
        continue;
      outputs.push_back(t.whole(t.filled(g.scalar(port.type, 0), port.shape)));
      names.push_back(port.name);
    }
    module.push_back(source.release());
  }
  graph::finishGraph(graph, outputs, names);
  return graph;
}

std::vector<TensorInfo> mlirInputs(const Path& path, std::string_view contents,
                                   const ImportOptions& options) {
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  return Signature(load(*parse(&context, path, contents)), options).inputs;
}

bool isHandwritten(Graph graph) { return !graph->getBlock()->getOps<mlir::ModuleOp>().empty(); }

} // namespace wherry
