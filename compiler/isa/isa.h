// All that schedules and rewrites know of an instruction set. Each has one file here, which
// describes it for a processor's features. A new dot product is one more micro-kernel in that file.
#pragma once

#include "compiler/emit/instructions.h"

namespace wherry {

/// A way to multiply narrow integers into int32 sums: an instruction adds to each lane the products
/// of a group of neighbours along the depth. A register of weights has one group for each lane.
struct MicroKernel {
  /// The types that it takes from memory, or none for any. The first is the one to convert to.
  std::vector<DType> lefts, rights;
  int group = 1;
  int lanes = 1; ///< Of a register of sums.
  /// With fewer neighbours than this along the depth, it does not pay.
  int64_t leastRun = 2;
  /// Both operands are made int16 once they are loaded.
  bool widens = false;
  /// An instruction takes two rows and half a register's columns, and its sums are a square.
  bool squares = false;
  /// It runs on the WideUnit. A row of its tile then makes one register of bytes.
  bool wide = false;
  /// The type that weights are stored in, if not their own. If it is unsigned they are raised to
  /// fit, and what that adds to the sums is taken off again.
  std::optional<DType> stored;

  /// What a tile needs, if not the usual: its sums, a row of weights and one left operand.
  int (*registersFor)(int rows, int vectors) = nullptr;
  /// A group of the left operand, of which only `readable` members may be read. Without this, the
  /// group is repeated for each lane.
  Vector (*loadLeft)(const Pointer& from, int64_t readable) = nullptr;
  /// Packs a group of rows of weights that come at run time, if a shuffle would be slow.
  Vector (*pack)(ArrayRef<Vector> rows) = nullptr;
  Vector (*accumulate)(Vector sums, Vector left, Vector right) = nullptr;

  bool takesLeft(DType type) const { return lefts.empty() || llvm::is_contained(lefts, type); }
  bool takesRight(DType type) const { return rights.empty() || llvm::is_contained(rights, type); }
};

struct InstructionSet : Instructions {
  /// Best first. What none of them takes is widened and multiplied a step at a time.
  std::vector<MicroKernel> microKernels;
  /// A product of integers is added to its sum without a register of its own.
  bool fusesIntegers = true;
  /// For scalar code: the registers that are left once a tile's addresses have theirs, and how many
  /// channels of bytes share the upkeep of a window's loops.
  int scalarRegisters = 8, scalarChannels = 2;
};

InstructionSet instructionSetOf(const Processor& processor);

InstructionSet describeX86(const Processor& processor);
InstructionSet describeNeon(const Processor& processor);
InstructionSet describeCortexM(const Processor& processor);
InstructionSet describeRiscV(const Processor& processor);
InstructionSet describeHvx();

} // namespace wherry
