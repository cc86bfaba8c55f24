#include "remote/server/sha256.h"

namespace wherry::server {
namespace {

/// The first 32 bits after the point of the cube roots of the first 64 primes.
constexpr uint32_t kRoundConstants[64] = {
    0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
    0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
    0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
    0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
    0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
    0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
    0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
    0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2};

constexpr uint32_t rotated(uint32_t word, int bits) { return word >> bits | word << (32 - bits); }

} // namespace

void Sha256::compress(const uint8_t* block) {
  uint32_t w[64];
  __builtin_memcpy(w, block, 64);
  for (int t = 0; t < 16; ++t)
    w[t] = __builtin_bswap32(w[t]);
  for (int t = 16; t < 64; ++t)
    w[t] = w[t - 16] + (rotated(w[t - 15], 7) ^ rotated(w[t - 15], 18) ^ w[t - 15] >> 3) +
           w[t - 7] + (rotated(w[t - 2], 17) ^ rotated(w[t - 2], 19) ^ w[t - 2] >> 10);
  auto [a, b, c, d, e, f, g, h] = state_;
  for (int t = 0; t < 64; ++t) {
    uint32_t first = h + (rotated(e, 6) ^ rotated(e, 11) ^ rotated(e, 25)) + ((e & f) ^ (~e & g)) +
                     kRoundConstants[t] + w[t];
    uint32_t second =
        (rotated(a, 2) ^ rotated(a, 13) ^ rotated(a, 22)) + ((a & b) ^ (a & c) ^ (b & c));
    h = g, g = f, f = e, e = d + first, d = c, c = b, b = a, a = first + second;
  }
  const uint32_t worked[] = {a, b, c, d, e, f, g, h};
  for (int at = 0; at < 8; ++at)
    state_[at] += worked[at];
}

Sha256& Sha256::add(const void* data, size_t bytes) {
  for (const auto* next = static_cast<const uint8_t*>(data); bytes > 0;) {
    size_t held = bytes_ % 64, step = 64 - held < bytes ? 64 - held : bytes;
    if (step < 64)
      __builtin_memcpy(pending_ + held, next, step);
    if (held + step == 64)
      compress(step < 64 ? pending_ : next);
    next += step, bytes -= step, bytes_ += step;
  }
  return *this;
}

bool Sha256::matches(const uint8_t* hash) {
  constexpr uint8_t kPadding[64] = {0x80};
  uint64_t bits = __builtin_bswap64(bytes_ * 8);
  add(kPadding, 64 - (bytes_ + sizeof bits) % 64);
  add(&bits, sizeof bits);
  for (uint32_t& word : state_)
    word = __builtin_bswap32(word);
  return __builtin_memcmp(state_, hash, remote::kHashBytes) == 0;
}

} // namespace wherry::server
