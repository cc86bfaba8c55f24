// A quotient or a root starts from the device's estimate. What that leaves over is small, so 32-bit
// integers hold it exactly however they wrap, and it says which way to correct the last bits.
#include "compiler/gpu/arithmetic.h"

namespace wherry::gpu {

using namespace graph;

namespace {

constexpr int kFraction = 23, kBias = 127;

/// A float as `significand` * 2^(`exponent` - kBias - kFraction), if it is normal.
struct Fields {
  explicit Fields(Vector x)
      : bits(x.bitcast(DType::I32)), exponent((bits >> kFraction) & bits.like(0xff)),
        significand((bits & bits.like(0x7fffff)) | bits.like(0x800000)) {}

  Vector bits, exponent, significand;
};

Vector isNormal(Vector exponent) {
  Vector aboveLeast = (exponent - 1).bitcast(DType::U32);
  return aboveLeast < aboveLeast.like(0xfe);
}

/// The significand's leading bit adds one to the exponent, and a carry out of it another.
Vector bitsOf(Vector exponent, Vector significand) {
  return ((exponent - 1) << kFraction) + significand;
}

Vector real(Vector integer) { return integer.convert(DType::F32); }

/// Rounds down a float that is known to fit.
Vector whole(Vector x) {
  Emitter& k = x.emitter();
  mlir::Type type = vectorType(k, DType::I32, x.lanes());
  return {k, mlir::arith::FPToSIOp::create(k.builder(), type, floor(x).value()), DType::I32};
}

} // namespace

Vector exactQuotient(Vector a, Vector b) {
  Fields top(a), bottom(b);
  Vector divisor = bottom.significand;
  Vector doubled = (top.significand < divisor).convert(DType::I32);
  Vector dividend = top.significand << doubled, inverse = a.like(1) / real(divisor);
  auto rest = [&](Vector quotient) { return (dividend << kFraction) - quotient * divisor; };
  Vector quotient = whole(real(dividend) * inverse * (1 << kFraction));
  quotient = quotient + whole(real(rest(quotient)) * inverse);
  quotient = quotient + (divisor < rest(quotient) << 1).convert(DType::I32);
  Vector exponent = top.exponent - bottom.exponent - doubled + kBias;
  Vector sign = (top.bits ^ bottom.bits) & top.bits.like(INT32_MIN);
  return select(isNormal(top.exponent) & isNormal(bottom.exponent) & isNormal(exponent),
                (bitsOf(exponent, quotient) | sign).bitcast(DType::F32), a / b);
}

Vector exactRoot(Vector x) {
  Fields square(x);
  Vector exponent = square.exponent + kBias;
  Vector radicand = square.significand << (exponent & exponent.like(1));
  auto rest = [&](Vector root) { return (radicand << kFraction) - root * root; };
  Vector root = whole(sqrt(real(radicand) * (1 << kFraction)));
  root = root + whole(real(rest(root)) / real(root << 1));
  root = root + (root < rest(root)).convert(DType::I32);
  return select(isNormal(square.bits >> kFraction), bitsOf(exponent >> 1, root).bitcast(DType::F32),
                sqrt(x));
}

Vector rescaleInWords(Kernel& k, MapOp map, Vector x, Vector multiplier, Vector shift) {
  Vector high(k, k.intrinsic(Op::MulHigh, x.value().getType(), {x.value(), multiplier.value()}),
              DType::I32);
  if (map.getFn() == Fn::MulHigh && scalarOf(map.getOperand(2)) == 32)
    return high;
  auto unsign = [](Vector word) { return word.bitcast(DType::U32); };
  Vector low = unsign(x) * unsign(multiplier), zero = x.like(0), one = x.like(1);
  auto add = [&](Vector toHigh, Vector toLow) {
    low = low + unsign(toLow);
    high = high + toHigh + select(low < unsign(toLow), one, zero);
  };
  Vector isLong = x.like(31) < shift;
  if (map.getFn() == Fn::RescaleTwice) {
    // The first rounding adds a half at bit 30, and a tie of the second goes down below zero.
    Vector nudge = select(isLong, select(high < zero, x.like(-(1 << 30)), x.like(1 << 30)), zero);
    add(nudge >> 31, nudge);
  }
  if (map.getFn() != Fn::MulHigh) {
    Vector half = one << ((shift - one) & x.like(31)), inHigh = x.like(32) < shift;
    add(select(inHigh, half, zero), select(inHigh, zero, half));
  }
  Vector bits = shift & x.like(31);
  return select(isLong, high >> bits,
                (low >> unsign(bits)).bitcast(DType::I32) | (high << 1 << (x.like(31) - bits)));
}

} // namespace wherry::gpu
