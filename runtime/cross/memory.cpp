// The functions that a compiler calls to copy and fill, for code that has no C library.
#include <stddef.h>
#include <stdint.h>

extern "C" {

using Word [[gnu::may_alias]] = uintptr_t;

void* memmove(void* to, const void* from, size_t bytes) {
  auto* out = static_cast<char*>(to);
  const auto* in = static_cast<const char*>(from);
  auto outAt = reinterpret_cast<uintptr_t>(to), inAt = reinterpret_cast<uintptr_t>(from);
  if (outAt - inAt < bytes) {
    while (bytes--)
      out[bytes] = in[bytes];
    return to;
  }
  size_t at = 0;
  if ((outAt | inAt) % sizeof(Word) == 0)
    for (; bytes - at >= sizeof(Word); at += sizeof(Word))
      *reinterpret_cast<Word*>(out + at) = *reinterpret_cast<const Word*>(in + at);
  for (; at < bytes; ++at)
    out[at] = in[at];
  return to;
}

void* memcpy(void* to, const void* from, size_t bytes) { return memmove(to, from, bytes); }

void* memset(void* to, int value, size_t bytes) {
  auto* out = static_cast<char*>(to);
  size_t at = 0;
  if (reinterpret_cast<uintptr_t>(to) % sizeof(Word) == 0)
    for (; bytes - at >= sizeof(Word); at += sizeof(Word))
      *reinterpret_cast<Word*>(out + at) = UINTPTR_MAX / 0xFF * static_cast<uint8_t>(value);
  for (; at < bytes; ++at)
    out[at] = static_cast<char>(value);
  return to;
}

int memcmp(const void* left, const void* right, size_t bytes) {
  const auto *a = static_cast<const uint8_t*>(left), *b = static_cast<const uint8_t*>(right);
  for (size_t at = 0; at < bytes; ++at)
    if (a[at] != b[at])
      return a[at] - b[at];
  return 0;
}

#if defined(__hexagon__)
void* copyAligned(void* to, const void* from,
                  size_t bytes) asm("__hexagon_memcpy_likely_aligned_min32bytes_mult8bytes");
void* copyAligned(void* to, const void* from, size_t bytes) { return memmove(to, from, bytes); }
#endif

} // extern "C"
