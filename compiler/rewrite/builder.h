// Makes primitives. It infers each result's shape, turns operands that do not fit into errors (or,
// where sizes are symbolic, into run-time requirements), and folds what is already known, so that
// an importer can read the value of a shape computation as soon as it has built it.
#pragma once

#include "compiler/graph/axes.h"
#include "compiler/graph/window.h"

namespace wherry::graph {

class Builder {
public:
  /// Appends to `block`.
  Builder(mlir::MLIRContext* context, mlir::Block* block);
  /// Inserts before `op`, under its name.
  explicit Builder(Operation* op) : builder_(op), location_(op->getLoc()) {}

  /// Names the node that the next operations come from.
  void setNodeName(const std::string& name);

  Value constant(Tensor tensor);
  Value scalar(DType type, double value);
  Value sizes(const Shape& values, const Dims& dims, DType type = DType::I64);
  /// A scalar of any type.
  Value size(const Size& value, DType type = DType::I64);
  Value iota(const Size& length);

  Value reshape(Value x, const Shape& shape);
  Value transpose(Value x, const Axes& order);
  Value slice(Value x, const Shape& starts, const Dims& steps, const Shape& shape);
  Value slice(Value x, int64_t axis, const Size& start, const Size& length);
  /// `x` may have fewer axes than `shape`.
  Value broadcast(Value x, const Shape& shape);
  /// `x` with leading axes of size 1, to make up `rank`.
  Value withRank(Value x, size_t rank);

  Value concat(ArrayRef<Value> inputs, int64_t axis);
  Value pad(Value x, Value fill, const Shape& before, const Shape& after);
  Value gather(Value x, Value indices, int64_t axis);
  /// NumPy's `take`: the axis is replaced by all those of `indices`.
  Value take(Value x, Value indices, int64_t axis);

  /// Operands broadcast by NumPy's rule.
  Value map(Fn fn, ArrayRef<Value> inputs);
  /// A function of `x` and a number of its type.
  Value map(Fn fn, Value x, double y) { return map(fn, {x, scalar(dtypeOf(x), y)}); }
  Value add(Value a, Value b) { return map(Fn::Add, {a, b}); }
  Value sub(Value a, Value b) { return map(Fn::Sub, {a, b}); }
  Value mul(Value a, Value b) { return map(Fn::Mul, {a, b}); }
  Value div(Value a, Value b) { return map(Fn::Div, {a, b}); }
  Value select(Value condition, Value a, Value b) { return map(Fn::Select, {condition, a, b}); }
  Value convert(Value x, DType type);

  Value reduce(Fn fn, Value x, Axes axes);
  Value softmax(Value x, int64_t axis);
  Value normalize(Value x, int64_t axis, double epsilon);
  Value matmul(Value left, Value right);
  /// `outputs` are the spatial sizes of the result.
  Value conv(Value x, Value filter, const Window& window, int64_t groups, const Shape& outputs);
  Value convTranspose(Value x, Value filter, const Window& window, int64_t groups,
                      const Shape& outputs);
  Value pool(Fn fn, Value x, const Window& window, const Shape& outputs);

  /// Each fails with `problem`: now if it can be seen to, and otherwise when the module is planned.
  void requireAtLeast(const Size& a, const Size& b, const std::string& problem);
  /// Returns the simpler of the two.
  Size requireEqual(const Size& a, const Size& b, const std::string& problem);
  Shape broadcastShapes(const Shape& a, const Shape& b);

  /// What `op` is known to give (a constant, or sizes), or null.
  Value fold(Operation* op);

private:
  template <typename Op, typename... Arguments>
  Value create(DType type, const Shape& shape, Arguments&&... arguments) {
    return finish(Op::create(builder_, location_, tensorType(builder_.getContext(), type, shape),
                             std::forward<Arguments>(arguments)...));
  }
  Value finish(Operation* op);
  Value foldSizes(Operation* op);

  mlir::OpBuilder builder_;
  mlir::Location location_;
};

/// The elements of a small integer tensor, if each is constant or symbolic.
std::optional<Shape> sizesOf(Value value);

} // namespace wherry::graph
