// Text as code points, each of which remembers whether a user wrote it. That mark follows it
// through the chat template, and is what keeps a user's text from becoming a control token.
#pragma once

#include "chat/format.h"

namespace wherry::chat {

constexpr Char kFromUser = 1U << 31;

constexpr Char codeOf(Char c) { return c & 0x1FFFFF; }

/// Adds each character with `mark`. It returns how many bytes were UTF-8, and stops at any other.
size_t readUtf8(Bytes bytes, Char mark, List<Char>& text);
void writeUtf8(Text text, List<char>& bytes);

/// Moves whole characters from `bytes` to `text`, and U+FFFD for what can become none. The start of
/// a character stays behind, unless this is the `last` of the bytes.
void moveCharacters(List<char>& bytes, bool last, List<char>& text);

/// Unicode's White_Space.
bool isSpace(Char c);
/// Python's, which has the four separators too.
inline bool isBlank(Char c) { return isSpace(c) || codeOf(c) - 0x1C < 4; }
CharClass classOf(const wherry_tokenizer& tables, Char c);

/// Adds `text` in Normalization Form C. False if memory ran out.
bool compose(const wherry_tokenizer& tables, Text text, List<Char>& result);

} // namespace wherry::chat
