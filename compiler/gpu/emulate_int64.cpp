// An int64 is a vector of two words, the low one first, as it lies in memory. So whatever only
// moves one (a select, a loop, shared memory) needs nothing but the new type.
#include "compiler/gpu/emulate.h"

#include <llvm/ADT/TypeSwitch.h>

namespace wherry::gpu {
namespace {

namespace arith = mlir::arith;

struct Pair {
  static Pair of(Kernel& k, Value value) {
    Vector both(k, value, DType::U32);
    return {both.lane(0), both.lane(1)};
  }
  Vector joined() const { return Vector::assemble({low, high}); }
  /// A word that is full of its sign.
  Vector sign() const { return (high.bitcast(DType::I32) >> 31).bitcast(DType::U32); }

  Vector low, high;
};

Vector oneIf(Vector condition) { return condition.convert(DType::U32); }
Vector negated(Vector condition) { return condition ^ condition.like(1); }

Pair select(Vector condition, Pair a, Pair b) {
  return {select(condition, a.low, b.low), select(condition, a.high, b.high)};
}

Pair operator+(Pair a, Pair b) {
  Vector low = a.low + b.low;
  return {low, a.high + b.high + oneIf(low < a.low)};
}

Pair operator-(Pair a, Pair b) { return {a.low - b.low, a.high - b.high - oneIf(a.low < b.low)}; }

Vector isLess(Pair a, Pair b, bool isSigned) {
  DType top = isSigned ? DType::I32 : DType::U32;
  return (a.high.bitcast(top) < b.high.bitcast(top)) | (equal(a.high, b.high) & (a.low < b.low));
}

Pair multiply(Kernel& k, Pair a, Pair b) {
  // The instruction takes the low words as signed, for which the high ones make up.
  Vector carried(k, k.intrinsic(Op::MulHigh, k.wordType(), {a.low.value(), b.low.value()}),
                 DType::U32);
  return {a.low * b.low,
          carried + a.low * (b.high + (b.low >> 31)) + b.low * (a.high + (a.low >> 31))};
}

Pair shiftLeft(Pair x, Vector count) {
  Vector most = count.like(31), bits = count & most, low = x.low << bits;
  return select(most < count, {low.like(0), low},
                {low, (x.high << bits) | (x.low >> 1 >> (most - bits))});
}

Pair shiftRight(Pair x, Vector count, bool isSigned) {
  Vector most = count.like(31), bits = count & most;
  Vector high = (x.high.bitcast(isSigned ? DType::I32 : DType::U32) >> bits).bitcast(DType::U32);
  return select(most < count, {high, isSigned ? x.sign() : high.like(0)},
                {(x.low >> bits) | (x.high << 1 << (most - bits)), high});
}

/// -x where `sign` is all ones, and x where it is 0.
Pair withSign(Pair x, Vector sign) { return Pair{x.low ^ sign, x.high ^ sign} - Pair{sign, sign}; }

/// The quotient and the remainder. Each step takes off a float's estimate of what is left of the
/// quotient, made too small by more than any device's error, and so gains 17 bits.
std::pair<Pair, Pair> divideUnsigned(Kernel& k, Pair rest, Pair divisor) {
  auto real = [](Pair x) {
    return fma(x.high.convert(DType::F32), 0x1p32, x.low.convert(DType::F32));
  };
  auto word = [&](Vector whole) {
    return Vector(k, arith::FPToUIOp::create(k.builder(), k.wordType(), whole.value()), DType::U32);
  };
  Vector zero = rest.low.like(0), size = real(divisor), inverse = size.like(1 - 0x1p-18) / size;
  Pair quotient{zero, zero};
  for (int step = 0; step < 4; ++step) {
    Vector estimate = floor(real(rest) * inverse), high = floor(estimate * 0x1p-32);
    Pair part{word(estimate - high * 0x1p32), word(high)};
    quotient = quotient + part;
    rest = rest - multiply(k, part, divisor);
  }
  Vector done = isLess(rest, divisor, /*isSigned=*/false);
  return {quotient + Pair{oneIf(negated(done)), zero}, select(done, rest, rest - divisor)};
}

std::pair<Pair, Pair> divideSigned(Kernel& k, Pair a, Pair b) {
  auto [quotient, rest] = divideUnsigned(k, withSign(a, a.sign()), withSign(b, b.sign()));
  return {withSign(quotient, a.sign() ^ b.sign()), withSign(rest, a.sign())};
}

Vector compare(arith::CmpIPredicate predicate, Pair a, Pair b) {
  using P = arith::CmpIPredicate;
  Vector same = equal(a.low, b.low) & equal(a.high, b.high);
  switch (predicate) {
  case P::eq: return same;
  case P::ne: return negated(same);
  case P::slt:
  case P::ult: return isLess(a, b, predicate == P::slt);
  case P::sle:
  case P::ule: return negated(isLess(b, a, predicate == P::sle));
  default: throw Unsupported{"has an unknown comparison"};
  }
}

Pair combine(Kernel& k, Operation* op, Pair a, Pair b) {
  return llvm::TypeSwitch<Operation*, Pair>(op)
      .Case([&](arith::AddIOp) { return a + b; })
      .Case([&](arith::SubIOp) { return a - b; })
      .Case([&](arith::MulIOp) { return multiply(k, a, b); })
      .Case([&](arith::DivSIOp) { return divideSigned(k, a, b).first; })
      .Case([&](arith::RemSIOp) { return divideSigned(k, a, b).second; })
      .Case([&](arith::DivUIOp) { return divideUnsigned(k, a, b).first; })
      .Case([&](arith::RemUIOp) { return divideUnsigned(k, a, b).second; })
      .Case([&](arith::AndIOp) { return Pair{a.low & b.low, a.high & b.high}; })
      .Case([&](arith::OrIOp) { return Pair{a.low | b.low, a.high | b.high}; })
      .Case([&](arith::XOrIOp) { return Pair{a.low ^ b.low, a.high ^ b.high}; })
      .Case([&](arith::ShLIOp) { return shiftLeft(a, b.low); })
      .Case([&](arith::ShRSIOp) { return shiftRight(a, b.low, /*isSigned=*/true); })
      .Case([&](arith::ShRUIOp) { return shiftRight(a, b.low, /*isSigned=*/false); })
      .Default([](Operation*) -> Pair { throw Unsupported{"needs int64"}; });
}

/// A load or a store counts in words from now on.
void moveWords(Kernel& k, mlir::func::CallOp call) {
  if (call->getAttrOfType<mlir::IntegerAttr>("width").getInt() != 8)
    return;
  call->setAttr("width", k.builder().getI64IntegerAttr(4));
  call->setOperand(0, (Index(k, call.getOperand(0)) * 2).value(k));
}

Vector rewrite(Kernel& k, Operation* op) {
  auto operand = [&](int at) { return Pair::of(k, op->getOperand(at)); };
  if (auto call = dyn_cast<mlir::func::CallOp>(op))
    moveWords(k, call);
  if (!isa<arith::ArithDialect>(op->getDialect()) || isa<arith::SelectOp>(op))
    return {};
  if (auto constant = dyn_cast<arith::ConstantOp>(op)) {
    int64_t value = cast<mlir::IntegerAttr>(constant.getValue()).getInt();
    return Vector::integers(k, DType::U32, {value, value >> 32});
  }
  if (isa<arith::ExtSIOp, arith::ExtUIOp>(op)) {
    bool isSigned = isa<arith::ExtSIOp>(op);
    Vector low = integerOf(k, op->getOperand(0), isSigned).convert(DType::U32);
    return Pair{low, isSigned ? Pair{low, low}.sign() : low.like(0)}.joined();
  }
  if (isa<arith::TruncIOp>(op))
    return operand(0).low.convert(integerOf(k, op->getResult(0), /*isSigned=*/false).type());
  if (auto comparison = dyn_cast<arith::CmpIOp>(op))
    return compare(comparison.getPredicate(), operand(0), operand(1));
  if (op->getNumOperands() != 2)
    throw Unsupported{"needs int64"};
  return combine(k, op, operand(0), operand(1)).joined();
}

Operation* functionOf(Kernel& k) { return k.call().getParentBlock()->getParentOp(); }

} // namespace

std::vector<Operation*> operationsOn(Kernel& k, mlir::Type scalar) {
  std::vector<Operation*> found;
  auto matches = [&](mlir::Type type) {
    if (type != scalar && mlir::getElementTypeOrSelf(type) == scalar)
      throw Unsupported{"needs vectors of 64-bit numbers"};
    return type == scalar;
  };
  functionOf(k)->walk([&](Operation* op) {
    if (llvm::count_if(op->getOperandTypes(), matches) +
        llvm::count_if(op->getResultTypes(), matches))
      found.push_back(op);
  });
  return found;
}

void changeType(Kernel& k, mlir::Type from, mlir::Type to) {
  auto change = [&](mlir::ValueRange values) {
    for (Value value : values)
      if (value.getType() == from)
        value.setType(to);
  };
  functionOf(k)->walk([&](mlir::Block* block) {
    change(block->getArguments());
    for (Operation& op : *block)
      change(op.getResults());
  });
}

void rewriteEach(Kernel& k, ArrayRef<Operation*> operations,
                 function_ref<Vector(Operation*)> rewrite) {
  mlir::OpBuilder::InsertionGuard guard(k.builder());
  for (Operation* op : operations) {
    k.builder().setInsertionPoint(op);
    if (Vector made = rewrite(op)) {
      op->getResult(0).replaceAllUsesWith(made.value());
      op->erase();
    }
  }
}

Vector integerOf(Kernel& k, Value value, bool isSigned) {
  switch (value.getType().getIntOrFloatBitWidth()) {
  case 1: return {k, value, DType::Bool};
  case 8: return {k, value, isSigned ? DType::I8 : DType::U8};
  case 16: return {k, value, isSigned ? DType::I16 : DType::U16};
  case 32: return {k, value, isSigned ? DType::I32 : DType::U32};
  default: return {k, value, isSigned ? DType::I64 : DType::U64};
  }
}

void emulateInt64(Kernel& k) {
  mlir::Type wide = k.builder().getI64Type();
  std::vector<Operation*> operations = operationsOn(k, wide);
  changeType(k, wide, vectorType(k, DType::U32, 2));
  rewriteEach(k, operations, [&](Operation* op) { return rewrite(k, op); });
}

} // namespace wherry::gpu
