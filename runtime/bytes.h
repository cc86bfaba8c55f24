// A view of bytes from a file. No offset in a file is trusted, so every access is checked.
#pragma once

#include <stddef.h>
#include <stdint.h>

namespace wherry::runtime {

struct Bytes {
  const char* data = nullptr;
  size_t size = 0;

  bool holds(uint64_t offset, uint64_t length) const {
    return offset <= size && length <= size - offset;
  }

  /// Has no data if it would lie outside.
  Bytes part(uint64_t offset, uint64_t length) const {
    return data && holds(offset, length) ? Bytes{data + offset, static_cast<size_t>(length)}
                                         : Bytes{};
  }

  /// At any alignment. Zeros if it would lie outside.
  template <typename T>
  T read(uint64_t offset) const {
    T value = {};
    if (holds(offset, sizeof value))
      __builtin_memcpy(&value, data + offset, sizeof value);
    return value;
  }

  /// The text that starts there, or null if it does not end inside.
  const char* text(uint64_t offset) const {
    for (uint64_t at = offset; at < size; ++at)
      if (!data[at])
        return data + offset;
    return nullptr;
  }
};

constexpr uint64_t roundUp(uint64_t value, uint64_t powerOfTwo) {
  return (value + powerOfTwo - 1) & -powerOfTwo;
}

} // namespace wherry::runtime
