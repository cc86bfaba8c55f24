#include "compiler/emit/vector.h"

#include "compiler/emit/emitter.h"

#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/Dialect/Vector/IR/VectorOps.h>
#include <mlir/IR/Matchers.h>

namespace wherry {
namespace {

namespace arith = mlir::arith;
namespace math = mlir::math;

template <typename Op, typename... Rest>
Vector emit(Vector a, Rest... rest) {
  return {a.emitter(), Op::create(a.emitter().builder(), a.value(), rest.value()...), a.type()};
}

template <typename Float, typename Signed, typename Unsigned = Signed>
Vector emitByType(Vector a, Vector b) {
  return isFloat(a.type())           ? emit<Float>(a, b)
         : isSignedInteger(a.type()) ? emit<Signed>(a, b)
                                     : emit<Unsigned>(a, b);
}

Vector compare(Vector a, Vector b, arith::CmpFPredicate ofFloats, arith::CmpIPredicate ofSigned,
               arith::CmpIPredicate ofUnsigned) {
  Emitter& k = a.emitter();
  if (isFloat(a.type()))
    return {k, arith::CmpFOp::create(k.builder(), ofFloats, a.value(), b.value()), DType::Bool};
  auto predicate = isSignedInteger(a.type()) ? ofSigned : ofUnsigned;
  return {k, arith::CmpIOp::create(k.builder(), predicate, a.value(), b.value()), DType::Bool};
}

bool isConstantNumber(Vector x) {
  llvm::APFloat value(0.0);
  return mlir::matchPattern(x.value(), mlir::m_ConstantFloat(&value)) && !value.isNaN();
}

/// AArch64's maximum and minimum keep a NaN.
bool clampsAtOnce(Vector x, Vector limit) {
  const Processor& processor = x.emitter().processor();
  return processor.multiplyByLane && processor.pointerBits == 64 && isConstantNumber(limit);
}

/// `x`, or NaN where `other` is. On x86 a NaN of all ones is an OR, and leaves `x` to one
/// instruction.
Vector orNanOf(Vector other, Vector x) {
  if (x.lanes() == 1 || x.emitter().processor().family != Family::X86)
    return select(isNan(other), other, x);
  DType bits = byteWidth(x.type()) == 8   ? DType::I64
               : byteWidth(x.type()) == 4 ? DType::I32
                                          : DType::I16;
  return (x.bitcast(bits) | -isNan(other).convert(bits)).bitcast(x.type());
}

Vector splat(Emitter& k, DType type, int lanes, mlir::TypedAttr element) {
  if (lanes > 1)
    element = mlir::DenseElementsAttr::get(cast<mlir::ShapedType>(vectorType(k, type, lanes)),
                                           mlir::Attribute(element));
  return {k, arith::ConstantOp::create(k.builder(), element), type};
}

} // namespace

DType computeType(DType type) {
  return type == DType::F16 || type == DType::BF16 ? DType::F32 : type;
}

mlir::Type vectorType(Emitter& k, DType type, int lanes) {
  mlir::Type element = k.builder().getIntegerType(type == DType::Bool ? 1 : 8 * byteWidth(type));
  if (type == DType::F32 || type == DType::F64)
    element = type == DType::F32 ? k.builder().getF32Type() : k.builder().getF64Type();
  if (type == DType::F16)
    element = k.builder().getF16Type();
  return lanes == 1 ? element : mlir::VectorType::get(lanes, element);
}

Vector Vector::constant(Emitter& k, DType type, int lanes, double value) {
  type = k.computedAs(type);
  if (isFloat(type))
    return splat(k, type, lanes, k.builder().getFloatAttr(vectorType(k, type, 1), value));
  return integers(k, type, Dims(lanes, Tensor::fromDoubles(type, {}, {&value, 1}).getInteger(0)));
}

Vector Vector::integers(Emitter& k, DType type, ArrayRef<int64_t> values) {
  mlir::Type element = vectorType(k, type, 1);
  llvm::SmallVector<llvm::APInt> bits;
  for (int64_t value : values)
    bits.push_back(llvm::APInt(64, value).trunc(element.getIntOrFloatBitWidth()));
  if (values.size() == 1)
    return splat(k, type, 1, k.builder().getIntegerAttr(element, bits[0]));
  auto shaped = cast<mlir::ShapedType>(vectorType(k, type, values.size()));
  return {k, arith::ConstantOp::create(k.builder(), mlir::DenseElementsAttr::get(shaped, bits)),
          type};
}

Vector Vector::of(Emitter& k, DType type, Index index) {
  return Vector(k, index.value(k), k.wordDType()).convert(type);
}

Vector Vector::assemble(ArrayRef<Vector> scalars) {
  Vector result = scalars[0].broadcast(scalars.size());
  for (int64_t at = 1; at < scalars.size(); ++at)
    result.value_ = mlir::vector::InsertOp::create(result.emitter().builder(), scalars[at].value(),
                                                   result.value(), at);
  return result;
}

int Vector::lanes() const {
  auto type = dyn_cast<mlir::VectorType>(value_.getType());
  return type ? static_cast<int>(type.getNumElements()) : 1;
}

Vector Vector::likeInteger(int64_t value) const {
  return integers(*emitter_, type_, Dims(lanes(), value));
}

Vector Vector::broadcast(int lanes) const {
  if (lanes == 1)
    return *this;
  return {*emitter_,
          mlir::vector::BroadcastOp::create(emitter_->builder(),
                                            vectorType(*emitter_, type_, lanes), value_),
          type_};
}

Vector Vector::lane(int at) const {
  if (lanes() == 1)
    return *this;
  return {*emitter_, mlir::vector::ExtractOp::create(emitter_->builder(), value_, int64_t{at}),
          type_};
}

Index Vector::toIndex() const { return {*emitter_, convert(emitter_->wordDType()).value()}; }

Vector Vector::bitcast(DType type) const {
  mlir::Type to = vectorType(*emitter_, type, lanes());
  return {*emitter_,
          to == value_.getType() ? value_
                                 : arith::BitcastOp::create(emitter_->builder(), to, value_),
          type};
}

Vector operator+(Vector a, Vector b) { return emitByType<arith::AddFOp, arith::AddIOp>(a, b); }
Vector operator-(Vector a, Vector b) { return emitByType<arith::SubFOp, arith::SubIOp>(a, b); }
Vector operator*(Vector a, Vector b) { return emitByType<arith::MulFOp, arith::MulIOp>(a, b); }
Vector operator/(Vector a, Vector b) {
  return emitByType<arith::DivFOp, arith::DivSIOp, arith::DivUIOp>(a, b);
}
Vector operator%(Vector a, Vector b) {
  return isSignedInteger(a.type()) ? emit<arith::RemSIOp>(a, b) : emit<arith::RemUIOp>(a, b);
}
Vector operator-(Vector a) { return isFloat(a.type()) ? emit<arith::NegFOp>(a) : a.like(0) - a; }

Vector fma(Vector a, Vector b, Vector c) {
  return isFloat(a.type()) ? emit<mlir::LLVM::FMulAddOp>(a, b, c) : a * b + c;
}

Vector operator&(Vector a, Vector b) { return emit<arith::AndIOp>(a, b); }
Vector operator|(Vector a, Vector b) { return emit<arith::OrIOp>(a, b); }
Vector operator^(Vector a, Vector b) { return emit<arith::XOrIOp>(a, b); }
Vector operator<<(Vector a, int bits) { return a << a.like(bits); }
Vector operator>>(Vector a, int bits) { return a >> a.like(bits); }
Vector operator<<(Vector a, Vector bits) { return emit<arith::ShLIOp>(a, bits); }
Vector operator>>(Vector a, Vector bits) {
  return isSignedInteger(a.type()) ? emit<arith::ShRSIOp>(a, bits) : emit<arith::ShRUIOp>(a, bits);
}

using F = arith::CmpFPredicate;
using I = arith::CmpIPredicate;
Vector operator<(Vector a, Vector b) { return compare(a, b, F::OLT, I::slt, I::ult); }
Vector operator<=(Vector a, Vector b) { return compare(a, b, F::OLE, I::sle, I::ule); }
Vector equal(Vector a, Vector b) { return compare(a, b, F::OEQ, I::eq, I::eq); }
Vector isNan(Vector a) { return compare(a, a, F::UNO, I::ne, I::ne); }

Vector select(Vector condition, Vector a, Vector b) {
  Value chosen =
      arith::SelectOp::create(a.emitter().builder(), condition.value(), a.value(), b.value());
  return {a.emitter(), chosen, a.type()};
}

Vector select(Condition condition, Vector a, Vector b) {
  if (condition.known())
    return *condition.known() ? a : b;
  return select(Vector(a.emitter(), condition.value(a.emitter()), DType::Bool), a, b);
}

// In this form each is one instruction on x86, whose max and min return their second operand on
// NaN.
Vector atLeast(Vector x, Vector low) {
  return clampsAtOnce(x, low) ? emit<arith::MaximumFOp>(x, low) : select(x < low, low, x);
}
Vector atMost(Vector x, Vector high) {
  return clampsAtOnce(x, high) ? emit<arith::MinimumFOp>(x, high) : select(high < x, high, x);
}

Vector max(Vector a, Vector b) {
  if (isConstantNumber(a))
    std::swap(a, b);
  return !isFloat(a.type()) || isConstantNumber(b) ? atLeast(a, b) : orNanOf(b, atLeast(a, b));
}

Vector min(Vector a, Vector b) {
  if (isConstantNumber(a))
    std::swap(a, b);
  return !isFloat(a.type()) || isConstantNumber(b) ? atMost(a, b) : orNanOf(b, atMost(a, b));
}

Vector abs(Vector x) {
  return isFloat(x.type()) ? emit<math::AbsFOp>(x) : select(x < x.like(0), -x, x);
}
Vector sqrt(Vector x) { return emit<math::SqrtOp>(x); }
Vector floor(Vector x) { return emit<math::FloorOp>(x); }
Vector ceil(Vector x) { return emit<math::CeilOp>(x); }
Vector roundEven(Vector x) { return emit<math::RoundEvenOp>(x); }
Vector copySign(Vector size, Vector sign) { return emit<math::CopySignOp>(size, sign); }

Vector pickLanes(Vector a, Vector b, ArrayRef<int64_t> picks) {
  if (picks.size() == 1)
    return picks[0] < a.lanes() ? a.lane(picks[0]) : b.lane(picks[0] - a.lanes());
  return {a.emitter(),
          mlir::vector::ShuffleOp::create(a.emitter().builder(), a.value(), b.value(), picks),
          a.type()};
}

Vectors transpose(Vectors rows) {
  // Each round swaps the off-diagonal blocks of one size, which most CPUs do in one instruction.
  int64_t lanes = rows.size();
  for (int64_t block = lanes / 2; block > 0; block /= 2) {
    Dims upper, lower;
    for (int64_t at = 0; at < lanes; ++at) {
      upper.push_back(at & block ? lanes + at - block : at);
      lower.push_back(at & block ? lanes + at : at + block);
    }
    for (int64_t row = 0; row < lanes; ++row) {
      if (row & block)
        continue;
      Vector a = rows[row], b = rows[row + block];
      rows[row] = pickLanes(a, b, upper);
      rows[row + block] = pickLanes(a, b, lower);
    }
  }
  return rows;
}

Vector firstLanes(Emitter& k, int lanes, Index count) {
  Vector numbers = Vector::integers(k, DType::I32, llvm::to_vector(llvm::seq<int64_t>(lanes)));
  return numbers < Vector::of(k, DType::I32, count).broadcast(lanes);
}

} // namespace wherry
