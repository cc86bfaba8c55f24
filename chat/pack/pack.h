// The host's half of text generation: it reads a model's tokenizer, chat template and settings, and
// makes the tables of chat/format.h. What it reads is untrusted, and every failure is an Error.
#pragma once

#include "base/os/file.h"

#include <string>
#include <vector>

namespace wherry::chat {

struct PackedText {
  /// A module's WHERRY_TEXT_ATTACHMENT. Empty if the model has no tokenizer.
  std::string bytes;
  /// Why the chat template will fail whenever it is used, if it will. The rest still serves.
  std::string templateProblem;
  /// The model's rules for generating that a chat does not follow.
  std::vector<std::string> ignored;
};

/// Whether it is a GGUF file or a folder.
bool mayHaveText(const Path& model);
/// Of such a one, without reading the tokenizer.
bool hasTokenizer(const Path& model);

/// `context` is the most tokens that the model holds, or 0.
PackedText pack(const Path& model, uint32_t context = 0);
/// The same for PackedText::bytes that were made before the context was known.
void setContext(std::string& bytes, uint32_t context);

} // namespace wherry::chat
