#include "compiler/kernels/products/dot.h"

#include "compiler/emit/integer_instructions.h"

namespace wherry {
namespace {

/// Those of a scalar processor that are left once a tile's addresses have theirs.
int integerRegisters(Integers integers) {
  return integers == Integers::RiscV ? 22 : integers == Integers::ArmDsp ? 10 : 8;
}

} // namespace

Dot plainDot(const Kernel& k, DType type) {
  return {type, type, type, k.lanes(), k.processor().registers};
}

Dot chooseDot(const Kernel& k, DType left, DType right, DType sum, int64_t run, int64_t rows) {
  const Processor& processor = k.processor();
  Dot dot = plainDot(k, k.computedAs(sum));
  if (left == sum || isFloat(sum))
    return dot;
  dot.left = left;
  dot.right = right;
  if (processor.vectorBytes == 0)
    dot.registers = integerRegisters(processor.integers);
  if (sum != DType::I32)
    return dot;

  auto grouped = [&](int group, int lanes) {
    Dot chosen = dot;
    chosen.group = group;
    chosen.lanes = lanes;
    return chosen;
  };
  int lanes = integerLanes(processor);
  bool byteWeights = right == DType::I8;
  switch (processor.integers) {
  case Integers::X86Vnni:
    if (left == DType::U8 && byteWeights && run >= 2)
      return grouped(4, lanes);
    [[fallthrough]];
  case Integers::X86: return left == DType::I16 && run >= 2 ? grouped(2, lanes) : dot;
  case Integers::NeonMatrix:
    if (left == DType::I8 && byteWeights && run >= 16 && rows > 1) {
      dot.squares = true;
      return grouped(8, lanes);
    }
    [[fallthrough]];
  case Integers::NeonDot:
    return left == DType::I8 && byteWeights && run >= 2 ? grouped(4, lanes) : dot;
  case Integers::Helium:
    if (run < 8)
      return dot;
    return grouped(left == DType::I8 && byteWeights && run >= 16 ? 16 : 8, 1);
  case Integers::ArmDsp:
    if (left == DType::I16)
      return run >= 2 ? grouped(2, 1) : dot;
    return byteWeights && run >= 4 ? grouped(4, 1) : dot;
  case Integers::Hvx:
    return run >= 2 ? grouped(left != DType::I16 && byteWeights ? 4 : 2, lanes) : dot;
  default: return dot;
  }
}

std::optional<int64_t> Groups::stepOf(int64_t number, int64_t member) const {
  int64_t step = startOf(number) + member;
  return step >= number * group && step < depth ? std::optional(step) : std::nullopt;
}

Tensor Groups::pack(const Tensor& weights) const {
  int64_t runs = weights.dims()[0], columns = weights.dims()[2], bytes = byteWidth(weights.type());
  Tensor packed(weights.type(), {runs, count(), columns * group});
  for (int64_t run = 0; run < runs; ++run) {
    for (int64_t at = 0; at < count() * group; ++at) {
      std::optional<int64_t> step = stepOf(at / group, at % group);
      char* to = packed.data<char>() +
                 ((run * count() + at / group) * columns * group + at % group) * bytes;
      const char* from = weights.data<char>() + (run * depth + step.value_or(0)) * columns * bytes;
      for (int64_t byte = 0; step && byte < bytes; ++byte)
        for (int64_t column = 0; column < columns; ++column)
          to[column * group * bytes + byte] = from[column * bytes + byte];
    }
  }
  return packed;
}

} // namespace wherry
