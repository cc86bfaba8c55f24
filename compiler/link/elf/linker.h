// One run of lld, in this process.
#pragma once

#include "compiler/link/elf/data_object.h"

namespace wherry {

constexpr const char* kMetadataSection = ".wherry.metadata";

class Linker {
public:
  /// `sections` go beside the weights.
  Linker(const Parts& parts, std::vector<DataSection> sections);

  void add(std::string_view object);

  /// Returns the linked file, which lives as long as this does, or throws with lld's complaint.
  FileContents link(const std::vector<std::string>& options, const std::string& script,
                    const std::string& hint = "this is a fault in Wherry; please report it");

private:
  Path nextInput();

  TemporaryFolder folder_;
  std::vector<std::string> inputs_;
};

} // namespace wherry
