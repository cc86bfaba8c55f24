// Makes primitives. It infers each result's shape, turns operands that do not fit into errors (or,
// where sizes are symbolic, into run-time requirements), and folds what is already known, so that
// an importer can read the value of a shape computation as soon as it has built it.
#pragma once

#include "base/error.h"
#include "base/module/module_info.h"
#include "compiler/graph/axes.h"
#include "compiler/graph/block_matrix.h"
#include "compiler/graph/window.h"

namespace wherry::graph {

using Values = std::vector<Value>;

/// A requirement that cannot hold, whatever the inputs are.
class Misfit : public Error {
  using Error::Error;
};

/// Control flow would decide a tensor's rank or type, which must be static.
class UnlikeResults : public Error {
  using Error::Error;
};

/// What one round of a loop gives.
struct Round {
  Values next;   ///< The carried values. Their sizes may change, but not their ranks or types.
  Values slices; ///< One for each stack.
};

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
  /// x[at], without that first axis. Nothing checks `at`.
  Value item(Value x, const Size& at);
  /// `x` may have fewer axes than `shape`.
  Value broadcast(Value x, const Shape& shape);
  /// `x` with leading axes of size 1, to make up `rank`.
  Value withRank(Value x, size_t rank);

  Value concat(ArrayRef<Value> inputs, int64_t axis);
  Value pad(Value x, Value fill, const Shape& before, const Shape& after);
  Value gather(Value x, Value indices, int64_t axis);
  /// NumPy's `take`: the axis is replaced by all those of `indices`.
  Value take(Value x, Value indices, int64_t axis);

  Value scatter(Value x, Value indices, Value updates, int64_t axis, std::optional<Fn> fn = {});
  /// The positions of the `count` largest or least elements along an axis.
  Value top(Value x, int64_t axis, const Size& count, bool largest);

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
  Value bitcast(Value x, DType type);
  /// `x` has 8 bits, and `table` 256 elements of the result's 8-bit type.
  Value lookup(Value x, const Tensor& table);
  /// The result has the type of `zero`.
  Value quantize(Value x, Value scale, Value zero);
  /// The result has the type of `scale`. It is not folded, so that weights stay small.
  Value dequantize(Value x, Value scale, Value zero);

  Value reduce(Fn fn, Value x, Axes axes);
  Value accumulate(Fn fn, Value x, int64_t axis);
  Value softmax(Value x, int64_t axis);
  Value normalize(Value x, int64_t axis, double epsilon);
  Value matmul(Value left, Value right);
  /// [..., M, K] by the transpose of `weights`. With `roundsLeft`, `left` may be rounded to int8 in
  /// blocks, which is several times as fast.
  Value scaledMatmul(Value left, const BlockMatrix& weights, bool roundsLeft);
  /// The rows of `table` that `indices` number, as float32 with one more axis. A table that is a
  /// product's weights too is stored once.
  Value scaledRows(Value indices, const BlockMatrix& table);
  Value quantizeBlocks(Value x);
  /// `operands` are AttentionOp's, in its order. `attend` makes them fit.
  Value attention(const std::array<Value, 7>& operands, double scale, double cap);
  /// `outputs` are the spatial sizes of the result.
  Value conv(Value x, Value filter, const Window& window, int64_t groups, const Shape& outputs);
  Value convTranspose(Value x, Value filter, const Window& window, int64_t groups,
                      const Shape& outputs);
  Value pool(Fn fn, Value x, const Window& window, const Shape& outputs);

  /// The outputs of the user's function number `function`, of which `due` has the types and shapes.
  Values custom(int64_t function, const std::string& settings, const Values& inputs,
                const std::vector<TensorInfo>& due);

  /// The elements of a small integer tensor as sizes. Those that depend on data become late
  /// symbols, and are clamped to `range`.
  Shape measure(Value x, Range range = {-kMaxSymbolValue, kMaxSymbolValue});
  /// One late symbol in place of a long expression that depends on data; any other size as it is.
  Size abbreviate(const Size& size);
  /// `x`, with a late symbol for each size whose expression would soon grow out of hand.
  Value withShortSizes(Value x);

  /// Runs one of two bodies, which build with this builder. Their results may differ in size.
  Values branch(Value condition, llvm::function_ref<Values()> whenTrue,
                llvm::function_ref<Values()> whenFalse);
  /// Gives the last carried values and then the stacks. `body` takes the round's number, and may be
  /// called several times, as it turns out which sizes change.
  using LoopBody = llvm::function_ref<Round(const Size& round, const Values& carried)>;
  Values loop(const Size& trips, const Values& initial, LoopBody body) {
    return buildLoop(trips, initial, /*conditional=*/false, body);
  }
  /// As loop(), but only for as long as the first carried value, one bool, is true.
  Values loopWhile(const Size& mostTrips, const Values& initial, LoopBody body) {
    return buildLoop(mostTrips, initial, /*conditional=*/true, body);
  }

  /// Each fails with `problem`: now if it can be seen to, and otherwise when the module is planned
  /// or run.
  void requireAtLeast(const Size& a, const Size& b, const std::string& problem);
  /// Returns the simpler of the two.
  Size requireEqual(const Size& a, const Size& b, const std::string& problem);
  /// Every element of `condition` must be true.
  void require(Value condition, const std::string& problem);
  Shape broadcastShapes(const Shape& a, const Shape& b);

  /// What `op` is known to give (a constant, or sizes), or null.
  Value fold(Operation* op);

private:
  template <typename Op, typename... Arguments>
  Value create(DType type, const Shape& shape, Arguments&&... arguments) {
    return finish(Op::create(builder_, location_, tensorType(builder_.getContext(), type, shape),
                             std::forward<Arguments>(arguments)...));
  }
  template <typename Op, typename... Arguments>
  Value createWithMatrix(DType type, const Shape& shape, Value first, const BlockMatrix& matrix,
                         Arguments... arguments);
  Value finish(Operation* op);
  Value mapTo(DType type, Fn fn, ArrayRef<Value> inputs);
  Value foldSizes(Operation* op);
  /// `x` at the rank of `shape`, with a broadcast for each size that may be 1 only at run time.
  Value conformed(Value x, const Shape& shape);
  Size lateSymbol(Range range);
  Size nameLate(const Size& size);
  Shape measureAnew(Value x, Range range);
  Values buildBlock(mlir::Block& block, llvm::function_ref<Values()> body);
  Values buildLoop(const Size& trips, const Values& initial, bool conditional, LoopBody body);

  mlir::OpBuilder builder_;
  mlir::Location location_;
  std::map<std::string, Size> shortNames_; ///< By the text of the size that each stands for.
};

/// The elements of a small integer tensor, if each is constant or symbolic.
std::optional<Shape> sizesOf(Value value);

} // namespace wherry::graph
