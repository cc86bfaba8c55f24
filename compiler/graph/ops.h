// The graph dialect (see ops.td), and what its values and operations can be asked.
#pragma once

#include "base/size.h"
#include "compiler/graph/weight_table.h"

#include <mlir/Bytecode/BytecodeOpInterface.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/IR/Builders.h>
#include <mlir/IR/BuiltinOps.h>
#include <mlir/IR/OpImplementation.h>
#include <mlir/Interfaces/SideEffectInterfaces.h>

#include "graph_dialect.h.inc"
#include "graph_enums.h.inc"
#define GET_ATTRDEF_CLASSES
#include "graph_attributes.h.inc"
#define GET_OP_CLASSES
#include "graph_ops.h.inc"

namespace wherry {

using llvm::ArrayRef;
using llvm::cast;
using llvm::dyn_cast;
using llvm::isa;
using mlir::Operation;
using mlir::Value;

/// A model is one function, whose arguments and results carry their names.
using Graph = mlir::func::FuncOp;

namespace graph {

mlir::RankedTensorType tensorType(mlir::MLIRContext* context, DType type, const Shape& shape);
DType dtypeOf(Value value);
Shape shapeOf(Value value);
int rankOf(Value value);
inline Size sizeOf(Value value, int64_t axis) { return shapeOf(value)[axis]; }
inline Size countOf(Value value) { return product(shapeOf(value)); }

WeightTable& weightsOf(mlir::MLIRContext* context);
/// The elements of a constant, or null for any other value.
const Tensor* constantOf(Value value);
/// The element of a constant that has just one.
std::optional<double> scalarOf(Value value);

inline bool isView(Operation* op) { return isa<ReshapeOp, TransposeOp, SliceOp, BroadcastOp>(op); }
inline bool isControlFlow(Operation* op) { return isa<IfOp, LoopOp>(op); }
int arityOf(Fn fn);
/// What folding nothing with `fn` gives.
Tensor identityOf(Fn fn, DType type);

/// The name of the model's node that an operation came from.
std::string nodeNameOf(Operation* op);

/// Which value of the graph as imported an operation's result equals. Rewrites carry it along, so
/// that `check` can compare a fused layer with the reference.
std::optional<int64_t> originOf(Operation* op);
void setOrigin(Operation* op, int64_t origin);
void forgetOrigin(Operation* op);

/// The graph's operations in the order in which they are written, those inside control flow
/// included and those inside layers not.
std::vector<Operation*> operationsOf(Graph graph);
template <typename Op>
llvm::SmallVector<Op> operationsOf(Graph graph) {
  llvm::SmallVector<Op> found;
  for (Operation* op : operationsOf(graph))
    if (auto match = dyn_cast<Op>(op))
      found.push_back(match);
  return found;
}

/// The late symbols that an operation defines.
Shape symbolsDefinedBy(Operation* op);

/// A late symbol and the value that it takes.
struct Assignment {
  Size symbol, value;
  bool ofStack = false; ///< It is a size of a loop's slices, which must be the same in every round.
};

/// What the symbols of an `if` or `loop` become when it is passed `values`.
std::vector<Assignment> assignmentsOf(Operation* op, mlir::ValueRange values);
constexpr const char* kSliceChanged = "the shape of a scan output changes from round to round";

/// Gives the users and the origin of `old` to `value`, and erases it.
void replace(Operation* old, Value value);
/// Removes the operations and weights that no output depends on.
void eraseUnused(Graph graph);

} // namespace graph
} // namespace wherry
