#include "compiler/import/common/arrays.h"

#include <numbers>
#include <numeric>

namespace wherry::graph {
namespace {

/// A position that counts from the end if it is negative, clamped to [low, high].
Size clampedPosition(const Size& position, const Size& size, const Size& low, const Size& high) {
  // Exporters write "to the end" as the extremes of int64, to which nothing can be added.
  constexpr int64_t kFar = int64_t{1} << 40;
  if (position.isAtLeast(std::min({kFar, size.range().high, kMaxSymbolValue})))
    return high;
  if (Size(-kFar).isAtLeast(position))
    return low;
  Size isNegative = min(max(-position, 0), 1);
  return min(max(position + size * isNegative, low), high);
}

} // namespace

Value arange(const Expr& first, const Expr& end, const Expr& step, DType counting) {
  Builder& g = first.g();
  DType type = first.type();
  // 16-bit floats are too coarse to count in.
  DType wide = isFloat(type) && byteWidth(type) == 2 ? DType::F32 : type;
  auto operand = [&](const Expr& x) { return x.reshape({}).to(wide); };
  Value start = operand(first), limit = operand(end), delta = operand(step);
  g.require(g.map(Fn::Not, g.map(Fn::Equal, delta, 0)), "its step is 0");
  auto as = [&](Value x) { return g.convert(x, isFloat(type) ? counting : DType::I64); };
  Value span = g.sub(as(limit), as(start)), steps;
  if (isFloat(type)) {
    steps = g.convert(g.map(Fn::Ceil, g.div(span, as(delta))), DType::I64);
  } else {
    Value stride = g.map(Fn::Abs, as(delta));
    span = g.select(g.map(Fn::Less, delta, 0), g.map(Fn::Neg, span), span);
    steps = g.div(g.add(g.map(Fn::Max, span, 0), g.map(Fn::Sub, stride, 1)), stride);
  }
  Size count = max(g.measure(steps, {0, kMaxSymbolValue})[0], 0);
  return g.convert(g.add(g.mul(g.convert(g.iota(count), wide), delta), start), type);
}

Value reshapeInferring(const Expr& x, const Shape& asked, bool zeroCopies) {
  Builder& g = x.g();
  Shape shape = asked;
  std::string problem = format("a tensor of shape {} cannot take the shape {}",
                               toString(shapeOf(x)), toString(asked));
  // Whether each size is the one to infer, as 0 or 1. One that cannot be negative was taken from
  // another shape, and means itself even if it is 0.
  Shape inferred;
  for (auto [axis, size] : llvm::enumerate(shape)) {
    bool isSigned = size.isConstant() || (size.isLate() && !size.isAtLeast(0));
    g.requireAtLeast(size, isSigned ? -1 : 0, problem);
    inferred.push_back(isSigned ? max(-size, 0) : 0);
    if (!isSigned)
      continue;
    Size magnitude = max(size, -size);
    if (zeroCopies && axis < rankOf(x))
      magnitude += sizeOf(x, axis) * max(1 - magnitude, 0);
    size = g.abbreviate(magnitude);
  }
  g.requireAtLeast(1, std::accumulate(inferred.begin(), inferred.end(), Size(0)), problem);
  Size rest = floorDiv(countOf(x), product(shape));
  for (auto [size, is] : llvm::zip(shape, inferred))
    if (is != 0)
      size = g.abbreviate(is == 1 ? rest : max(size + is * (rest - 1), 0));
  return g.reshape(x, shape);
}

void requireNotOne(Builder& g, const Shape& sizes) {
  for (const Size& size : sizes) {
    std::string cure = size.isLate() ? "give the Squeeze its axes" : "fix it with --dim";
    if (size.asSymbol() && !size.isLate())
      cure += format(" {}=1", size.asSymbol()->name);
    g.requireAtLeast(max(size - 1, 1 - size), size.isConstant() ? 0 : 1,
                     "a free dimension of size 1 would change the result's rank; " + cure);
  }
}

Value squeezeAll(const Expr& x, const Axes& axes) {
  Builder& g = x.g();
  Shape shape = x.shape();
  if (axes.empty()) {
    requireNotOne(g, shape);
    std::erase(shape, Size(1));
    return g.reshape(x, shape);
  }
  for (int64_t axis : axes)
    g.requireEqual(shape[axis], 1, format("axis {} of {} is not of size 1", axis, toString(shape)));
  return g.reshape(x, pick(shape, otherAxes(axes, shape.size())));
}

Value tile(const Expr& x, const Shape& repeats) {
  Builder& g = x.g();
  Shape apart, repeated, shape;
  for (auto [count, size] : llvm::zip(repeats, shapeOf(x))) {
    if (count != 1) {
      apart.emplace_back(1);
      repeated.push_back(count);
    }
    apart.push_back(size);
    repeated.push_back(size);
    shape.push_back(count * size);
  }
  return g.reshape(g.broadcast(g.reshape(x, apart), repeated), shape);
}

Value sliceBetween(const Expr& whole, const Axes& axes, const Shape& from, const Shape& to,
                   const Shape& by) {
  Value x = whole;
  Shape shape = shapeOf(x), starts(shape.size(), 0);
  Dims steps(shape.size(), 1);
  Builder& g = whole.g();
  for (auto [axis, start, end, given] : llvm::zip(axes, from, to, by)) {
    Size step = min(max(given, -kMaxSymbolValue), kMaxSymbolValue), size = shape[axis];
    Size stride = max(step, -step), backwards = min(max(-step, 0), 1);
    g.requireAtLeast(stride, 1, "a step is 0");
    Size first = clampedPosition(start, size, 0, size - backwards);
    Size length =
        (clampedPosition(end, size, -backwards, size - backwards) - first) * (1 - backwards * 2);
    length = ceilDiv(max(length, 0), stride);
    // The bounds change nothing, but give a late length a range that memory can be planned for.
    shape[axis] = length.isLate() ? g.abbreviate(min(max(length, 0), size)) : length;
    if (step.isConstant()) {
      starts[axis] = g.abbreviate(first);
      steps[axis] = step.constant();
    } else {
      x = g.take(x, g.add(g.mul(g.iota(shape[axis]), g.size(step)), g.size(first)), axis);
    }
  }
  return g.slice(x, starts, steps, shape);
}

Values split(const Expr& x, int64_t axis, const Shape& lengths) {
  Builder& g = x.g();
  Size size = x.size(axis);
  std::string problem =
      format("parts of sizes {} do not make up {}", toString(lengths), size.text(false));
  Shape starts{0};
  for (const Size& length : lengths) {
    g.requireAtLeast(length, 0, problem);
    starts.push_back(starts.back() + length);
  }
  g.requireEqual(starts.back(), size, problem);
  std::vector<Value> parts;
  for (auto [start, length] : llvm::zip(starts, lengths))
    parts.push_back(g.slice(x, axis, start, length));
  return parts;
}

Value sourcesOfPadding(Builder& g, const std::string& mode, const Size& size, const Size& before,
                       const Size& after) {
  Value at = g.iota(g.abbreviate(before + size + after));
  if (mode == "edge")
    return g.map(Fn::Min, {g.map(Fn::Max, g.sub(at, g.size(before)), 0), g.size(size - 1)});
  Size period = max(mode == "wrap" ? size : size * 2 - (mode == "reflect" ? 2 : 0), 1);
  at = g.add(at, g.size(roundUp(before, period) - before));
  at = g.map(Fn::Rem, {at, g.size(period)});
  if (mode == "wrap")
    return at;
  return g.map(Fn::Min, {at, g.sub(g.size(period - (mode == "reflect" ? 0 : 1)), at)});
}

Expr checkedPositions(Exprs coordinates, const Shape& shape) {
  if (shape.size() == 1)
    return coordinates[0];
  Expr outside;
  for (auto [at, size] : llvm::zip(coordinates, shape)) {
    at = select(at < 0, at + size, at);
    Expr beyond = (at < 0) | (at >= size);
    outside = outside ? outside | beyond : beyond;
  }
  return select(outside, product(shape), flatPositions(coordinates, shape));
}

Expr positionsOfTuples(const Expr& indices, const Shape& shape) {
  if (shape.empty())
    return indices.filled(indices.shape(0, -1), 0);
  Exprs coordinates;
  for (int64_t axis = 0; axis < shape.size(); ++axis)
    coordinates.push_back(indices.at(-1, axis));
  return checkedPositions(coordinates, shape);
}

Expr gatherTuples(const Expr& x, const Expr& indices, int64_t first, int64_t end) {
  Size batch = product(x.shape(0, first));
  Expr positions = positionsOfTuples(indices, x.shape(first, end));
  return x.reshape({batch, product(x.shape(first, end)), product(x.shape(end))})
      .gather(positions.reshape({batch, product(indices.shape(first, -1)), 1}), 1)
      .reshape(join(indices.shape(0, -1), x.shape(end)));
}

Expr positionOfExtreme(const Expr& x, int64_t axis, Fn extreme, bool last) {
  Builder& g = x.g();
  g.requireAtLeast(x.size(axis), 1, "the axis has no elements");
  // A NaN is the extreme of its line, and equals nothing.
  Expr matches = equal(x, x.reduce(extreme, {axis})) | isNan(x);
  DType counting = x.size(axis).range().high <= INT32_MAX ? DType::I32 : DType::I64;
  Expr positions = iota(g, x.size(axis), counting).along(axis, x.rank());
  Expr candidates = select(matches, positions, last ? 0 : x.size(axis));
  return candidates.reduce(last ? Fn::Max : Fn::Min, {axis}).to(DType::I64);
}

Expr gelu(const Expr& x, bool byTanh) {
  using std::numbers::inv_sqrtpi, std::numbers::sqrt2;
  Expr odd = byTanh ? tanh(x * (x * x * 0.044715 + 1) * (sqrt2 * inv_sqrtpi))
                    : (x * (1 / sqrt2)).map(Fn::Erf);
  return x * 0.5 * (odd + 1);
}

} // namespace wherry::graph
