// All that linking knows of an object format. Code, weights and metadata are the same in each.
#pragma once

#include "base/os/file.h"
#include "compiler/backend/cpu/machine.h"

#include <vector>

namespace wherry {

/// Bytes that reach the linker straight from where they lie, so a model's size costs LLVM neither
/// time nor memory.
struct Data {
  struct Piece {
    int64_t offset;
    std::string_view bytes;
  };

  int64_t alignment = 8;
  int64_t size = 0;
  /// In order of offset. The gaps between them hold zeros.
  std::vector<Piece> pieces;

  static Data of(std::string_view bytes) { return {8, std::ssize(bytes), {{0, bytes}}}; }
};

/// A model's code and data, ready to be linked into any form.
struct Parts {
  std::vector<Object> code;
  /// What the code knows as kWeightsSymbol.
  Data weights;
};

struct ObjectFormat {
  /// Gives every symbol that `objects` define the suffix, wherever they mention it.
  void (*addSuffix)(std::vector<Object>& objects, const std::string& suffix);

  /// Writes a shared library that needs no other, and exports the entry points and the metadata. It
  /// fills in the metadata's checksums.
  void (*writeModule)(const Parts& parts, std::string_view metadata, const Target& target,
                      const std::string& name, PendingFile& output);

  /// Writes one object, alone or in an archive, in which no symbol but the entries is global.
  void (*writeLibrary)(const Parts& parts, const Target& target, const std::string& name,
                       bool asArchive, PendingFile& output);
};

const ObjectFormat& objectFormatOf(const Target& target);

} // namespace wherry
