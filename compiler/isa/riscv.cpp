// RISC-V. It has no dot product, and LLVM finds RVV's widening multiply-adds in portable code.
#include "compiler/isa/isa.h"

namespace wherry {

InstructionSet describeRiscV(const Processor& processor) {
  InstructionSet set{.scalarRegisters = 22, .scalarChannels = 4};
  set.lookup = processor.has("v") ? gatherBytes : nullptr;
  // A vector of floats is a group of four registers. Its int16 sums take two, and half the time.
  if (processor.vectorBytes > 0)
    set.blockKernels = {
        {.group = 1,
         .signedCodes = true,
         .narrowProducts = 1,
         .rows = 4,
         .vectors = 1,
         .vectorsOfOneRow = 1,
         .accumulate = multiplyIntoHalves,
         .widen = [](Vector sums, int factor) { return sums.convert(DType::I32) * factor; }}};
  return set;
}

} // namespace wherry
