// IEEE 754 in integers. Each operation takes its operands apart, works out the result with a few
// bits to spare, of which the last says whether any was lost, and rounds that once.
//
// Models use float64 for positions and counts, as Resize and Range do, and a few operations serve
// those. One takes hundreds of instructions, so a layer that needs many is better off on the CPU.
#include "compiler/gpu/emulate.h"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/Interfaces/LoopLikeInterface.h>

namespace wherry::gpu {
namespace {

namespace arith = mlir::arith;
namespace math = mlir::math;

/// Sums, products and quotients in one kernel.
constexpr int64_t kMostOperations = 24;

struct Format {
  int fraction, bias;
  int64_t sign;

  int64_t infinity() const { return int64_t{2 * bias + 1} << fraction; }
  int64_t nan() const { return infinity() | int64_t{1} << (fraction - 1); }
};
constexpr Format kSingle{23, 127, int64_t{1} << 31}, kDouble{52, 1023, INT64_MIN};

Vector wide(Vector x) { return x.convert(DType::U64); }
Vector isZero(Vector x) { return equal(x, x.like(0)); }
Vector isSet(Vector x) { return x.convert(DType::Bool); }

/// Of a U64, as an I32; for 0, 63.
Vector leadingZeros(Vector x) {
  Vector high = (x >> 32).convert(DType::U32);
  Vector word = select(isZero(high), x.convert(DType::U32), high) | high.like(1);
  // With the bit after the leading one clear, no rounding reaches the next power of two.
  Vector power = (word ^ (word & (word >> 1))).convert(DType::F32).bitcast(DType::I32) >> 23;
  return select(isZero(high), power.like(127 + 63), power.like(127 + 31)) - power;
}

/// A right shift of any length, which sets the last bit if it loses any.
Vector shiftSticky(Vector x, Vector count) {
  Vector bits = wide(atMost(count, count.like(63))), kept = x >> bits;
  return kept | wide(isSet((kept << bits) ^ x));
}

/// Drops two bits, the last of them sticky.
Vector toNearest(Vector x) { return (x + 1 + ((x >> 2) & x.like(1))) >> 2; }

/// The bits of the float that is nearest to `significand` * 2^`exponent`.
Vector nearest(Vector significand, Vector exponent, Format to) {
  Vector zeros = leadingZeros(significand), field = exponent - zeros + (63 + to.bias);
  Vector normal = atLeast(field, field.like(1));
  Vector kept =
      toNearest(shiftSticky(significand << wide(zeros), normal - field + (61 - to.fraction)));
  // The leading bit adds one to the exponent's field, and a carry out of it another.
  Vector bits = (wide(atMost(normal, field.like(2 * to.bias + 1)) - 1) << to.fraction) + kept;
  return select(isZero(significand), significand, atMost(bits, bits.likeInteger(to.infinity())));
}

Vector withSign(Vector size, Vector negative, Format format = kDouble) {
  return select(negative, size | size.likeInteger(format.sign), size);
}

/// If it is finite, its magnitude is `significand` * 2^`exponent`.
struct Float {
  Float(Vector all, Format format)
      : bits(all), size(all & all.likeInteger(~format.sign)), negative(isSet(all ^ size)),
        isInfinite(equal(size, all.likeInteger(format.infinity()))),
        isNan(all.likeInteger(format.infinity()) < size) {
    Vector field = (size >> format.fraction).convert(DType::I32);
    Vector normal = atLeast(field, field.like(1));
    significand = size - (wide(normal - 1) << format.fraction);
    exponent = normal - (format.bias + format.fraction);
  }

  /// Moves the leading bit to bit 52, where that of a normal float64 is.
  Float normalized() const {
    Float moved = *this;
    Vector count = leadingZeros(significand) - 11;
    moved.significand = significand << wide(count);
    moved.exponent = exponent - count;
    return moved;
  }

