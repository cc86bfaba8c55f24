// A target is a small value that round-trips through a string. Schedules read only `processor`.
#pragma once

#include <string>
#include <string_view>

namespace wherry {

/// What a schedule needs to know about the CPU.
struct Processor {
  /// The width that kernels compute in (with RVV, a group of registers), or 0 for scalar code.
  int vectorBytes = 0;
  /// How many values of that width fit in registers at once; for scalar code, how many floats.
  int registers = 16;
  /// A multiply-add is one instruction, and so needs no register for the product.
  bool fusedMultiplyAdd = false;
  /// A multiply-add can take a factor from one lane of a vector (NEON).
  bool multiplyByLane = false;
  /// A multiply-add can take a factor from a scalar register (RVV, Helium).
  bool multiplyByScalar = false;
  /// Prefetch instructions exist and are worth their place.
  bool prefetch = false;
  int l1Bytes = 32 << 10;
  int l2Bytes = 256 << 10;
  int pointerBits = 64;
  /// A microcontroller: code size and memory count for more than speed, and there is one thread.
  bool small = false;
  /// Kernels may be shared among threads. False on bare metal.
  bool threads = true;
};

struct Target {
  /// The canonical spelling, which parseTarget reads back to an equal target. Never "host".
  std::string name;
  std::string triple;
  std::string cpu;
  std::string features; ///< LLVM's spelling: "+avx2,+fma".
  std::string abi;
  Processor processor;
};

/// Reads `PRESET[,key=value]...`. Throws, with the valid choices, if it names nothing possible.
Target parseTarget(std::string_view text);

} // namespace wherry
