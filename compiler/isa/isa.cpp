#include "compiler/isa/isa.h"

namespace wherry {

InstructionSet instructionSetOf(const Processor& processor) {
  if (processor.has("neon"))
    return describeNeon(processor);
  switch (processor.family) {
  case Family::X86: return describeX86(processor);
  case Family::Arm: return describeCortexM(processor);
  case Family::RiscV: return describeRiscV(processor);
  default: return processor.has("hvx") ? describeHvx() : InstructionSet();
  }
}

} // namespace wherry
