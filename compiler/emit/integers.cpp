#include "compiler/emit/integers.h"

#include <llvm/Support/xxhash.h>

namespace wherry {
namespace {

namespace LLVM = mlir::LLVM;
using graph::Fn;

Pointer tableAt(Emitter& k, ArrayRef<int8_t> table) {
  auto module = k.builder().getBlock()->getParentOp()->getParentOfType<mlir::ModuleOp>();
  llvm::StringRef bytes(reinterpret_cast<const char*>(table.data()), table.size());
  std::string name = "table" + llvm::utohexstr(llvm::xxh3_64bits(bytes));
  if (!module.lookupSymbol(name)) {
    mlir::OpBuilder top(module.getBodyRegion());
    LLVM::GlobalOp::create(
        top, module.getLoc(), LLVM::LLVMArrayType::get(top.getI8Type(), table.size()),
        /*isConstant=*/true, LLVM::Linkage::Private, name, top.getStringAttr(bytes));
  }
  return {k, LLVM::AddressOfOp::create(k.builder(), k.pointerType(), name), DType::U8, true};
}

} // namespace

Vector rescale(Fn fn, Vector x, Vector multiplier, Vector shift) {
  Vector product = x.convert(DType::I64) * multiplier.convert(DType::I64);
  Vector bits = shift.convert(DType::I64), one = bits.like(1);
  if (fn != Fn::MulHigh)
    product = product + (one << (bits - one));
  if (fn == Fn::RescaleTwice) {
    // The first rounding adds a half at bit 30, and a tie of the second goes down below zero.
    Vector nudge = select(product < (one << (bits - one)), one.like(-(1 << 30)), one.like(1 << 30));
    product = product + select(one.like(31) < bits, nudge, one.like(0));
  }
  return (product >> bits).convert(DType::I32);
}

Vector lookup(Vector x, ArrayRef<int8_t> table) {
  Pointer start = tableAt(x.emitter(), table);
  Vectors found;
  for (int at = 0; at < x.lanes(); ++at)
    found.push_back((start + x.bitcast(DType::U8).lane(at).toIndex()).load());
  return Vector::assemble(found);
}

} // namespace wherry
