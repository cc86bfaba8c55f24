#include "compiler/backend/cpu/expand.h"

#include <llvm/CodeGen/TargetLowering.h>
#include <llvm/CodeGen/TargetSubtargetInfo.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/Target/TargetMachine.h>

#include <cmath>

namespace wherry {
namespace {

using Builder = llvm::IRBuilder<>;
using llvm::Value;
namespace Intrinsic = llvm::Intrinsic;
namespace ISD = llvm::ISD;

Value* number(Value* like, double value) { return llvm::ConstantFP::get(like->getType(), value); }
Value* magnitude(Builder& b, Value* x) { return b.CreateUnaryIntrinsic(Intrinsic::fabs, x); }

/// From 2^23 on a float has no fraction, so adding that rounds the fraction away, to even.
Value* roundEven(Builder& b, Value* x, Value*) {
  Value* whole = number(x, std::ldexp(1, x->getType()->getFPMantissaWidth() - 1));
  Value* size = magnitude(b, x);
  Value* rounded = b.CreateFSub(b.CreateFAdd(size, whole), whole);
  return b.CreateSelect(b.CreateFCmpOLT(size, whole), b.CreateCopySign(rounded, x), x);
}

Value* roundDown(Builder& b, Value* x, Value*) {
  Value* near = roundEven(b, x, nullptr);
  return b.CreateSelect(b.CreateFCmpOGT(near, x), b.CreateFSub(near, number(x, 1)), near);
}

Value* roundUp(Builder& b, Value* x, Value*) {
  return b.CreateFNeg(roundDown(b, b.CreateFNeg(x), nullptr));
}

Value* roundToZero(Builder& b, Value* x, Value*) {
  return b.CreateCopySign(roundDown(b, magnitude(b, x), nullptr), x);
}

/// The operand that is `kBetter` than the other. A NaN loses to any number.
template <llvm::CmpInst::Predicate kBetter>
Value* pickNumber(Builder& b, Value* x, Value* y) {
  return b.CreateSelect(b.CreateOr(b.CreateFCmp(kBetter, x, y), b.CreateFCmpUNO(y, y)), x, y);
}

/// Likewise, but a NaN wins, and -0 is less than +0.
template <llvm::CmpInst::Predicate kBetter>
Value* pickOrNan(Builder& b, Value* x, Value* y) {
  llvm::Type* bits = x->getType()->getWithNewType(b.getIntNTy(x->getType()->getScalarSizeInBits()));
  Value* sign = b.CreateBitCast(x, bits);
  Value* winsTie =
      kBetter == llvm::CmpInst::FCMP_OGT ? b.CreateIsNotNeg(sign) : b.CreateIsNeg(sign);
  return b.CreateSelect(b.CreateOr({b.CreateFCmp(kBetter, x, y), b.CreateFCmpUNO(x, x),
                                    b.CreateAnd(b.CreateFCmpOEQ(x, y), winsTie)}),
                        x, y);
}

struct Expansion {
  Intrinsic::ID intrinsic;
  unsigned instruction;
  Value* (*build)(Builder&, Value*, Value*);
};

constexpr Expansion kExpansions[] = {
    {Intrinsic::roundeven, ISD::FROUNDEVEN, roundEven},
    {Intrinsic::floor, ISD::FFLOOR, roundDown},
    {Intrinsic::ceil, ISD::FCEIL, roundUp},
    {Intrinsic::trunc, ISD::FTRUNC, roundToZero},
    {Intrinsic::maxnum, ISD::FMAXNUM, pickNumber<llvm::CmpInst::FCMP_OGT>},
    {Intrinsic::minnum, ISD::FMINNUM, pickNumber<llvm::CmpInst::FCMP_OLT>},
    {Intrinsic::maximum, ISD::FMAXIMUM, pickOrNan<llvm::CmpInst::FCMP_OGT>},
    {Intrinsic::minimum, ISD::FMINIMUM, pickOrNan<llvm::CmpInst::FCMP_OLT>},
};

bool isSelectable(const llvm::IntrinsicInst& call, unsigned instruction, llvm::Type* element,
                  const llvm::TargetLowering& lowering) {
  llvm::EVT scalar = llvm::EVT::getEVT(element), whole = llvm::EVT::getEVT(call.getType());
  // To save space, RISC-V calls the C library for a scalar rounding that it could do inline.
  if (call.arg_size() == 1 && call.getFunction()->hasOptSize())
    return lowering.isOperationLegal(instruction, scalar) ||
           (whole.isVector() && lowering.isOperationLegalOrCustom(instruction, whole));
  return lowering.isOperationLegalOrCustom(instruction, scalar);
}

Value* expand(llvm::IntrinsicInst& call, const llvm::TargetLowering& lowering) {
  const Expansion* expansion = llvm::find_if(
      kExpansions, [&](const Expansion& row) { return row.intrinsic == call.getIntrinsicID(); });
  if (expansion == std::end(kExpansions))
    return nullptr;
  // Sixteen-bit floats are computed as f32.
  Builder b(&call);
  llvm::Type* element = call.getType()->getScalarType();
  llvm::Type* computed = element->isDoubleTy() ? element : b.getFloatTy();
  if (isSelectable(call, expansion->instruction, computed, lowering))
    return nullptr;
  auto operand = [&](unsigned at) {
    return at < call.arg_size()
               ? b.CreateFPExt(call.getArgOperand(at), call.getType()->getWithNewType(computed))
               : nullptr;
  };
  Value* x = operand(0);
  return b.CreateFPTrunc(expansion->build(b, x, operand(1)), call.getType());
}

/// RISC-V's vector conversions that round towards zero (vfcvt.rtz) abort QEMU 7.2. Rounding first
/// and then converting in the current mode gives the same integers.
Value* convertWithoutRtz(llvm::Instruction& conversion) {
  auto* call = llvm::dyn_cast<llvm::IntrinsicInst>(&conversion);
  bool saturates = call && (call->getIntrinsicID() == Intrinsic::fptosi_sat ||
                            call->getIntrinsicID() == Intrinsic::fptoui_sat);
  auto* type = llvm::dyn_cast<llvm::FixedVectorType>(conversion.getType());
  if (!type || (!saturates && !llvm::isa<llvm::FPToSIInst, llvm::FPToUIInst>(conversion)))
    return nullptr;
  Builder b(&conversion);
  Value* x = conversion.getOperand(0);
  unsigned bits = type->getScalarSizeInBits();
  if (llvm::isa<llvm::FPToSIInst>(conversion) ? bits <= 32 : !saturates && bits < 32) {
    if (x->getType()->getScalarSizeInBits() < 32)
      x = b.CreateFPExt(x, type->getWithNewType(b.getFloatTy()));
    Value* whole = b.CreateCopySign(b.CreateUnaryIntrinsic(Intrinsic::floor, magnitude(b, x)), x);
    return b.CreateTrunc(b.CreateIntrinsic(type->getWithNewBitWidth(32), Intrinsic::lrint, whole),
                         type);
  }
  Value* result = llvm::PoisonValue::get(type);
  for (unsigned at = 0; at < type->getNumElements(); ++at) {
    Value* lane = b.CreateExtractElement(x, at);
    lane = saturates ? b.CreateIntrinsic(type->getElementType(), call->getIntrinsicID(), lane)
                     : b.CreateCast(llvm::cast<llvm::CastInst>(conversion).getOpcode(), lane,
                                    type->getElementType());
    result = b.CreateInsertElement(result, lane, at);
  }
  return result;
}

} // namespace

void expandMissingInstructions(llvm::Function& function, const llvm::TargetMachine& machine) {
  if (function.isDeclaration())
    return;
  const llvm::TargetSubtargetInfo& subtarget = *machine.getSubtargetImpl(function);
  bool rvv = machine.getTargetTriple().isRISCV() && subtarget.checkFeatures("+v");
  for (llvm::Instruction& instruction : llvm::make_early_inc_range(llvm::instructions(function))) {
    Value* replacement = rvv ? convertWithoutRtz(instruction) : nullptr;
    if (auto* call = llvm::dyn_cast<llvm::IntrinsicInst>(&instruction); call && !replacement)
      replacement = expand(*call, *subtarget.getTargetLowering());
    if (replacement) {
      instruction.replaceAllUsesWith(replacement);
      instruction.eraseFromParent();
    }
  }
}

} // namespace wherry