  Vector bits, size, negative, isInfinite, isNan, significand, exponent;
};

Vector finish(Vector size, Vector negative, Vector isInfinite, Vector isNan, Format to = kDouble) {
  size = select(isInfinite, size.likeInteger(to.infinity()), size);
  return select(isNan, size.likeInteger(to.nan()), withSign(size, negative, to));
}

Vector add(const Float& a, const Float& b) {
  Vector swapped = a.size < b.size, subtracts = a.negative ^ b.negative;
  Float large(select(swapped, b.bits, a.bits), kDouble),
      small(select(swapped, a.bits, b.bits), kDouble);
  Vector first = large.significand << 9;
  Vector second = shiftSticky(small.significand << 9, large.exponent - small.exponent);
  Vector sum = select(subtracts, first - second, first + second);
  return finish(nearest(sum, large.exponent - 9, kDouble),
                select(isZero(sum), a.negative & b.negative, large.negative), large.isInfinite,
                large.isNan | (small.isInfinite & subtracts));
}

Vector multiply(const Float& a, const Float& b) {
  Vector mask = a.bits.likeInteger(UINT32_MAX);
  Vector aLow = a.significand & mask, aHigh = a.significand >> 32;
  Vector bLow = b.significand & mask, bHigh = b.significand >> 32;
  Vector low = aLow * bLow, middle = aLow * bHigh + aHigh * bLow + (low >> 32);
  // Of the product's 106 bits, the top 62 are kept.
  Vector product = ((aHigh * bHigh) << 20) + (middle >> 12);
  product = product | wide(isSet((low << 32) | (middle << 52)));
  return finish(nearest(product, a.exponent + b.exponent + 44, kDouble), a.negative ^ b.negative,
                a.isInfinite | b.isInfinite,
                a.isNan | b.isNan | (a.isInfinite & isZero(b.size)) |
                    (b.isInfinite & isZero(a.size)));
}

constexpr int64_t kQuotientBits = 56;

Vector divide(Kernel& k, const Float& a, const Float& b) {
  Vector zero = a.bits.like(0);
  Vectors end = k.loop(0, kQuotientBits, 1, {zero, a.significand}, [&](Index, const Vectors& old) {
    Vector fits = b.significand <= old[1];
    return Vectors{(old[0] << 1) | wide(fits), select(fits, old[1] - b.significand, old[1]) << 1};
  });
  Vector size =
      nearest(end[0] | wide(isSet(end[1])), a.exponent - b.exponent - (kQuotientBits - 1), kDouble);
  return finish(select(b.isInfinite, zero, size), a.negative ^ b.negative,
                a.isInfinite | isZero(b.size),
                a.isNan | b.isNan | (a.isInfinite & b.isInfinite) | isZero(a.size | b.size));
}

Vector compare(arith::CmpFPredicate predicate, const Float& a, const Float& b) {
  auto rank = [](const Float& x) {
    return select(x.negative, -x.size, x.size).bitcast(DType::I64);
  };
  Vector unordered = a.isNan | b.isNan, ordered = unordered ^ unordered.like(1);
  switch (predicate) {
  case arith::CmpFPredicate::UNO: return unordered;
  case arith::CmpFPredicate::OEQ: return ordered & equal(rank(a), rank(b));
  case arith::CmpFPredicate::OLT: return ordered & (rank(a) < rank(b));
  case arith::CmpFPredicate::OLE: return ordered & (rank(a) <= rank(b));
  default: throw Unsupported{"has an unknown comparison"};
  }
}

/// `whole` takes the magnitude with two bits after the point, the last of them sticky.
Vector rounded(const Float& x, function_ref<Vector(Vector)> whole) {
  Vector zero = x.exponent.like(0);
  Vector size = whole(shiftSticky(x.significand << 2, atLeast(-x.exponent, zero)));
  return select(x.exponent < zero, withSign(nearest(size, zero, kDouble), x.negative), x.bits);
}

/// Toward zero. The result is known to fit.
Vector toInteger(const Float& x) {
  Vector count = wide(atMost(abs(x.exponent), x.exponent.like(63)));
  Vector size =
      select(x.exponent < x.exponent.like(0), x.significand >> count, x.significand << count);
  return select(x.negative, -size, size);
}

class Rewriter {
public:
  explicit Rewriter(Kernel& k) : k(k) {}

