// Cortex-M: the DSP extension, and Helium.
#include "compiler/emit/integer_instructions.h"

namespace wherry {
namespace {

/// Whether `bytes` come from an address that may be no word's, and so are loaded one at a time.
bool loadedSingly(Vector bytes) {
  auto load = bytes.value().getDefiningOp<mlir::LLVM::LoadOp>();
  return load && load.getAlignment() < 4;
}

/// Bytes 0 and 2 of a word, or 1 and 3, as two 16-bit values.
Vector alternateBytes(Vector bytes, bool odd, int64_t added = 0) {
  Vector word = reinterpret(bytes, DType::U32);
  word = odd ? (word >> 8) | (word << 24) : word;
  std::string name = isSignedInteger(bytes.type()) ? "arm.sxt" : "arm.uxt";
  if (added == 0)
    return intrinsic(name + "b16", DType::I32, 1, {word});
  return intrinsic(name + "ab16", DType::I32, 1,
                   {word.likeInteger((added & 0xffff) * 0x10001), word});
}

/// The same. Single bytes are extended as they are loaded, and never make a word.
Vector pairOf(Vector bytes, bool odd) {
  if (!loadedSingly(bytes))
    return alternateBytes(bytes, odd);
  Vector low = bytes.lane(odd).convert(DType::I32), high = bytes.lane(odd + 2).convert(DType::I32);
  return (low & low.likeInteger(0xffff)) | (high << 16);
}

/// The multiplies take either half of a register, so the halves are never moved apart.
Vector widenBytes(Vector bytes, int64_t added) {
  if (bytes.emitter().processor().integers != Integers::ArmDsp || bytes.lanes() != 4 ||
      loadedSingly(bytes))
    return {};
  Vector even = alternateBytes(bytes, false, added), odd = alternateBytes(bytes, true, added);
  return Vector::assemble({(even << 16) >> 16, (odd << 16) >> 16, even >> 16, odd >> 16});
}

Vector dot(Vector sums, Vector a, Vector b) {
  if (sums.lanes() != 1 || a.lanes() == 1)
    return {};
  if (a.lanes() * byteWidth(a.type()) == 16) {
    Vector no = sums.like(0);
    return intrinsic("arm.mve.vmldava", DType::I32, 1, {no, no, no, sums, a, b});
  }
  if (a.type() == DType::I16)
    return intrinsic("arm.smlad", DType::I32, 1,
                     {reinterpret(a, DType::I32), reinterpret(b, DType::I32), sums});
  for (bool odd : {false, true})
    sums = intrinsic("arm.smlad", DType::I32, 1, {pairOf(a, odd), pairOf(b, odd), sums});
  return sums;
}

bool isHeliumVector(const Vector& x) {
  return x.emitter().processor().integers == Integers::Helium && x.lanes() == 4;
}

Vector mulHigh(Vector x, Vector multiplier, int shift) {
  if (!isHeliumVector(x) || shift != 31)
    return {};
  return intrinsic("arm.mve.vqdmulh", DType::I32, 4, {x, multiplier});
}

Vector lookup(Vector x, const Pointer& table) {
  return isHeliumVector(x) ? gatherBytes(x, table) : Vector();
}

} // namespace

const IntegerInstructions kCortexMIntegers = {
    .dot = dot, .mulHigh = mulHigh, .lookup = lookup, .widenBytes = widenBytes};

} // namespace wherry
