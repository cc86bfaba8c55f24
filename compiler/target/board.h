// A board is a folder with a board.json: its memory map, and the sources of its start-up code.
#pragma once

#include "base/os/file.h"
#include "compiler/target/target.h"

#include <cstdint>
#include <map>
#include <optional>

namespace wherry {

struct MemoryRegion {
  uint64_t origin = 0;
  uint64_t bytes = 0;
};

struct Board {
  std::string name;
  std::vector<std::string> architectures;
  /// All that its CPU has, as Target::required names it. Absent if any CPU will do.
  std::optional<std::vector<std::string>> features;
  MemoryRegion flash;
  MemoryRegion ram;
  /// Where the CPU starts, if not at the start of flash.
  std::optional<uint64_t> boot;
  /// A 32-bit register that counts up by itself, for timing. Zero hertz means that there is none.
  uint64_t clockAddress = 0;
  uint64_t clockHertz = 0;
  /// Whether to try semihosting, whose breakpoint halts a CPU under a debugger that ignores it.
  bool semihosting = true;
  /// Assembly files and objects, and the constants that the assembly may use.
  std::vector<Path> sources;
  std::map<std::string, uint64_t> constants;
  /// What picks the machine in QEMU, with "{cpu}" for the target's CPU. Empty if it has none.
  std::vector<std::string> qemuArguments;
};

/// The board that `target` names, or if it names none the roomiest that can run it, if any can.
/// Throws if the named one is unknown or damaged, or cannot run the target's code.
std::optional<Board> findBoard(const Target& target);

} // namespace wherry
