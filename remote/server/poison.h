// Fresh memory is zeros under an emulator, and anything on a device. Zeros hide a read of what was
// never written, so it is filled with a pattern that is NaN in every float type.
#pragma once

#include <stddef.h>
#include <stdint.h>

namespace wherry::server {

constexpr uint32_t kPoison = 0x7FF57FF5;

inline uint8_t poisonAt(const uint8_t* byte) {
  return kPoison >> reinterpret_cast<uintptr_t>(byte) % 4 * 8 & 0xFF;
}

inline void poison(void* memory, size_t bytes) {
  using Word [[gnu::may_alias]] = uint32_t;
  auto *at = static_cast<uint8_t*>(memory), *end = at + bytes;
  for (; at < end && reinterpret_cast<uintptr_t>(at) % 4 != 0; ++at)
    *at = poisonAt(at);
  for (; end - at >= 4; at += 4)
    *reinterpret_cast<Word*>(at) = kPoison;
  for (; at < end; ++at)
    *at = poisonAt(at);
}

inline bool isPoison(const void* memory, size_t bytes) {
  for (const auto* at = static_cast<const uint8_t*>(memory); bytes > 0; --bytes, ++at)
    if (*at != poisonAt(at))
      return false;
  return true;
}

} // namespace wherry::server
