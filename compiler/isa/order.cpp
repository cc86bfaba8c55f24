#include "compiler/isa/order.h"

namespace wherry {

Vector settled(Vector x) {
  Emitter& k = x.emitter();
  const Processor& processor = k.processor();
  const char* constraints = processor.family == Family::X86       ? "=v,0"
                            : processor.family == Family::AArch64 ? "=w,0"
                                                                  : nullptr;
  if (!constraints || x.lanes() * byteWidth(x.type()) != processor.vectorBytes)
    return x;
  auto op = mlir::LLVM::InlineAsmOp::create(
      k.builder(), x.value().getType(), x.value(), "", constraints, /*has_side_effects=*/true,
      /*is_align_stack=*/false, mlir::LLVM::tailcallkind::TailCallKind::None, {}, {});
  return {k, op.getRes(), x.type()};
}

} // namespace wherry
