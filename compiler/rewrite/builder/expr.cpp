#include "compiler/rewrite/builder/expr.h"

#include <cmath>

namespace wherry::graph {

Shape Expr::shape(int64_t first, int64_t end) const {
  return pick(shape(), axesBetween(normal(first), normal(end)));
}

Expr Expr::like(const Operand& operand) const {
  if (const auto* number = std::get_if<double>(&operand.value))
    return {g(), g().scalar(type(), *number)};
  if (const auto* size = std::get_if<Size>(&operand.value))
    return {g(), g().size(*size, type())};
  return {g(), std::get<Value>(operand.value)};
}

Expr Expr::to(DType type) const { return {g(), g().convert(*this, type)}; }

Expr Expr::widened() const {
  return isFloat(type()) && byteWidth(type()) == 2 ? to(DType::F32) : *this;
}

Expr Expr::reshape(const Shape& shape) const { return {g(), g().reshape(*this, shape)}; }

Expr Expr::unsqueeze(int64_t axis) const {
  Shape sizes = shape();
  sizes.insert(sizes.begin() + normal(axis) + (axis < 0), 1);
  return reshape(sizes);
}

Expr Expr::squeeze(int64_t axis) const {
  return reshape(pick(shape(), otherAxes({normal(axis)}, rank())));
}

Expr Expr::along(int64_t axis, int64_t rank) const {
  Shape sizes(rank, 1);
  sizes[axis < 0 ? axis + rank : axis] = count();
  return reshape(sizes);
}

Expr Expr::broadcast(const Shape& shape) const { return {g(), g().broadcast(*this, shape)}; }
Expr Expr::transpose(const Axes& order) const { return {g(), g().transpose(*this, order)}; }

Expr Expr::moveAxis(int64_t from, int64_t to) const {
  Axes order = otherAxes({normal(from)}, rank());
  order.insert(order.begin() + normal(to), normal(from));
  return transpose(order);
}

Expr Expr::slice(int64_t axis, const Size& start, const Size& length) const {
  return {g(), g().slice(*this, normal(axis), start, length)};
}

Expr Expr::at(int64_t axis, const Size& position) const {
  return slice(axis, position, 1).squeeze(axis);
}

Expr Expr::reversed(int64_t axis) const {
  Shape starts(rank(), 0);
  Dims steps(rank(), 1);
  starts[normal(axis)] = size(axis) - 1;
  steps[normal(axis)] = -1;
  return {g(), g().slice(*this, starts, steps, shape())};
}

Expr Expr::pad(int64_t axis, const Size& before, const Size& after, double fill) const {
  Shape first(rank(), 0), last(rank(), 0);
  first[normal(axis)] = before;
  last[normal(axis)] = after;
  return {g(), g().pad(*this, like(fill), first, last)};
}

Expr Expr::fitted(int64_t axis, const Size& length, double fill) const {
  Size kept = min(size(axis), length);
  return slice(axis, 0, kept).pad(axis, 0, length - kept, fill);
}

Expr Expr::take(Value indices, int64_t axis) const {
  return {g(), g().take(*this, indices, normal(axis))};
}

Expr Expr::gather(Value indices, int64_t axis) const {
  return {g(), g().gather(*this, indices, normal(axis))};
}

Expr Expr::scatter(Value indices, Value updates, int64_t axis, std::optional<Fn> fn) const {
  return {g(), g().scatter(*this, indices, updates, normal(axis), fn)};
}

Expr Expr::top(int64_t axis, const Size& count, bool largest) const {
  Expr keys = type() == DType::Bool ? to(DType::U8) : *this;
  return {g(), g().top(keys, normal(axis), count, largest)};
}

Expr Expr::map(Fn fn) const { return {g(), g().map(fn, ArrayRef<Value>(*this))}; }

Expr Expr::map(Fn fn, const Operand& other) const {
  // A 16-bit float cannot hold every number.
  if (isFloat(type()) && byteWidth(type()) == 2 && !std::holds_alternative<Value>(other.value)) {
    Expr result = widened().map(fn, other);
    return isFloat(result.type()) ? result.to(type()) : result;
  }
  return {g(), g().map(fn, {*this, like(other)})};
}

Expr Expr::reduce(Fn fn, Axes axes) const {
  for (int64_t& axis : axes)
    axis = normal(axis);
  return {g(), g().reduce(fn, *this, axes)};
}

Expr Expr::mean(Axes axes) const {
  for (int64_t& axis : axes)
    axis = normal(axis);
  Expr wide = isFloat(type()) || byteWidth(type()) == 8 ? widened() : to(DType::I64);
  return (wide.sum(axes) / product(pick(shape(), axes))).to(type());
}

Expr Expr::total(Fn fn) const { return reduce(fn, axesBetween(0, rank())).reshape({}); }

Expr Expr::accumulate(Fn fn, int64_t axis) const {
  return {g(), g().accumulate(fn, *this, normal(axis))};
}

Expr Expr::softmax(int64_t axis) const { return {g(), g().softmax(*this, normal(axis))}; }

Expr log1p(const Expr& x) {
  // The quotient undoes the rounding of the sum.
  Expr sum = x + 1;
  return select(equal(sum, 1) | equal(x, INFINITY), x, log(sum) * (x / (sum - 1)));
}

Expr expm1(const Expr& x) {
  Expr half = tanh(x * 0.5), small = select(abs(x) < 1e-17, x, half * 2 / (1 - half));
  return select(abs(x) < 0.5, small, exp(x) - 1);
}

Expr pow(const Expr& x, double exponent) {
  return exponent == 2 ? x * x : exponent == 0.5 ? sqrt(x) : x.map(Fn::Pow, exponent);
}

Expr select(const Expr& condition, const Operand& a, const Operand& b) {
  Builder& g = condition.g();
  Expr typed(g, std::get<Value>((std::holds_alternative<Value>(a.value) ? a : b).value));
  return {g, g.map(Fn::Select, {condition, typed.like(a), typed.like(b)})};
}

Expr concat(const Exprs& parts, int64_t axis) {
  Builder& g = parts[0].g();
  return {g,
          g.concat(Values(parts.begin(), parts.end()), axis < 0 ? axis + parts[0].rank() : axis)};
}

Expr stack(Exprs parts, int64_t axis) {
  for (Expr& part : parts) {
    if (part.rank() < std::max(axis, -axis - 1))
      throw Error("the tensors that it joins differ in rank");
    part = part.unsqueeze(axis);
  }
  return concat(parts, axis);
}

Expr matmul(const Expr& a, const Expr& b) {
  Builder& g = a.g();
  Expr left = a.rank() == 1 ? a.unsqueeze(0) : a, right = b.rank() == 1 ? b.unsqueeze(1) : b;
  Expr result(g, g.matmul(left, right));
  if (a.rank() == 1)
    result = result.squeeze(-2);
  return b.rank() == 1 ? result.squeeze(-1) : result;
}

Expr iota(Builder& g, const Size& length, DType type) { return Expr(g, g.iota(length)).to(type); }

Size divide(Builder& g, const Size& whole, const Size& parts, const char* what) {
  Size each = floorDiv(whole, parts);
  g.requireEqual(
      each * parts, whole,
      format("{} {} do not split into {} equal parts", whole.text(false), what, parts.text(false)));
  return each;
}

Size measureCount(const Expr& count, const Size& most) {
  Builder& g = count.g();
  Expr clamped = clamp(count.reshape({}).to(DType::I64), 0, most);
  return g.measure(clamped, {0, std::clamp<int64_t>(most.range().high, 1, kMaxSymbolValue)})[0];
}

Expr positionsOf(const Expr& mask) {
  Expr ones = mask.to(DType::I64);
  Size count = measureCount(ones.total(), mask.count());
  // The false ones all land in one more place at the end.
  Expr places = select(mask, ones.accumulate(Fn::Add, 0) - 1, count);
  return ones.filled({count + 1}, 0)
      .scatter(places, iota(mask.g(), mask.count()), 0)
      .slice(0, 0, count);
}

Exprs coordinatesOf(Expr positions, const Shape& shape) {
  Exprs coordinates(shape.size());
  for (size_t axis = shape.size(); axis-- > 0;) {
    coordinates[axis] = axis > 0 ? positions % shape[axis] : positions;
    positions = positions / shape[axis];
  }
  return coordinates;
}

Expr flatPositions(const Exprs& coordinates, const Shape& shape) {
  Expr positions = coordinates[0];
  for (size_t axis = 1; axis < shape.size(); ++axis)
    positions = positions * shape[axis] + coordinates[axis];
  return positions;
}

} // namespace wherry::graph
