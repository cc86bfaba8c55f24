#include "compiler/backend/gpu/shader.h"

#include <llvm/ADT/STLExtras.h>
#include <wherry/abi.h>

namespace wherry::gpu {

bool Shader::writes(int binding) const {
  return llvm::any_of(code, [&](const Instruction& it) {
    return (it.op == Op::Store || it.op == Op::StoreMax) && bindingOf[it.literal] == binding;
  });
}

bool Shader::uses(Scalar scalar) const {
  return llvm::any_of(code, [&](const Instruction& it) { return it.type.scalar == scalar; });
}

bool Shader::uses(Op op) const {
  return llvm::any_of(code, [&](const Instruction& it) { return it.op == op; });
}

int64_t Shader::sharedBytes() const {
  int64_t bytes = 0;
  for (auto [type, count] : shared)
    bytes += count * type.lanes *
             (type.scalar == Scalar::U64   ? 8
              : type.scalar == Scalar::F16 ? 2
                                           : 4);
  return bytes;
}

uint32_t Shader::features() const {
  // OpenCL stores 16 bits on any device.
  bool storesHalves =
      gpu.float16 && gpu.api == Gpu::Vulkan && llvm::any_of(code, [&](const Instruction& it) {
        return it.op == Op::Store && it.width == 2 && code[it.operands[1]].type.lanes == 1;
      });
  bool matrices = uses(Scalar::Matrix);
  return (uses(Scalar::F16) || storesHalves ? WHERRY_GPU_FLOAT16 : 0) |
         (uses(Op::Dot) ? WHERRY_GPU_DOT : 0) |
         (llvm::any_of(bindingOf, texelBytesOf) ? WHERRY_GPU_IMAGES : 0) |
         (uses(Op::Exchange) || matrices ? WHERRY_GPU_SUBGROUPS : 0) |
         (matrices ? WHERRY_GPU_MATRICES : 0);
}

// Floats are fetched as words, since a texture unit need not keep the bits of a subnormal or a NaN.
// Float16 is converted by it only where any load may flush.
std::optional<int> Shader::imageFor(int operand) const {
  std::optional<int> image;
  for (const Instruction& it : code) {
    if (it.op != Op::Load || it.literal != operand)
      continue;
    bool halves = it.width == 2 && it.type.scalar != Scalar::U32;
    int wanted = halves ? WHERRY_GPU_IMAGE_F16 : WHERRY_GPU_IMAGE_U32;
    if (it.type.lanes % 4 != 0 || (!halves && it.width != 4) || image.value_or(wanted) != wanted)
      return std::nullopt;
    image = wanted;
  }
  return llvm::is_contained(unaligned, operand) ? std::nullopt : image;
}

int texelBytesOf(int binding) {
  return binding < WHERRY_GPU_MAX_BINDINGS ? 0 : binding == WHERRY_GPU_IMAGE_F16 ? 8 : 16;
}

} // namespace wherry::gpu
