// The metadata of abi.h.
#pragma once

#include "base/module/module_info.h"
#include "compiler/target/target.h"

namespace wherry {

/// Data that travels with a module, by name.
using Attachments = std::map<std::string, std::string>;

/// What follows the entry points' names in one of `count` methods, or variants.
std::string suffixOf(size_t number, size_t count);

class Metadata {
public:
  /// Its entry points have `suffix` after that of their method, and it uses so much of the weights.
  void addVariant(const std::vector<ModuleInfo>& methods, const Target& target,
                  const std::string& suffix, int64_t weightBytes);
  void addVariant(std::string module);

  /// With no checksums yet.
  std::string bytes(const std::string& description, const Attachments& attachments = {}) const;
  /// Where each manifest is in those.
  Dims offsets() const;

private:
  std::vector<std::pair<uint32_t, std::string>> parts_;
  uint32_t variants_ = 0;
};

} // namespace wherry
