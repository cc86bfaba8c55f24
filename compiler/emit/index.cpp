#include "compiler/emit/index.h"

#include "compiler/emit/emitter.h"

namespace wherry {
namespace {

namespace arith = mlir::arith;

Emitter& emitterOf(Index a, Index b) { return *(a.emitter() ? a : b).emitter(); }

template <typename Op>
Index emit(Index a, Index b) {
  Emitter& k = emitterOf(a, b);
  Value left = a.value(k), right = b.value(k);
  return {k, Op::create(k.builder(), left, right)};
}

Condition compare(arith::CmpIPredicate predicate, Index a, Index b) {
  Emitter& k = emitterOf(a, b);
  Value left = a.value(k), right = b.value(k);
  return {k, arith::CmpIOp::create(k.builder(), predicate, left, right)};
}

Index variablePart(Index a) { return a.known() ? Index(0) : Index(*a.emitter(), a.variable()); }

Index plusConstant(Index a, int64_t constant) {
  return a.known() ? Index(a.constant() + constant)
                   : Index(*a.emitter(), a.variable(), a.constant() + constant);
}

} // namespace

Value Condition::value(Emitter& k) const {
  return value_ ? value_ : arith::ConstantIntOp::create(k.builder(), known_, 1).getResult();
}

Condition operator&(Condition a, Condition b) {
  if (a.known())
    return *a.known() ? b : a;
  if (b.known())
    return *b.known() ? a : b;
  return {a.emitter(), arith::AndIOp::create(a.emitter().builder(), a.value_, b.value_)};
}

Condition operator!(Condition a) {
  if (a.known())
    return !*a.known();
  Emitter& k = a.emitter();
  return {k, arith::XOrIOp::create(k.builder(), a.value_, Condition(true).value(k))};
}

Value Index::value(Emitter& k) const {
  if (variable_ && constant_ == 0)
    return variable_;
  // A 32-bit target cannot hold a tensor that would need more, but a clamp's limit may be larger.
  int64_t fitted = k.processor().pointerBits == 32
                       ? std::clamp<int64_t>(constant_, INT32_MIN, INT32_MAX)
                       : constant_;
  Value constant = arith::ConstantIntOp::create(k.builder(), k.wordType(), fitted);
  return variable_ ? arith::AddIOp::create(k.builder(), variable_, constant).getResult() : constant;
}

Index operator+(Index a, Index b) {
  if (a.known() || b.known())
    return a.known() ? plusConstant(b, a.constant()) : plusConstant(a, b.constant());
  return plusConstant(emit<arith::AddIOp>(variablePart(a), variablePart(b)),
                      a.constant() + b.constant());
}

Index operator-(Index a, Index b) {
  if (b.known())
    return plusConstant(a, -b.constant());
  return plusConstant(emit<arith::SubIOp>(variablePart(a), variablePart(b)),
                      a.constant() - b.constant());
}

Index operator*(Index a, Index b) {
  if (a.known())
    std::swap(a, b);
  if (!b.known())
    return emit<arith::MulIOp>(a, b);
  if (a.known() || b.is(0))
    return a.constant() * b.constant();
  return b.is(1)
             ? a
             : plusConstant(emit<arith::MulIOp>(variablePart(a), b), a.constant() * b.constant());
}

Index operator/(Index a, Index b) {
  // A divisor that is known to be 0 belongs to an empty tensor, whose loops never run.
  if (a.is(0) || b.is(1) || b.is(0))
    return a;
  return a.known() && b.known() ? a.constant() / b.constant() : emit<arith::DivUIOp>(a, b);
}

Index operator%(Index a, Index b) {
  if (a.is(0) || b.is(1) || b.is(0))
    return 0;
  return a.known() && b.known() ? a.constant() % b.constant() : emit<arith::RemUIOp>(a, b);
}

Index min(Index a, Index b) {
  return a.known() && b.known() ? std::min(a.constant(), b.constant()) : emit<arith::MinSIOp>(a, b);
}

Index max(Index a, Index b) {
  return a.known() && b.known() ? std::max(a.constant(), b.constant()) : emit<arith::MaxSIOp>(a, b);
}

Index select(Condition condition, Index a, Index b) {
  if (condition.known())
    return *condition.known() ? a : b;
  Emitter& k = condition.emitter();
  Value ifTrue = a.value(k), ifFalse = b.value(k);
  return {k, arith::SelectOp::create(k.builder(), condition.value(k), ifTrue, ifFalse)};
}

Condition operator<(Index a, Index b) {
  return a.variable() == b.variable() ? a.constant() < b.constant()
                                      : compare(arith::CmpIPredicate::slt, a, b);
}

Condition equal(Index a, Index b) {
  return a.variable() == b.variable() ? a.constant() == b.constant()
                                      : compare(arith::CmpIPredicate::eq, a, b);
}

Condition isBelow(Index at, Index size) {
  if (at.known())
    return at.constant() >= 0 ? at < size : false;
  return compare(arith::CmpIPredicate::ult, at, size);
}

} // namespace wherry
