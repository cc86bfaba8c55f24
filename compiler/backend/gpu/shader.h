// A GPU kernel as a flat list of instructions: the little that SPIR-V 1.0 and OpenCL C 1.2 have in
// common. Control flow is structured, and values cross it in variables. Integers have 32 or 64 bits
// and no sign; narrower ones are held in 32, with zeros above. Float arithmetic is only as good as
// the APIs promise: it may round toward zero and flush subnormals, and quotients and roots may be a
// few ULP off.
#pragma once

#include <llvm/ADT/SmallVector.h>

#include <compare>
#include <cstdint>
#include <string>
#include <vector>

namespace mlir::func {
class FuncOp;
}

namespace wherry::gpu {

enum class Scalar : uint8_t { Void, Bool, U32, U64, F32 };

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
  // These give another value each time.
  Variable, Get, LoadShared,
  // These are functions of their operands and their literal.
  Load,        ///< (index). A vector of floats from elements of 2 bytes is converted from float16.
  Constant,    ///< a scalar, with the bits of `literal`
  Parameter,   ///< as abi.h numbers them
  Size,        ///< the parameter for the size that `literal` numbers
  GroupId, LocalId,
  Compose, Extract, Select, Bitcast, Resize,
  SignedToFloat, UnsignedToFloat, FloatToSigned, FloatToUnsigned,
  Add, Sub, Mul, SignedDiv, Div, Rem, And, Or, Xor, ShiftLeft, ShiftRight, SignedShiftRight,
  MulHigh,     ///< the high word of a signed product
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
  int64_t groupSize = 1;
  /// The binding of each operand.
  std::vector<int> bindingOf;
  int bindingCount = 0, sizeCount = 0;
  std::vector<SharedArray> shared;
  std::vector<Instruction> code;

  static constexpr int kFirstGroup = 0, kLayer = 1, kFirstOffset = 2;
  int firstSize() const { return kFirstOffset + static_cast<int>(bindingOf.size()); }
  int parameterCount() const { return firstSize() + sizeCount; }
  bool writes(int binding) const;
  bool uses(Scalar scalar) const;
  int64_t sharedBytes() const;
};

/// A layer cannot run on the GPU. The cause is a few words, for `inspect`.
struct Unsupported {
  std::string cause;
};

/// What has no operation in MLIR's arith, math, vector and scf dialects is written as a func.call
/// of this name, with the integer attributes `op`, `literal` and `width`.
constexpr const char* kIntrinsic = "gpu_intrinsic";

/// The instructions of a function in those dialects. Throws Unsupported.
std::vector<Instruction> lower(mlir::func::FuncOp function);

/// A module for Vulkan 1.0, whose entry point is "main".
std::vector<uint32_t> emitSpirv(const Shader& shader);

/// One kernel of an OpenCL C 1.2 program, from the bracket that follows its name.
std::string emitOpenCl(const Shader& shader);

} // namespace wherry::gpu
