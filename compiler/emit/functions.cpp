#include "compiler/emit/functions.h"

#include "compiler/emit/approximate.h"
#include "compiler/emit/emitter.h"
#include "compiler/emit/gather.h"
#include "compiler/emit/integers.h"
#include "compiler/graph/axes.h"

#include <cmath>

namespace wherry {
namespace {

using graph::Fn;

/// Division by 0 gives 0 and the one quotient that overflows wraps, where a CPU might trap.
Vector divideIntegers(Fn fn, Vector a, Vector b) {
  Vector zero = a.like(0), byZero = equal(b, zero), byMinusOne = equal(b, b.likeInteger(-1));
  bool isSigned = isSignedInteger(a.type());
  Vector divisor = select(isSigned ? byZero | byMinusOne : byZero, a.like(1), b);
  if (fn == Fn::Rem)
    return a % divisor;
  return select(byZero, zero, isSigned ? select(byMinusOne, -a, a / divisor) : a / divisor);
}

Vector integerPower(Vector base, Vector exponent) {
  Vector one = base.like(1);
  auto square = [&](Index, Vectors state) -> Vectors {
    return {select(equal(state[2] & one, one), state[0] * state[1], state[0]), state[1] * state[1],
            state[2] >> 1};
  };
  Vector power =
      base.emitter().loop(0, 8 * byteWidth(base.type()), 1, {one, base, exponent}, square)[0];
  return select(exponent < base.like(0), select(equal(abs(base), one), power, base.like(0)), power);
}

/// Long division of the significands, as integers. Every step is exact, and the number of steps
/// does not depend on how a device treats NaN or subnormals.
Vector longRemainder(Vector a, Vector b) {
  bool single = a.type() == DType::F32;
  int fraction = single ? 23 : 52, spareBits = single ? 8 : 11;
  auto bitsOf = [&](Vector x) { return x.bitcast(single ? DType::U32 : DType::U64) << 1 >> 1; };
  Vectors lanes;
  for (int at = 0; at < a.lanes(); ++at) {
    Vector like = a.lane(at), x = bitsOf(like), y = bitsOf(b.lane(at));
    Vector zero = x.like(0), one = x.like(1), infinity = bitsOf(like.like(INFINITY));
    auto exponent = [&](Vector bits) { return max(bits >> fraction, one); };
    auto significand = [&](Vector bits) { return bits - ((exponent(bits) - one) << fraction); };
    Vector divisor = max(significand(y), one);
    Vector rest = a.emitter().repeat(
        {significand(x) % divisor, select(y < x, exponent(x) - exponent(y), zero)},
        [&](const Vectors& s) { return (zero < s[1]).toCondition(); },
        [&](Vectors s) {
          Vector step = min(s[1], x.like(spareBits));
          return Vectors{(s[0] << step) % divisor, s[1] - step};
        })[0];
    Vector scaled = rest.convert(a.type()) * std::ldexp(1.0, -fraction) *
                    (exponent(y) << fraction).bitcast(a.type());
    Vector defined = (x < infinity) & (zero < y) & (y <= infinity);
    lanes.push_back(select(defined, select(x < y, like, scaled), like.like(NAN)));
  }
  return copySign(Vector::assemble(lanes), a);
}

/// In float64, a quotient of two float32 below 2^28 is never rounded up to a whole number, and its
/// whole part's product with the divisor is exact.
Vector floatRemainder(Vector a, Vector b) {
  Emitter& k = a.emitter();
  if (a.type() != DType::F32 || k.processor().vectorBytes == 0 || k.processor().small)
    return longRemainder(a, b);
  Vector x = abs(a).convert(DType::F64), y = abs(b).convert(DType::F64), quotient = floor(x / y);
  Vector quick = copySign((x - quotient * y).convert(DType::F32), a);
  // A NaN is no less than anything, and a subnormal may have been flushed.
  auto isNormal = [](Vector z) { return z.like(0x1p-100) < abs(z); };
  Vector served = (quotient < x.like(0x1p28)) & isNormal(b) & (abs(b) < b.like(INFINITY)) &
                  (isNormal(a) | equal(a.bitcast(DType::U32) << 1, a.like(0).bitcast(DType::U32)));
  auto slowly = [&] { return Vectors{longRemainder(a, b)}; };
  return k.choose(anyLane(served ^ served.like(1)), slowly, {quick})[0];
}

Vector shift(Fn fn, Vector a, Vector bits) {
  Vector most = a.like(8 * byteWidth(a.type()) - 1), fits = (a.like(0) <= bits) & (bits <= most);
  bits = select(fits, bits, most);
  if (fn == Fn::ShiftRight && isSignedInteger(a.type()))
    return a >> bits;
  return select(fits, fn == Fn::ShiftLeft ? a << bits : a >> bits, a.like(0));
}

} // namespace

bool shiftsWithinWidth(graph::MapOp map) {
  bool shifts = map.getFn() == Fn::ShiftLeft || map.getFn() == Fn::ShiftRight;
  const Tensor* amounts = shifts ? graph::constantOf(map.getOperand(1)) : nullptr;
  return amounts && llvm::all_of(amounts->toIntegers(), [&](int64_t bits) {
           return bits >= 0 && bits < 8 * byteWidth(amounts->type());
         });
}

Vector apply(graph::MapOp map, ArrayRef<Vector> operands) {
  DType from = graph::dtypeOf(map.getOperand(0)), to = graph::dtypeOf(map);
  if (map.getFn() == Fn::Cast)
    return operands[0].convert(to);
  if (map.getFn() == Fn::Lookup)
    return lookup(operands[0], *map.getTable()).bitcast(to);
  if (shiftsWithinWidth(map))
    return map.getFn() == Fn::ShiftLeft ? operands[0] << operands[1] : operands[0] >> operands[1];
  if (map.getFn() != Fn::Bitcast)
    return apply(map.getFn(), operands);
  Vector bits = from == computeType(from) ? operands[0] : narrowFloat(operands[0], from);
  return to == computeType(to) ? bits.bitcast(to) : widenFloat(bits.bitcast(DType::U16), to);
}

Vector apply(Fn fn, ArrayRef<Vector> operands) {
  Vector a = operands.front(), b = operands.back();
  if (a.type() == DType::F16 && costOf(fn) > costOf(Fn::Sqrt)) {
    auto widen = [](const Vector& x) { return x.convert(DType::F32); };
    return apply(fn, llvm::map_to_vector(operands, widen)).convert(DType::F16);
  }
  bool floats = isFloat(a.type());
  switch (fn) {
  case Fn::Add: return a + b;
  case Fn::Sub: return a - b;
  case Fn::Mul: return a * b;
  case Fn::Div: return floats ? a / b : divideIntegers(fn, a, b);
  case Fn::Rem: return floats ? floatRemainder(a, b) : divideIntegers(fn, a, b);
  case Fn::Pow: return floats ? pow(a, b) : integerPower(a, b);
  case Fn::Max: return max(a, b);
  case Fn::Min: return min(a, b);
  case Fn::Neg: return -a;
  case Fn::Abs: return abs(a);
  case Fn::Sqrt: return sqrt(a);
  case Fn::Exp: return exp(a);
  case Fn::Log: return log(a);
  case Fn::Tanh: return tanh(a);
  case Fn::Erf: return erf(a);
  case Fn::Sigmoid: return sigmoid(a);
  case Fn::Sin: return sin(a);
  case Fn::Cos: return cos(a);
  case Fn::Atan: return atan(a);
  case Fn::Floor: return floor(a);
  case Fn::Ceil: return ceil(a);
  case Fn::Round: return roundEven(a);
  case Fn::Equal: return equal(a, b);
  case Fn::Less: return a < b;
  case Fn::LessEqual: return a <= b;
  case Fn::And: return a & b;
  case Fn::Or: return a | b;
  case Fn::Xor: return a ^ b;
  case Fn::Not: return a ^ a.likeInteger(-1);
  case Fn::Select: return select(a, operands[1], b);
  case Fn::ShiftLeft:
  case Fn::ShiftRight: return shift(fn, a, b);
  case Fn::MulHigh:
  case Fn::Rescale:
  case Fn::RescaleTwice: return rescale(fn, a, operands[1], b);
  case Fn::Cast:
  case Fn::Bitcast:
  case Fn::Lookup:
  case Fn::Quantize:
  case Fn::Dequantize: break;
  }
  llvm_unreachable("the function needs more than its operands");
}

Vector foldLanes(Fn fn, Vector x) {
  for (int half = x.lanes() / 2; half > 0; half /= 2) {
    Vector low = pickLanes(x, x, axesBetween(0, half));
    x = apply(fn, {low, pickLanes(x, x, axesBetween(half, 2 * half))});
  }
  return x;
}

Vector identity(Emitter& k, Fn fn, DType type, int lanes) {
  return constantVector(k, graph::identityOf(fn, type), lanes);
}

Vector constantVector(Emitter& k, const Tensor& tensor, int lanes) {
  if (isFloat(tensor.type()))
    return Vector::constant(k, tensor.type(), lanes, tensor.getDouble(0));
  return Vector::integers(k, tensor.type(), Dims(lanes, tensor.getInteger(0)));
}

int costOf(Fn fn) {
  switch (fn) {
  case Fn::Pow: return 120;
  case Fn::Sin:
  case Fn::Cos:
  case Fn::Atan:
  case Fn::Rem: return 60;
  case Fn::Exp:
  case Fn::Log:
  case Fn::Tanh:
  case Fn::Erf:
  case Fn::Sigmoid: return 16;
  case Fn::Rescale:
  case Fn::RescaleTwice:
  case Fn::Lookup:
  case Fn::Div:
  case Fn::Sqrt: return 8;
  case Fn::MulHigh: return 4;
  default: return 1;
  }
}

} // namespace wherry
