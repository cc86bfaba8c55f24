// The object in which weights and metadata reach the linker.
#pragma once

#include "compiler/link/object_format.h"

namespace wherry {

struct DataSection {
  enum Kind { Hidden, Exported, NotLoaded };

  std::string name;
  Data data;
  /// For the section's start, if not empty.
  std::string symbol;
  Kind kind = Hidden;
};

/// Writes a relocatable ELF file for the same machine and ABI as the object `like`.
void writeDataObject(const Path& path, const std::vector<DataSection>& sections,
                     std::string_view like);

} // namespace wherry
