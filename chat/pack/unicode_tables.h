// What a device needs to know of Unicode, from ICU.
#pragma once

#include "chat/format.h"

#include <string>
#include <vector>

namespace wherry::chat {

/// As in wherry_tokenizer.
struct NormalizationTables {
  std::vector<CharRange> combiningClasses;
  std::vector<Composition> decompositions, compositions;
};

const std::vector<CharRange>& charClasses();
const NormalizationTables& normalizationTables();
std::string toNfc(const std::string& text);

} // namespace wherry::chat
