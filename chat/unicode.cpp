#include "chat/unicode.h"

namespace wherry::chat {
namespace {

struct Scanned {
  /// Of a character, or else of the longest start of one, and at least 1.
  size_t bytes;
  Char code;
  bool whole, cutShort;
};

Scanned scan(Bytes bytes) {
  auto lead = static_cast<uint8_t>(bytes[0]);
  if (lead < 0xC2 || lead > 0xF4)
    return {1, lead, lead < 0x80, false};
  size_t length = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  // The second byte rules out overlong forms, surrogates, and whatever is past U+10FFFF.
  uint8_t low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  uint8_t high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  Char code = lead & (0x7F >> length);
  for (size_t at = 1; at < length; ++at, low = 0x80, high = 0xBF) {
    auto next = static_cast<uint8_t>(bytes[at]);
    if (next < low || next > high)
      return {at, 0, false, at == bytes.size};
    code = code << 6 | (next & 0x3F);
  }
  return {length, code, true, false};
}

uint8_t lookUp(Span<CharRange> ranges, Char c) {
  return ranges[ranges.countBefore([&](CharRange range) { return range.first <= codeOf(c); }) - 1]
      .value;
}

// While text is normalised, each character carries its combining class above its code.
constexpr int kClassShift = 21;
uint8_t combiningClassOf(Char c) { return c >> kClassShift; }

void decompose(const wherry_tokenizer& tables, Char c, List<Char>& result, int depth = 0) {
  Span<Composition> all = tables[tables.decompositions];
  Composition found = all[all.countBefore([&](Composition one) { return one.whole < codeOf(c); })];
  if (found.whole != codeOf(c) || !found.first || depth == 4)
    return result.add(c | lookUp(tables[tables.combiningClasses], c) << kClassShift);
  decompose(tables, codeOf(found.first) | (c & kFromUser), result, depth + 1);
  if (found.second)
    decompose(tables, codeOf(found.second) | (c & kFromUser), result, depth + 1);
}

/// 0 if the two make no character. Hangul syllables are worked out, and so never decomposed.
Char composedOf(const wherry_tokenizer& tables, Char first, Char second) {
  constexpr Char kSyllables = 0xAC00, kLeads = 0x1100, kVowels = 0x1161, kTails = 0x11A7;
  if (first - kLeads < 19 && second - kVowels < 21)
    return kSyllables + ((first - kLeads) * 21 + second - kVowels) * 28;
  if (first - kSyllables < 19 * 21 * 28 && (first - kSyllables) % 28 == 0 &&
      second - kTails - 1 < 27)
    return first + second - kTails;
  Span<Composition> all = tables[tables.compositions];
  Composition found = all[all.countBefore([&](Composition one) {
    return one.first != first ? one.first < first : one.second < second;
  })];
  return found.first == first && found.second == second ? codeOf(found.whole) : 0;
}

/// Sorts each run of marks by class, with a pass for each class that it has.
void orderMarks(Text text, List<Char>& result) {
  for (size_t at = 0, end = 0; at < text.size; at = end) {
    for (end = at + 1; combiningClassOf(text[at]) && combiningClassOf(text[end]);)
      ++end;
    for (int wanted = 0, next = 0; wanted < 256; wanted = next) {
      next = 256;
      for (Char c : text.part(at, end)) {
        if (int own = combiningClassOf(c); own == wanted)
          result.add(c);
        else if (own > wanted && own < next)
          next = own;
      }
    }
  }
}

} // namespace

size_t readUtf8(Bytes bytes, Char mark, List<Char>& text) {
  size_t at = 0;
  for (Scanned one; at < bytes.size && (one = scan(bytes.part(at))).whole; at += one.bytes)
    text.add(one.code | mark);
  return at;
}

void writeUtf8(Text text, List<char>& bytes) {
  for (Char marked : text) {
    Char c = codeOf(marked);
    int more = c < 0x80 ? 0 : c < 0x800 ? 1 : c < 0x10000 ? 2 : 3;
    bytes.add(static_cast<char>((more ? 0xFF80 >> more : 0) | c >> 6 * more));
    while (more--)
      bytes.add(static_cast<char>(0x80 | (c >> 6 * more & 0x3F)));
  }
}

void moveCharacters(List<char>& bytes, bool last, List<char>& text) {
  Bytes rest = bytes.span();
  while (rest.size) {
    Scanned one = scan(rest);
    if (one.cutShort && !last)
      break;
    text.add(one.whole ? rest.part(0, one.bytes) : bytesOf("\uFFFD"));
    rest = rest.part(one.bytes);
  }
  for (size_t at = 0; at < rest.size; ++at)
    bytes[at] = rest[at];
  bytes.resize(rest.size);
}

bool isSpace(Char c) {
  c = codeOf(c);
  return c == ' ' || c - '\t' < 5 || c == 0x85 || c == 0xA0 || c == 0x1680 || c - 0x2000 < 11 ||
         c - 0x2028 < 2 || c == 0x202F || c == 0x205F || c == 0x3000;
}

CharClass classOf(const wherry_tokenizer& tables, Char c) {
  return isSpace(c) ? kSpace : static_cast<CharClass>(lookUp(tables[tables.classes], c) & 3);
}

bool compose(const wherry_tokenizer& tables, Text text, List<Char>& result) {
  List<Char> parts, ordered;
  for (Char c : text)
    decompose(tables, c, parts);
  orderMarks(parts.span(), ordered);

  size_t starter = SIZE_MAX;
  int lastClass = -1; // Of the last mark that stayed after the starter.
  for (Char c : ordered.span()) {
    int own = combiningClassOf(c);
    if (starter < result.size() && lastClass < own)
      if (Char whole = composedOf(tables, codeOf(result[starter]), codeOf(c))) {
        result[starter] = whole | ((result[starter] | c) & kFromUser);
        continue;
      }
    starter = own ? starter : result.size();
    lastClass = own ? own : -1;
    result.add(codeOf(c) | (c & kFromUser));
  }
  return !parts.failed() && !ordered.failed() && !result.failed();
}

} // namespace wherry::chat
