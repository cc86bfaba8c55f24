// Pre-tokenisation: the words that merging never crosses.
#pragma once

#include "chat/format.h"

namespace wherry::chat {

/// The length of the first word of `text`, which is not empty.
size_t firstWord(const wherry_tokenizer& tables, Text text);

} // namespace wherry::chat
