#include "runtime/text.h"

#include "runtime/divide.h"

namespace wherry::runtime {

void Text::addCharacter(char character) {
  if (length_ == room_)
    return;
  buffer_[length_++] = character;
  buffer_[length_] = 0;
}

// The cross builds are one translation unit, where a copy of these in every message costs tens of
// KB.
[[gnu::noinline]] void Text::addPart(const char* text) {
  for (; *text; ++text)
    addCharacter(*text);
}

[[gnu::noinline]] void Text::addPart(int64_t number) {
  char digits[21] = {};
  char* first = digits + sizeof digits - 1;
  uint64_t magnitude = number < 0 ? -static_cast<uint64_t>(number) : number;
  do {
    auto [rest, digit] = divide<uint64_t>(magnitude, 10);
    *--first = static_cast<char>('0' + digit);
    magnitude = rest;
  } while (magnitude);
  if (number < 0)
    addCharacter('-');
  addPart(first);
}

[[gnu::noinline]] void Text::addPart(Quoted quoted) {
  // A very long name must leave room for the cause that follows it.
  constexpr size_t kLongest = 300;
  addCharacter('\'');
  size_t start = length_;
  const char* at = quoted.text;
  for (; *at && (length_ - start < kLongest || (*at & 0xC0) == 0x80); ++at) {
    auto byte = static_cast<unsigned char>(*at);
    if (byte >= ' ' && byte != 0x7F) {
      addCharacter(*at);
      continue;
    }
    addPart("\\x");
    addCharacter("0123456789abcdef"[byte >> 4]);
    addCharacter("0123456789abcdef"[byte & 15]);
  }
  addPart(*at ? "...'" : "'");
}

[[gnu::noinline]] void Text::addPart(DimList list) {
  addCharacter('[');
  for (size_t axis = 0; axis < list.rank; ++axis)
    add(axis ? ", " : "", list.dims[axis]);
  addCharacter(']');
}

[[gnu::noinline]] void Text::addPart(Item item) {
  for (size_t at = 0; at < item.length; ++at)
    addCharacter(item.begin[at]);
}

bool equal(const char* left, const char* right) {
  while (*left && *left == *right)
    ++left, ++right;
  return *left == *right;
}

bool takeItem(const char*& list, Item& item) {
  while (*list == ',')
    ++list;
  item = {list, 0};
  for (; *list && *list != ','; ++list)
    ++item.length;
  return item.length > 0;
}

bool listHas(const char* list, Item item) {
  for (Item other = {}; takeItem(list, other);) {
    size_t same = 0;
    while (same < item.length && same < other.length && item.begin[same] == other.begin[same])
      ++same;
    if (same == item.length && same == other.length)
      return true;
  }
  return false;
}

bool listHasAll(const char* list, const char* wanted) {
  for (Item item = {}; takeItem(wanted, item);)
    if (!listHas(list, item))
      return false;
  return true;
}

} // namespace wherry::runtime
