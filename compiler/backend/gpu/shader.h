// A GPU kernel as a flat list of instructions: the little that SPIR-V 1.0 and OpenCL C 1.2 have in
// common, and what a target's features add. Control flow is structured, and values cross it in
// variables. Integers have 32 or 64 bits and no sign; narrower ones are held in 32, with zeros
// above. Float arithmetic is only as good as the APIs promise: it may round toward zero and flush
// subnormals, and quotients and roots may be a few ULP off.
#pragma once

#include "compiler/target/gpu.h"

#include <llvm/ADT/SmallVector.h>

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace mlir::func {
class FuncOp;
}

namespace wherry::gpu {

/// A Matrix is a square of Gpu::matrix floats a side, which a subgroup holds between its members.
enum class Scalar : uint8_t { Void, Bool, U32, U64, F32, F16, Matrix };

struct Type {
  Scalar scalar = Scalar::Void;
  int lanes = 1;

  auto operator<=>(const Type&) const = default;
};

// clang-format off
enum class Op : uint8_t {
  // These are kept even if nothing uses them.
  Set, Loop, BreakUnless, EndLoop, If, Else, EndIf, Barrier,
  Store,       ///< (index, value) into the operand that `literal` numbers, of `width` bytes each
  StoreShared, ///< (index, value) into the shared array that `literal` numbers
  StoreMax,    ///< as Store of one word, if that is larger, atomically
  StoreMatrix, ///< as StoreShared, with `width` of the array's elements from one row to the next
  // These give another value each time.
  Variable, Get, LoadShared,
  // Every invocation of a subgroup must reach these together.
  Exchange,    ///< (value) gives that of the member whose number is this one's xor `literal`
  LoadLeftMatrix, LoadRightMatrix, ///< (index) of float16, laid out as for StoreMatrix
  MultiplyMatrices,                ///< (left, right, sums), which are float32
  ZeroMatrix,
  // These are functions of their operands and their literal.
  Load,        ///< (index). A vector of float32 from elements of 2 bytes is converted from float16.
  Constant,    ///< a scalar, with the bits of `literal`
  Parameter,   ///< as abi.h numbers them
  Size,        ///< the parameter for the size that `literal` numbers
  GroupId, LocalId,
  Compose, Extract, Select, Bitcast, Resize, FloatResize,
  SignedToFloat, UnsignedToFloat, FloatToSigned, FloatToUnsigned,
  Add, Sub, Mul, SignedDiv, Div, Rem, And, Or, Xor, ShiftLeft, ShiftRight, SignedShiftRight,
  MulHigh,     ///< the high word of a signed product
  Dot,         ///< of two words, each of four signed bytes
  Equal, Less, SignedLess,
  FloatAdd, FloatSub, FloatMul, FloatDiv, MultiplyAdd, Negate, Abs, Sqrt, Floor, Ceil, RoundEven,
};
// clang-format on

inline bool hasEffect(Op op) { return op < Op::Variable; }
inline bool isPure(Op op) { return op >= Op::Load; }

struct Instruction {
  Op op;
  Type type;
  /// The positions of earlier instructions.
  llvm::SmallVector<int, 4> operands;
  uint64_t literal = 0;
  int width = 0;
};

struct SharedArray {
  Type type;
  int64_t count;
};

struct Shader {
  Gpu gpu;
  int64_t groupSize = 1;
  /// The binding of each operand or, from WHERRY_GPU_MAX_BINDINGS on, its image.
  std::vector<int> bindingOf;
  /// The operands whose vectors may start at any element, and not only at a multiple of four.
  std::vector<int> unaligned;
  /// Whether the driver may unroll its loops, for which it takes as many registers as it likes.
  bool unrolls = true;
  int bindingCount = 0, sizeCount = 0;
  std::vector<SharedArray> shared;
  std::vector<Instruction> code;

  static constexpr int kFirstGroup = 0, kLayer = 1, kFirstOffset = 2;
  int firstSize() const { return kFirstOffset + static_cast<int>(bindingOf.size()); }
  int parameterCount() const { return firstSize() + sizeCount; }
  bool writes(int binding) const;
  bool uses(Scalar scalar) const;
  bool uses(Op op) const;
  int64_t sharedBytes() const;
  /// The bits of wherry_gpu_program::features that it needs, once its operands are bound.
  uint32_t features() const;
  /// The image whose texels are all that it loads of an operand, if there is one.
  std::optional<int> imageFor(int operand) const;
};

/// 0 for a binding that is no image.
int texelBytesOf(int binding);

/// A layer cannot run on the GPU. The cause is a few words, for `inspect`.
struct Unsupported {
  std::string cause;
};

/// What has no operation in MLIR's arith, math, vector and scf dialects is written as a func.call
/// of this name, with the integer attributes `op`, `literal` and `width`.
constexpr const char* kIntrinsic = "gpu_intrinsic";

/// The instructions of a function in those dialects. Throws Unsupported.
std::vector<Instruction> lower(mlir::func::FuncOp function);

/// A module for Vulkan 1.0, or 1.1 if its features need that, whose entry point is "main".
std::vector<uint32_t> emitSpirv(const Shader& shader);

/// One kernel of an OpenCL C 1.2 program, from the bracket that follows its name.
std::string emitOpenCl(const Shader& shader);
/// What must come before kernels with these features.
std::string openClPreamble(uint32_t features);

} // namespace wherry::gpu
