#include "compiler/emit/gather.h"

namespace wherry {

namespace LLVM = mlir::LLVM;

Vector gatherLanes(const Pointer& base, Vector offsets) {
  Emitter& k = offsets.emitter();
  int lanes = offsets.lanes();
  Value from = base.address(), all = Vector::constant(k, DType::Bool, lanes, 1).value();
  Value addresses =
      LLVM::GEPOp::create(k.builder(), mlir::VectorType::get(lanes, k.pointerType()),
                          vectorType(k, base.type(), 1), from, mlir::ValueRange(offsets.value()));
  return {k,
          LLVM::masked_gather::create(k.builder(), vectorType(k, base.type(), lanes), addresses,
                                      all, mlir::ValueRange(), uint32_t(byteWidth(base.type()))),
          base.type()};
}

Condition anyLane(Vector bools) {
  if (bools.lanes() == 1)
    return bools.toCondition();
  Emitter& k = bools.emitter();
  return {k, LLVM::vector_reduce_or::create(k.builder(), k.builder().getI1Type(), bools.value())};
}

} // namespace wherry
