// A value that knows its builder, so that an importer can write a formula as a formula. A number or
// a size beside a tensor takes that tensor's type.
#pragma once

#include "compiler/rewrite/builder/builder.h"

#include <variant>

namespace wherry::graph {

struct Operand {
  Operand(Value tensor) : value(tensor) {}
  Operand(double number) : value(number) {}
  Operand(const Size& size) : value(size) {}
  std::variant<Value, double, Size> value;
};

/// In all of its methods, a negative axis counts from the end.
class Expr : public Value {
public:
  Expr() = default;
  Expr(Builder& g, Value value) : Value(value), g_(&g) {}

  Builder& g() const { return *g_; }
  DType type() const { return dtypeOf(*this); }
  int64_t rank() const { return rankOf(*this); }
  Shape shape() const { return shapeOf(*this); }
  /// The sizes of the axes from `first` on, or from `first` to before `end`.
  Shape shape(int64_t first) const { return shape(first, rank()); }
  Shape shape(int64_t first, int64_t end) const;
  Size size(int64_t axis) const { return sizeOf(*this, normal(axis)); }
  Size count() const { return countOf(*this); }

  /// A tensor as it is; a number or a size as a scalar of this type.
  Expr like(const Operand& operand) const;
  /// A tensor of this type, full of `value`.
  Expr filled(const Shape& shape, double value) const { return like(value).broadcast(shape); }
  Expr to(DType type) const;
  /// In float32 if it is a 16-bit float, which is too coarse for the steps of a formula.
  Expr widened() const;

  Expr reshape(const Shape& shape) const;
  Expr flat() const { return reshape({count()}); }
  Expr unsqueeze(int64_t axis) const;
  Expr squeeze(int64_t axis) const;
  /// As a vector that broadcasts along `axis` of a tensor of `rank`.
  Expr along(int64_t axis, int64_t rank) const;
  Expr broadcast(const Shape& shape) const;
  Expr transpose(const Axes& order) const;
  Expr moveAxis(int64_t from, int64_t to) const;
  Expr slice(int64_t axis, const Size& start, const Size& length) const;
  /// One position of an axis, without that axis.
  Expr at(int64_t axis, const Size& position) const;
  Expr reversed(int64_t axis) const;
  Expr pad(int64_t axis, const Size& before, const Size& after, double fill = 0) const;
  /// Cropped, or padded at its end, to `length`.
  Expr fitted(int64_t axis, const Size& length, double fill = 0) const;

  Expr take(Value indices, int64_t axis) const;
  Expr gather(Value indices, int64_t axis) const;
  Expr scatter(Value indices, Value updates, int64_t axis, std::optional<Fn> fn = {}) const;
  Expr top(int64_t axis, const Size& count, bool largest) const;

  Expr map(Fn fn) const;
  Expr map(Fn fn, const Operand& other) const;
  /// These keep the axes, with size 1.
  Expr reduce(Fn fn, Axes axes) const;
  Expr sum(const Axes& axes) const { return reduce(Fn::Add, axes); }
  Expr mean(Axes axes) const;
  /// The fold of all elements, as a scalar.
  Expr total(Fn fn = Fn::Add) const;
  Expr accumulate(Fn fn, int64_t axis) const;
  Expr softmax(int64_t axis) const;

private:
  int64_t normal(int64_t axis) const { return axis < 0 ? axis + rank() : axis; }

  Builder* g_ = nullptr;
};

using Exprs = std::vector<Expr>;

inline Expr operator+(const Expr& a, const Operand& b) { return a.map(Fn::Add, b); }
inline Expr operator-(const Expr& a, const Operand& b) { return a.map(Fn::Sub, b); }
inline Expr operator*(const Expr& a, const Operand& b) { return a.map(Fn::Mul, b); }
inline Expr operator/(const Expr& a, const Operand& b) { return a.map(Fn::Div, b); }
inline Expr operator%(const Expr& a, const Operand& b) { return a.map(Fn::Rem, b); }
inline Expr operator-(double a, const Expr& b) { return b.like(a) - b; }
inline Expr operator/(double a, const Expr& b) { return b.like(a) / b; }
inline Expr operator-(const Expr& a) { return a.map(Fn::Neg); }
inline Expr operator<(const Expr& a, const Operand& b) { return a.map(Fn::Less, b); }
inline Expr operator<=(const Expr& a, const Operand& b) { return a.map(Fn::LessEqual, b); }
inline Expr operator>(const Expr& a, const Operand& b) { return a.like(b) < a; }
inline Expr operator>=(const Expr& a, const Operand& b) { return a.like(b) <= a; }
inline Expr operator&(const Expr& a, const Operand& b) { return a.map(Fn::And, b); }
inline Expr operator|(const Expr& a, const Operand& b) { return a.map(Fn::Or, b); }
inline Expr operator<<(const Expr& a, const Operand& b) { return a.map(Fn::ShiftLeft, b); }
inline Expr operator>>(const Expr& a, const Operand& b) { return a.map(Fn::ShiftRight, b); }
inline Expr operator~(const Expr& a) { return a.map(Fn::Not); }

inline Expr equal(const Expr& a, const Operand& b) { return a.map(Fn::Equal, b); }
inline Expr isNan(const Expr& x) { return ~equal(x, x); }
inline Expr min(const Expr& a, const Operand& b) { return a.map(Fn::Min, b); }
inline Expr max(const Expr& a, const Operand& b) { return a.map(Fn::Max, b); }
inline Expr clamp(const Expr& x, const Operand& low, const Operand& high) {
  return min(max(x, low), high);
}
inline Expr abs(const Expr& x) { return x.map(Fn::Abs); }
inline Expr sqrt(const Expr& x) { return x.map(Fn::Sqrt); }
inline Expr exp(const Expr& x) { return x.map(Fn::Exp); }
inline Expr log(const Expr& x) { return x.map(Fn::Log); }
inline Expr tanh(const Expr& x) { return x.map(Fn::Tanh); }
inline Expr sigmoid(const Expr& x) { return x.map(Fn::Sigmoid); }
inline Expr floor(const Expr& x) { return x.map(Fn::Floor); }
inline Expr ceil(const Expr& x) { return x.map(Fn::Ceil); }
inline Expr roundEven(const Expr& x) { return x.map(Fn::Round); }
/// These two keep their accuracy near 0.
Expr log1p(const Expr& x);
Expr expm1(const Expr& x);
Expr pow(const Expr& x, double exponent);

/// At least one of `a` and `b` is a tensor.
Expr select(const Expr& condition, const Operand& a, const Operand& b);
Expr concat(const Exprs& parts, int64_t axis);
/// Joins the parts along a new axis.
Expr stack(Exprs parts, int64_t axis);
/// NumPy's: a vector is a row on the left and a column on the right, for the product only.
Expr matmul(const Expr& a, const Expr& b);
Expr iota(Builder& g, const Size& length, DType type = DType::I64);

/// The size of each of `parts` equal parts of `whole`, which counts `what`.
Size divide(Builder& g, const Size& whole, const Size& parts, const char* what);
/// A scalar as a size, clamped to [0, most] and with that range, so that memory can be planned.
Size measureCount(const Expr& count, const Size& most = kMaxSymbolValue);
/// The positions of the true elements of a vector.
Expr positionsOf(const Expr& mask);
/// The coordinates on each axis of `shape` of row-major positions, and the other way about.
Exprs coordinatesOf(Expr positions, const Shape& shape);
Expr flatPositions(const Exprs& coordinates, const Shape& shape);

} // namespace wherry::graph
