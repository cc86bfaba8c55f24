// Operations that a CPU has no instruction for, and that LLVM would leave to the C library one lane
// at a time, become a few instructions that it does have. Those that LLVM or QEMU gets wrong are
// respelt here too.
#pragma once

namespace llvm {
class Function;
class TargetMachine;
} // namespace llvm

namespace wherry {

void expandMissingInstructions(llvm::Function& function, const llvm::TargetMachine& machine);

} // namespace wherry
