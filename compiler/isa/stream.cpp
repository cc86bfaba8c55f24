#include "compiler/isa/stream.h"

#include "compiler/emit/lanes.h"

namespace wherry {
namespace {

namespace LLVM = mlir::LLVM;

constexpr int kRegisterBytes = 16;

/// LLVM would otherwise make every address an offset from the first, and add each for itself.
Vector hidden(Emitter& k, const Pointer& at) {
  auto op = LLVM::InlineAsmOp::create(k.builder(), k.pointerType(), at.address(), "", "=r,0",
                                      /*has_side_effects=*/true, /*is_align_stack=*/false,
                                      LLVM::tailcallkind::TailCallKind::None, {}, {});
  return {k, op.getRes(), k.wordDType()};
}

} // namespace

bool Stream::existsOn(const Processor& processor) { return processor.family == Family::AArch64; }

Stream::Stream(Emitter& k, const Pointer& start) : position_(hidden(k, start)) {}

Vectors Stream::peek(DType type, int count) const {
  Emitter& k = position_.emitter();
  int lanes = kRegisterBytes / byteWidth(type);
  if (count == 1)
    return {Pointer(k, position_.value(), type).load(lanes)};
  auto all = LLVM::LLVMStructType::getLiteral(k.builder().getContext(),
                                              std::vector(count, vectorType(k, type, lanes)));
  auto name = k.builder().getStringAttr("llvm.aarch64.neon.ld1x" + std::to_string(count));
  Value loaded =
      LLVM::CallIntrinsicOp::create(k.builder(), all, name, position_.value())->getResult(0);
  Vectors registers;
  for (int64_t at = 0; at < count; ++at)
    registers.emplace_back(k, LLVM::ExtractValueOp::create(k.builder(), loaded, at), type);
  return registers;
}

Vectors Stream::take(DType type, int count) {
  Emitter& k = position_.emitter();
  Vectors registers = peek(type, count);
  position_ = hidden(k, Pointer(k, position_.value(), DType::U8) + count * kRegisterBytes);
  return registers;
}

} // namespace wherry
