// Weights and notes reach the linker in an object that is written straight from where they lie, so
// a model's size costs LLVM neither time nor memory.
#pragma once

#include "base/os/file.h"

#include <string>
#include <vector>

namespace wherry {

struct DataSection {
  struct Piece {
    int64_t offset;
    std::string_view bytes;
  };
  enum Kind { ReadOnly, Note, NoteNotLoaded };

  std::string name;
  Kind kind = ReadOnly;
  int64_t alignment = 4;
  int64_t size = 0;
  /// In order of offset. The gaps between them hold zeros.
  std::vector<Piece> pieces;
  /// A hidden symbol for the section's start, if not empty.
  std::string symbol;
};

/// Writes a relocatable ELF file for the same machine and ABI as the object `like`.
void writeDataObject(const Path& path, const std::vector<DataSection>& sections,
                     std::string_view like);

} // namespace wherry