  /// Nothing for an operation that only moves bits.
  Vector operator()(Operation* op) {
    auto operand = [&](int at) { return read(op->getOperand(at)); };
    auto factor = [&](int at) { return operand(at).normalized(); };
    auto awayIf = [](Vector condition) {
      return [=](Vector x) { return select(condition, x + 3, x) >> 2; };
    };
    return llvm::TypeSwitch<Operation*, Vector>(op)
        .Case([&](arith::ConstantOp constant) {
          llvm::APInt bits = cast<mlir::FloatAttr>(constant.getValue()).getValue().bitcastToAPInt();
          return Vector::integers(k, DType::U64, bits.getSExtValue());
        })
        .Case([&](arith::BitcastOp) { return Vector(k, op->getOperand(0), DType::U64); })
        .Case([&](arith::AddFOp) { return add(operand(0), operand(1)); })
        .Case([&](arith::SubFOp) { return add(operand(0), {flipped(operand(1)), kDouble}); })
        .Case([&](arith::MulFOp) { return multiply(factor(0), factor(1)); })
        .Case([&](mlir::LLVM::FMulAddOp) {
          return add({multiply(factor(0), factor(1)), kDouble}, operand(2));
        })
        .Case([&](arith::DivFOp) {
          Size times = op->getParentOfType<mlir::LoopLikeOpInterface>() ? rounds_ + 1 : 1;
          k.spend(times * kQuotientBits, times * kQuotientBits * 16);
          return divide(k, factor(0), factor(1));
        })
        .Case([&](arith::NegFOp) { return flipped(operand(0)); })
        .Case([&](math::AbsFOp) { return operand(0).size; })
        .Case([&](math::CopySignOp) { return withSign(operand(0).size, operand(1).negative); })
        .Case([&](arith::CmpFOp test) {
          return compare(test.getPredicate(), operand(0), operand(1));
        })
        .Case([&](math::FloorOp) { return rounded(operand(0), awayIf(operand(0).negative)); })
        .Case([&](math::CeilOp) {
          return rounded(operand(0), awayIf(isZero(operand(0).bits >> 63)));
        })
        .Case([&](math::RoundEvenOp) { return rounded(operand(0), toNearest); })
        .Case<arith::ExtFOp, arith::TruncFOp>([&](auto) {
          Float x = operand(0);
          Format to = formatOf(op->getResult(0));
          return written(op, finish(nearest(x.significand, x.exponent, to), x.negative,
                                    x.isInfinite, x.isNan, to));
        })
        .Case<arith::SIToFPOp, arith::UIToFPOp>([&](auto) { return fromInteger(op); })
        .Case<arith::FPToSIOp, arith::FPToUIOp>([&](auto) {
          return toInteger(operand(0)).convert(integerOf(k, op->getResult(0), false).type());
        })
        .Default([](Operation* other) {
          if (isa<arith::ArithDialect, math::MathDialect>(other->getDialect()) &&
              !isa<arith::SelectOp>(other))
            throw Unsupported{kNeedsFloat64};
          return Vector();
        });
  }

private:
  /// A float64 has the type of its bits by now.
  static Format formatOf(Value x) {
    if (!x.getType().isF32() && !x.getType().isInteger(64))
      throw Unsupported{kNeedsFloat64};
    return x.getType().isF32() ? kSingle : kDouble;
  }

  static Vector flipped(const Float& x) { return x.bits ^ x.bits.likeInteger(kDouble.sign); }

  Float read(Value x) {
    Format format = formatOf(x);
    return {x.getType().isF32() ? wide(Vector(k, x, DType::F32).bitcast(DType::U32))
                                : Vector(k, x, DType::U64),
            format};
  }

  static Vector written(Operation* op, Vector bits) {
    return op->getResult(0).getType().isF32() ? bits.convert(DType::U32).bitcast(DType::F32) : bits;
  }

  Vector fromInteger(Operation* op) {
    bool isSigned = isa<arith::SIToFPOp>(op);
    Vector x =
        integerOf(k, op->getOperand(0), isSigned).convert(isSigned ? DType::I64 : DType::U64);
    Format to = formatOf(op->getResult(0));
    Vector size = nearest(wide(abs(x)), Vector::constant(k, DType::I32, 1, 0), to);
    return written(op, withSign(size, x < x.like(0), to));
  }

  Kernel& k;
  /// Of the schedule's own loops.
  const Size rounds_ = k.rounds();
};

} // namespace

void emulateFloat64(Kernel& k) {
  mlir::Type real = k.builder().getF64Type(), bits = k.builder().getI64Type();
  std::vector<Operation*> operations = operationsOn(k, real);
  int64_t count =
      llvm::count_if(operations, llvm::IsaPred<arith::AddFOp, arith::SubFOp, arith::MulFOp,
                                               arith::DivFOp, mlir::LLVM::FMulAddOp>);
  if (count > kMostOperations)
    throw Unsupported{kNeedsFloat64};
  if (!k.gpu().int64)
    for (Operation* op : operationsOn(k, bits))
      if (isa<arith::SIToFPOp, arith::UIToFPOp, arith::FPToSIOp, arith::FPToUIOp>(op) &&
          !llvm::is_contained(operations, op))
        operations.push_back(op);
  changeType(k, real, bits);
  Size rounds = k.rounds();
  rewriteEach(k, operations, Rewriter(k));
  k.spend(0, (rounds + 1) * count * 256);
}

} // namespace wherry::gpu
