// Messages and lists of names, in fixed buffers.
#pragma once

#include <stddef.h>
#include <stdint.h>

namespace wherry::runtime {

/// A user's text. It is written in single quotes, with control characters escaped.
struct Quoted {
  const char* text;
};

/// Is written as "[1, 3, 224, 224]".
struct DimList {
  const int64_t* dims;
  size_t rank;
};

/// One name of a list with commas.
struct Item {
  const char* begin;
  size_t length;
};

/// Appends to a buffer, which always ends with a zero byte. What does not fit is dropped.
class Text {
public:
  /// Drops everything.
  Text() = default;
  template <size_t capacity>
  explicit Text(char (&buffer)[capacity]) : buffer_(buffer), room_(capacity - 1) {
    buffer[0] = 0;
  }

  template <typename... Parts>
  Text& add(Parts... parts) {
    (addPart(parts), ...);
    return *this;
  }

  /// Extends a list with commas.
  void addItem(const char* name) { add(length_ ? "," : "", name); }

  const char* text() const { return buffer_ ? buffer_ : ""; }

private:
  void addCharacter(char character);
  void addPart(const char* text);
  void addPart(int64_t number);
  void addPart(Quoted quoted);
  void addPart(DimList list);
  void addPart(Item item);

  char* buffer_ = nullptr;
  size_t room_ = 0;
  size_t length_ = 0;
};

bool equal(const char* left, const char* right);

/// Takes the first name off a list with commas. False if there is none.
bool takeItem(const char*& list, Item& item);
bool listHas(const char* list, Item item);
bool listHasAll(const char* list, const char* wanted);

} // namespace wherry::runtime
