#include "compiler/import/mlir/scalars.h"

#include "compiler/import/mlir/signature.h"

#include <llvm/ADT/StringMap.h>
#include <mlir/Dialect/Arith/IR/Arith.h>

#include <cmath>
#include <numbers>

namespace wherry::mlir_import {
namespace {

using graph::dtypeOf;
using std::numbers::ln2;
using std::numbers::pi;

/// A value with ordinary operators, so that formulas read as formulas.
struct Term {
  Builder* g = nullptr;
  Value value;

  DType type() const { return dtypeOf(value); }
  int bits() const { return 8 * byteWidth(type()); }
  Term like(double number) const { return {g, g->scalar(type(), number)}; }
  Term to(DType other) const { return {g, g->convert(value, other)}; }
  Term operator()(Fn fn) const { return {g, g->map(fn, value)}; }
  Term operator()(Fn fn, Term y) const { return {g, g->map(fn, {value, y.value})}; }
  Term operator()(Fn fn, double y) const { return (*this)(fn, like(y)); }

  Term operator+(auto y) const { return (*this)(Fn::Add, y); }
  Term operator-(auto y) const { return (*this)(Fn::Sub, y); }
  Term operator*(auto y) const { return (*this)(Fn::Mul, y); }
  Term operator/(auto y) const { return (*this)(Fn::Div, y); }
  Term operator&(auto y) const { return (*this)(Fn::And, y); }
  Term operator|(auto y) const { return (*this)(Fn::Or, y); }
  Term operator^(auto y) const { return (*this)(Fn::Xor, y); }
  Term operator>>(auto y) const { return (*this)(Fn::ShiftRight, y); }
  Term operator<(auto y) const { return (*this)(Fn::Less, y); }
  Term operator<=(auto y) const { return (*this)(Fn::LessEqual, y); }
  Term equals(auto y) const { return (*this)(Fn::Equal, y); }
  Term operator!() const { return (*this)(Fn::Not); }
  Term operator-() const { return (*this)(Fn::Neg); }
};

Term select(Term when, Term x, Term y) { return {x.g, x.g->select(when.value, x.value, y.value)}; }
Term abs(Term x) { return x(Fn::Abs); }
Term sqrt(Term x) { return x(Fn::Sqrt); }
Term isNan(Term x) { return !x.equals(x); }
Term zeroExtensible(Term x) { return {x.g, asUnsigned(*x.g, x.value)}; }

Term hasSignBit(Term x) {
  return Term{x.g, x.g->bitcast(x.value, *dtypeNamed(format("int{}", x.bits())))} < 0;
}
Term withSign(Term size, Term sign) { return select(hasSignBit(sign), -size, size); }

/// The size that a scalar is known to be, if that is not below `least`.
std::optional<Size> knownSize(Term x, int64_t least = INT32_MIN) {
  if (graph::rankOf(x.value) > 0 || !isSignedInteger(x.type()))
    return std::nullopt;
  std::optional<Shape> sizes = graph::sizesOf(x.value);
  return sizes && (*sizes)[0].isAtLeast(least) ? std::optional((*sizes)[0]) : std::nullopt;
}

Term floorDivide(Term x, Term y) {
  if (auto top = knownSize(x), bottom = knownSize(y, 1); top && bottom)
    return {x.g, x.g->size(floorDiv(*top, *bottom), x.type())};
  Term rest = x(Fn::Rem, y);
  return x / y - ((!rest.equals(0)) & ((rest ^ y) < 0)).to(x.type());
}

Term ceilDivide(Term x, Term y) {
  if (auto top = knownSize(x), bottom = knownSize(y, 1); top && bottom)
    return {x.g, x.g->size(ceilDiv(*top, *bottom), x.type())};
  Term rest = x(Fn::Rem, y);
  return x / y + ((!rest.equals(0)) & !((rest < 0) ^ (y < 0))).to(x.type());
}

Term countOnes(Term x) {
  Term count = x & 1;
  for (int bit = 1; bit < x.bits(); ++bit)
    count = count + ((x >> bit) & 1);
  return count;
}

Term countLeadingZeros(Term x) {
  for (int step = 1; step < x.bits(); step *= 2)
    x = x | (x >> step);
  return countOnes(!x);
}

// Neither of these two loses a small x.
Term expm1(Term x) { return (x * 0.5)(Fn::Tanh) * (x(Fn::Exp) + 1); }
Term log1p(Term x) {
  Term sum = x + 1;
  return select(sum.equals(1) | x.equals(INFINITY), x, sum(Fn::Log) * (x / (sum - 1)));
}

/// The whole number nearest to `estimate` if `inverse` takes that to just `x`; else the estimate.
Term wholeIfExact(Term x, Term estimate, auto inverse) {
  Term whole = estimate(Fn::Round);
  return select(inverse(whole).equals(x), whole, estimate);
}

Term logarithm(Term x, double base) {
  return wholeIfExact(x, x(Fn::Log) / std::log(base),
                      [&](Term n) { return x.like(base)(Fn::Pow, n); });
}

Term cubeRoot(Term x) {
  return wholeIfExact(x, withSign(abs(x)(Fn::Pow, 1.0 / 3), x), [](Term n) { return n * n * n; });
}

/// Far from 0, 1 - erf has no digits left, and Laplace's continued fraction converges quickly.
Term erfc(Term x) {
  bool single = x.type() == DType::F32;
  Term fraction = x;
  for (int n = single ? 16 : 48; n > 0; --n)
    fraction = x + x.like(n / 2.0) / fraction;
  return select(x < (single ? 1.5 : 2), -x(Fn::Erf) + 1,
                (-x * x)(Fn::Exp)*std::numbers::inv_sqrtpi / fraction);
}

/// Beyond this, x + 1 is x and x * x may overflow.
constexpr double kHuge = 1e17;

Term asinh(Term x) {
  Term size = abs(x), square = x * x;
  return withSign(
      select(size < kHuge, log1p(size + square / (sqrt(square + 1) + 1)), size(Fn::Log) + ln2), x);
}

Term acosh(Term x) {
  return select(x < kHuge, log1p(x - 1 + sqrt(x - 1) * sqrt(x + 1)), x(Fn::Log) + ln2);
}

Term atan2(Term y, Term x) {
  Term slope = select(abs(x).equals(abs(y)), (!x.equals(0)).to(x.type()), abs(y / x));
  return withSign(select(hasSignBit(x), -slope(Fn::Atan) + pi, slope(Fn::Atan)), y);
}

Term roundAway(Term x) {
  Term whole = abs(x)(Fn::Floor);
  return withSign(whole + (!(abs(x) - whole < 0.5)).to(x.type()), x);
}

struct Operands {
  Term x, y, z;
  DType result;
  Operation* op;
};
using In = const Operands&;

Term compareFloats(In a) {
  // Each relation is ordered: false where either side is NaN. The unordered ones are negations.
  using enum mlir::arith::CmpFPredicate;
  auto [x, y] = std::pair(a.x, a.y);
  switch (cast<mlir::arith::CmpFOp>(a.op).getPredicate()) {
  case OEQ: return x.equals(y);
  case OGT: return y < x;
  case OGE: return y <= x;
  case OLT: return x < y;
  case OLE: return x <= y;
  case ONE: return (x < y) | (y < x);
  case ORD: return x.equals(x) & y.equals(y);
  case UEQ: return !((x < y) | (y < x));
  case UGT: return !(x <= y);
  case UGE: return !(x < y);
  case ULT: return !(y <= x);
  case ULE: return !(y < x);
  case UNE: return !x.equals(y);
  case UNO: return isNan(x) | isNan(y);
  case AlwaysFalse: return x < x;
  case AlwaysTrue: break;
  }
  return !(x < x);
}

Term compareIntegers(In a) {
  StringRef relation = stringifyCmpIPredicate(cast<mlir::arith::CmpIOp>(a.op).getPredicate());
  auto [x, y] = std::pair(a.x, a.y);
  if (relation.consume_front("u") && !(knownSize(x, 0) && knownSize(y, 0)))
    std::tie(x, y) = std::pair(zeroExtensible(x), zeroExtensible(y));
  if (relation.contains('g'))
    std::swap(x, y);
  if (relation == "eq" || relation == "ne")
    return relation == "eq" ? x.equals(y) : !x.equals(y);
  return relation.ends_with("t") ? x < y : x <= y;
}

template <Fn kFn>
Term unary(In a) {
  return a.x(kFn);
}
template <Fn kFn>
Term binary(In a) {
  return a.x(kFn, a.y);
}
template <Fn kFn>
Term ignoringNan(In a) {
  return select(isNan(a.x), a.y, select(isNan(a.y), a.x, a.x(kFn, a.y)));
}
Term same(In a) { return a.x; }

/// How a row's operands are prepared. Its result is then converted to the operation's type.
enum Reads {
  AsTheyAre,
  Signed,   ///< An i1 is 0 or -1.
  Unsigned, ///< Unless all are sizes, which stay open to algebra.
  Library,  ///< As float32 at least. LLVM has no instruction for these.
};

struct Row {
  Reads reads;
  Term (*build)(In);
};

const llvm::StringMap<Row>& rows() {
  static const llvm::StringMap<Row> table = {
      {"arith.addf", {AsTheyAre, binary<Fn::Add>}},
      {"arith.addi", {Signed, binary<Fn::Add>}},
      {"arith.andi", {AsTheyAre, binary<Fn::And>}},
      {"arith.bitcast",
       {AsTheyAre, [](In a) { return Term{a.x.g, a.x.g->bitcast(a.x.value, a.result)}; }}},
      {"arith.ceildivsi", {Signed, [](In a) { return ceilDivide(a.x, a.y); }}},
      {"arith.ceildivui", {Unsigned, [](In a) { return ceilDivide(a.x, a.y); }}},
      {"arith.cmpf", {AsTheyAre, compareFloats}},
      {"arith.cmpi", {Signed, compareIntegers}},
      {"arith.divf", {AsTheyAre, binary<Fn::Div>}},
      {"arith.divsi", {Signed, binary<Fn::Div>}},
      {"arith.divui", {Unsigned, binary<Fn::Div>}},
      {"arith.extf", {AsTheyAre, same}},
      {"arith.extsi", {Signed, same}},
      {"arith.extui", {Unsigned, same}},
      {"arith.floordivsi", {Signed, [](In a) { return floorDivide(a.x, a.y); }}},
      {"arith.fptosi",
       {AsTheyAre, [](In a) { return a.result == DType::Bool ? a.x.to(DType::I8) : a.x; }}},
      {"arith.fptoui",
       {AsTheyAre,
        [](In a) { return a.x.to(*dtypeNamed(format("uint{}", 8 * byteWidth(a.result)))); }}},
      {"arith.index_cast", {Signed, same}},
      {"arith.index_castui", {Unsigned, same}},
      {"arith.maximumf", {AsTheyAre, binary<Fn::Max>}},
      {"arith.maxnumf", {AsTheyAre, ignoringNan<Fn::Max>}},
      {"arith.maxsi", {Signed, binary<Fn::Max>}},
      {"arith.maxui", {Unsigned, binary<Fn::Max>}},
      {"arith.minimumf", {AsTheyAre, binary<Fn::Min>}},
      {"arith.minnumf", {AsTheyAre, ignoringNan<Fn::Min>}},
      {"arith.minsi", {Signed, binary<Fn::Min>}},
      {"arith.minui", {Unsigned, binary<Fn::Min>}},
      {"arith.mulf", {AsTheyAre, binary<Fn::Mul>}},
      {"arith.muli", {Signed, binary<Fn::Mul>}},
      {"arith.negf", {AsTheyAre, unary<Fn::Neg>}},
      {"arith.ori", {AsTheyAre, binary<Fn::Or>}},
      {"arith.remf", {AsTheyAre, binary<Fn::Rem>}},
      {"arith.remsi", {Signed, binary<Fn::Rem>}},
      {"arith.remui", {Unsigned, binary<Fn::Rem>}},
      {"arith.select", {AsTheyAre, [](In a) { return select(a.x, a.y, a.z); }}},
      {"arith.shli", {Signed, binary<Fn::ShiftLeft>}},
      {"arith.shrsi", {Signed, binary<Fn::ShiftRight>}},
      {"arith.shrui", {Unsigned, binary<Fn::ShiftRight>}},
      {"arith.sitofp", {Signed, same}},
      {"arith.subf", {AsTheyAre, binary<Fn::Sub>}},
      {"arith.subi", {Signed, binary<Fn::Sub>}},
      {"arith.truncf", {AsTheyAre, same}},
      {"arith.trunci", {AsTheyAre, same}},
      {"arith.uitofp", {Unsigned, same}},
      {"arith.xori", {AsTheyAre, binary<Fn::Xor>}},
      {"math.absf", {AsTheyAre, unary<Fn::Abs>}},
      {"math.absi", {Signed, unary<Fn::Abs>}},
      {"math.acos", {Library, [](In a) { return sqrt((-a.x + 1) / (a.x + 1))(Fn::Atan) * 2; }}},
      {"math.acosh", {Library, [](In a) { return acosh(a.x); }}},
      {"math.asin", {Library, [](In a) { return (a.x / sqrt((-a.x + 1) * (a.x + 1)))(Fn::Atan); }}},
      {"math.asinh", {Library, [](In a) { return asinh(a.x); }}},
      {"math.atan", {Library, unary<Fn::Atan>}},
      {"math.atan2", {Library, [](In a) { return atan2(a.x, a.y); }}},
      {"math.atanh", {Library, [](In a) { return (log1p(a.x) - log1p(-a.x)) * 0.5; }}},
      {"math.cbrt", {Library, [](In a) { return cubeRoot(a.x); }}},
      {"math.ceil", {AsTheyAre, unary<Fn::Ceil>}},
      {"math.clampf", {Library, [](In a) { return a.x(Fn::Min, a.z)(Fn::Max, a.y); }}},
      {"math.copysign", {AsTheyAre, [](In a) { return withSign(abs(a.x), a.y); }}},
      {"math.cos", {Library, unary<Fn::Cos>}},
      {"math.cosh", {Library, [](In a) { return (a.x(Fn::Exp) + (-a.x)(Fn::Exp)) * 0.5; }}},
      {"math.ctlz", {AsTheyAre, [](In a) { return countLeadingZeros(a.x); }}},
      {"math.ctpop", {AsTheyAre, [](In a) { return countOnes(a.x); }}},
      {"math.cttz", {AsTheyAre, [](In a) { return countOnes((!a.x) & (a.x - 1)); }}},
      {"math.erf", {Library, unary<Fn::Erf>}},
      {"math.erfc", {Library, [](In a) { return erfc(a.x); }}},
      {"math.exp", {Library, unary<Fn::Exp>}},
      {"math.exp2", {Library, [](In a) { return a.x.like(2)(Fn::Pow, a.x); }}},
      {"math.expm1", {Library, [](In a) { return expm1(a.x); }}},
      {"math.floor", {AsTheyAre, unary<Fn::Floor>}},
      {"math.fma", {AsTheyAre, [](In a) { return a.x * a.y + a.z; }}},
      {"math.fpowi", {Library, [](In a) { return a.x(Fn::Pow, a.y.to(a.x.type())); }}},
      {"math.ipowi", {Library, binary<Fn::Pow>}},
      {"math.isfinite", {AsTheyAre, [](In a) { return abs(a.x) < INFINITY; }}},
      {"math.isinf", {Library, [](In a) { return abs(a.x).equals(INFINITY); }}},
      {"math.isnan", {AsTheyAre, [](In a) { return isNan(a.x); }}},
      {"math.log", {Library, unary<Fn::Log>}},
      {"math.log10", {Library, [](In a) { return logarithm(a.x, 10); }}},
      {"math.log1p", {Library, [](In a) { return log1p(a.x); }}},
      {"math.log2", {Library, [](In a) { return logarithm(a.x, 2); }}},
      {"math.powf", {Library, binary<Fn::Pow>}},
      {"math.round", {Library, [](In a) { return roundAway(a.x); }}},
      {"math.roundeven", {AsTheyAre, unary<Fn::Round>}},
      {"math.rsqrt", {AsTheyAre, [](In a) { return a.x.like(1) / sqrt(a.x); }}},
      {"math.sin", {Library, unary<Fn::Sin>}},
      {"math.sinh", {Library, [](In a) { return (expm1(a.x) - expm1(-a.x)) * 0.5; }}},
      {"math.sqrt", {AsTheyAre, unary<Fn::Sqrt>}},
      {"math.tan", {Library, [](In a) { return a.x(Fn::Sin) / a.x(Fn::Cos); }}},
      {"math.tanh", {Library, unary<Fn::Tanh>}},
      {"math.trunc", {AsTheyAre, [](In a) { return withSign(abs(a.x)(Fn::Floor), a.x); }}},
  };
  return table;
}

} // namespace

bool isScalarFunction(StringRef name) { return rows().contains(name); }

bool needsLibrary(StringRef name) {
  return isScalarFunction(name) && rows().at(name).reads == Library;
}

Value asUnsigned(Builder& g, Value x) {
  return g.convert(x, *dtypeNamed(format("uint{}", 8 * byteWidth(dtypeOf(x)))));
}

Value applyScalar(Builder& g, StringRef name, Operation* op, ArrayRef<Value> operands) {
  if (auto narrowing = dyn_cast<mlir::arith::TruncFOp>(op);
      narrowing &&
      narrowing.getRoundingmode().value_or(mlir::arith::RoundingMode::to_nearest_even) !=
          mlir::arith::RoundingMode::to_nearest_even)
    throw Error("Wherry only rounds to the nearest even", "leave out the rounding mode");
  const Row& row = rows().at(name);
  bool areSizes = llvm::all_of(operands, [&](Value x) { return knownSize({&g, x}, 0); });
  std::array<Term, 3> terms;
  for (auto [x, operand] : llvm::zip(terms, operands)) {
    x = {&g, operand};
    if (row.reads == Signed && x.type() == DType::Bool)
      x = -x.to(DType::I8);
    else if (row.reads == Unsigned && (!areSizes || x.type() == DType::Bool))
      x = zeroExtensible(x);
    else if (row.reads == Library && isFloat(x.type()) && x.bits() == 16)
      x = x.to(DType::F32);
  }
  DType type = elementsOf(op->getResult(0).getType());
  Term result = row.build({terms[0], terms[1], terms[2], type, op});
  // An i1 is an integer's lowest bit, where the graph's bool is whether it is not 0.
  return (type == DType::Bool && result.type() != type ? result & 1 : result).to(type).value;
}

Value applyAffine(Builder& g, mlir::AffineExpr expression, ArrayRef<Value> variables,
                  size_t dimensions) {
  if (auto constant = dyn_cast<mlir::AffineConstantExpr>(expression))
    return g.size(constant.getValue());
  if (auto dimension = dyn_cast<mlir::AffineDimExpr>(expression))
    return variables[dimension.getPosition()];
  if (auto symbol = dyn_cast<mlir::AffineSymbolExpr>(expression))
    return variables[dimensions + symbol.getPosition()];
  auto pair = cast<mlir::AffineBinaryOpExpr>(expression);
  Term x{&g, applyAffine(g, pair.getLHS(), variables, dimensions)};
  Term y{&g, applyAffine(g, pair.getRHS(), variables, dimensions)};
  switch (pair.getKind()) {
  case mlir::AffineExprKind::Add: return (x + y).value;
  case mlir::AffineExprKind::Mul: return (x * y).value;
  case mlir::AffineExprKind::FloorDiv: return floorDivide(x, y).value;
  case mlir::AffineExprKind::CeilDiv: return ceilDivide(x, y).value;
  default: return (x - floorDivide(x, y) * y).value;
  }
}

} // namespace wherry::mlir_import
