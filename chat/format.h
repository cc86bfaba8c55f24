// A module's "text" attachment: a tokenizer, a chat template and a model's settings, as tables that
// are used where they lie. pack/ has done all the parsing, sorting and Unicode lookups by then.
// Numbers are little-endian, and every table is aligned to 8 bytes.
#pragma once

#include "chat/jinja/syntax.h"
#include "chat/list.h"

namespace wherry::chat {

constexpr uint32_t kTextFormat = 1;

/// A code point. Text that is being worked on uses the upper bits too: see unicode.h.
using Char = char32_t;
using Text = Span<Char>;

/// SentencePiece's spelling of a space.
constexpr Char kSpaceMark = U'\u2581';

template <typename T>
struct Table {
  uint32_t offset, count;
};

/// A part of wherry_tokenizer::chars.
struct Slice {
  uint32_t begin, end;
};

enum class TokenKind : uint8_t {
  Plain,
  Byte,   ///< SentencePiece's <0x0A>. Its piece is that byte.
  Added,  ///< Is found in the text before anything else is done.
  Control ///< Likewise, but never in a user's text. No merge makes one.
};

/// The regular expression that cuts text into words: see words.cpp.
enum class WordPattern : uint8_t { None, Gpt2, Llama3, Qwen2, SpaceMarks };

/// Which stretches between added tokens get a space before them, unless they start with one.
enum class Prefix : uint8_t { Never, First, Always };

/// In the order in which they apply. A uint8_t is a flag.
struct Rules {
  uint8_t composes;                          ///< To NFC.
  uint8_t prependsMark;                      ///< kSpaceMark, to each stretch.
  uint8_t marksSpacesEarly, marksSpacesLate; ///< Before or after normalised tokens are found.
  Prefix prefix;
  uint8_t splitsDigits;
  WordPattern pattern;
  uint8_t wholeWords; ///< A word that is a token skips the merges.
  uint8_t byteLevel;  ///< Merging starts from bytes, and not from characters.
  uint8_t fusesUnknown;
  uint8_t stripsSpace; ///< From the start of decoded text.
  uint8_t unused;
};

struct AddedToken {
  Slice text;
  int32_t id;
  uint16_t stripsLeft, stripsRight;
};

struct Merge {
  uint64_t right : 21, result : 21, rank : 22;
};

constexpr size_t kMostTokens = 1 << 20, kMostMerges = 1 << 22;

/// A property's value from a code point up to the next such entry.
struct CharRange {
  uint32_t first : 24, value : 8;
};

enum CharClass : uint8_t { kOther, kLetter, kNumber, kSpace };

/// `second` is 0 where a character decomposes into one.
struct Composition {
  Char whole, first, second;
};

/// As the template knows a token: bos_token.
struct NamedText {
  Slice name, text;
};

struct Sampling {
  float temperature;
  int32_t topK;
  float topP, minP, repetitionPenalty;
};

} // namespace wherry::chat

struct wherry_tokenizer {
  template <typename T>
  using Table = wherry::chat::Table<T>;

  uint32_t format, bytes;
  wherry::chat::Rules rules;
  wherry::chat::Sampling sampling;
  uint32_t context; ///< 0 if it is not known.
  int32_t unknown;  ///< The token for a character that has none, or -1 to leave it out.

  /// By id. A token's piece runs from its start to the next one's, and so do the merges that have
  /// it on the left, which are sorted by `right`.
  Table<wherry::chat::TokenKind> kinds;
  Table<uint32_t> pieceStarts, mergeStarts;
  Table<char> pieces;
  Table<wherry::chat::Merge> merges;
  /// The tokens that merging may use, in the order of their pieces' unsigned bytes.
  Table<int32_t> byPiece;
  /// For each byte, its token or -1.
  Table<int32_t> byteTokens;
  /// Those that are found before the text is normalised, and after. Each is sorted by its text.
  Table<wherry::chat::AddedToken> added, addedNormalized;
  Table<int32_t> before, after, stops;

  Table<wherry::chat::CharRange> classes, combiningClasses;
  /// Sorted by the whole, and by its two parts.
  Table<wherry::chat::Composition> decompositions, compositions;

  /// The template, whose root is the first node. There is none if the model has no template.
  Table<wherry::chat::jinja::Node> nodes;
  Table<wherry::chat::Slice> strings;
  Table<wherry::chat::NamedText> names;
  Table<wherry::chat::Char> chars;

  /// Empty if it would lie outside.
  template <typename T>
  wherry::chat::Span<T> operator[](Table<T> table) const {
    if (table.offset % 8 || table.offset + uint64_t{table.count} * sizeof(T) > bytes)
      return {};
    const char* start = reinterpret_cast<const char*>(this);
    return {reinterpret_cast<const T*>(start + table.offset), table.count};
  }
  wherry::chat::Text operator[](wherry::chat::Slice slice) const {
    return (*this)[chars].part(slice.begin, slice.end);
  }
};
