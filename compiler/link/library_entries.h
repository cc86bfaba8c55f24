// The functions that a library's header declares, written in LLVM IR over wherry_run.
#pragma once

#include "compiler/backend/cpu/machine.h"
#include "compiler/program.h"

namespace wherry {

/// What the arena, and the weights, must be aligned to.
int64_t arenaAlignment(const Target& target);

/// What NAME_run returns, beside the statuses of abi.h, if its arena is not aligned.
constexpr int kMisalignedArena = -1;
constexpr int64_t kStateAlign = 8;

/// Where a library keeps what its caller does not pass as tensors.
struct LibraryLayout {
  /// Every shape in `info` is static.
  explicit LibraryLayout(const ModuleInfo& info);

  /// The offset of each state in the caller's buffer, by the number of its input and its output.
  std::map<size_t, int64_t> stateInputs, stateOutputs;
  int64_t stateBytes = 0;
  /// The model's own arena ends here. A run's next state follows it, or a self-test's outputs.
  int64_t spareOffset;
  int64_t arenaBytes, selfTestBytes;
};

/// Adds the entries, and any weights that they need to `program`. Returns their names.
std::set<std::string> addLibraryEntries(llvm::Module& module, Program& program,
                                        const Target& target, const std::string& name);

} // namespace wherry
