// RISC-V. It has no dot product, and LLVM finds RVV's widening multiply-adds in portable code.
#include "compiler/isa/isa.h"

namespace wherry {

InstructionSet describeRiscV(const Processor& processor) {
  InstructionSet set{.scalarRegisters = 22, .scalarChannels = 4};
  set.lookup = processor.has("v") ? gatherBytes : nullptr;
  return set;
}

} // namespace wherry
