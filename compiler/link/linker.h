// One run of lld, in this process.
#pragma once

#include "compiler/backend/cpu/machine.h"
#include "compiler/link/data_object.h"

namespace wherry {

/// A model's code and data, ready to be linked into any form.
struct Parts {
  std::vector<Object> code;
  DataSection weights;
};

constexpr const char* kWeightsSection = ".wherry.weights";

class Linker {
public:
  /// `notes` go beside the weights.
  Linker(const Parts& parts, std::vector<DataSection> notes);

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
