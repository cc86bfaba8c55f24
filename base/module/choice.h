// What a kernel's schedule leaves open, and what tuning says about it.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace wherry {

struct Choice {
  std::string name;
  /// Best by the cost model first. Each is one word.
  std::vector<std::string> candidates;
  std::string taken;
};

/// The candidate to take in some of a kernel's choices, by their names.
using Answers = std::map<std::string, std::string>;

/// By LayerInfo::kernel.
using Tuning = std::map<std::string, Answers>;

} // namespace wherry
