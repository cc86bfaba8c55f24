// Byte-pair encoding, step for step as Hugging Face's `tokenizers` does it.
#pragma once

#include "chat/format.h"

#include <wherry/chat.h>

namespace wherry::chat {

Bytes pieceOf(const wherry_tokenizer& tables, int32_t token);
/// Among the tokens that merging may use, or -1.
int32_t findPiece(const wherry_tokenizer& tables, Bytes piece);

/// As readUtf8. The error calls the text `what`.
wherry_status readText(Bytes bytes, Char mark, const char* what, List<Char>& text,
                       wherry_error* error);

/// Adds the tokens of `text`.
wherry_status encode(const wherry_tokenizer& tables, Text text, List<int32_t>& tokens,
                     wherry_error* error);

/// Turns tokens into text, one at a time. A token may hold part of a character.
class Decoder {
public:
  /// A text that continues another keeps its first space.
  void start(const wherry_tokenizer& tables, bool spellsControl, bool continues);
  /// An id that the tokenizer lacks adds nothing, since models pad their vocabularies.
  void add(int32_t token, List<char>& text);
  void finish(List<char>& text);
  bool failed() const { return bytes_.failed(); }

private:
  const wherry_tokenizer* tables_ = nullptr;
  bool spellsControl_ = false, stripsSpace_ = false;
  List<char> bytes_;
};

} // namespace wherry::chat
