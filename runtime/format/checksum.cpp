#include "runtime/format/checksum.h"

namespace wherry::runtime {
namespace {

template <int bits>
uint64_t rotated(uint64_t value) {
  return value << bits | value >> (64 - bits);
}

} // namespace

uint64_t Checksum::absorb(uint64_t lane, uint64_t word) {
  return rotated<31>(lane + word * kPrime2) * kPrime1;
}

Checksum& Checksum::add(Bytes piece) {
  size_t whole = piece.size & -kStripeBytes;
  auto [a, b, c, d] = lanes_;
  for (size_t at = 0; at < whole; at += kStripeBytes) {
    uint64_t words[4];
    __builtin_memcpy(words, piece.data + at, sizeof words);
    a = absorb(a, words[0]);
    b = absorb(b, words[1]);
    c = absorb(c, words[2]);
    d = absorb(d, words[3]);
  }
  lanes_[0] = a;
  lanes_[1] = b;
  lanes_[2] = c;
  lanes_[3] = d;
  bytes_ += piece.size;
  rest_ = piece.part(whole, piece.size - whole);
  return *this;
}

uint64_t Checksum::value() const {
  uint64_t hash = kPrime5;
  if (bytes_ >= kStripeBytes) {
    hash = rotated<1>(lanes_[0]) + rotated<7>(lanes_[1]) + rotated<12>(lanes_[2]) +
           rotated<18>(lanes_[3]);
    for (uint64_t lane : lanes_)
      hash = (hash ^ absorb(0, lane)) * kPrime1 + kPrime4;
  }
  hash += bytes_;
  size_t at = 0;
  for (; rest_.holds(at, 8); at += 8)
    hash = rotated<27>(hash ^ absorb(0, rest_.read<uint64_t>(at))) * kPrime1 + kPrime4;
  for (; rest_.holds(at, 4); at += 4)
    hash = rotated<23>(hash ^ rest_.read<uint32_t>(at) * kPrime1) * kPrime2 + kPrime3;
  for (; rest_.holds(at, 1); ++at)
    hash = rotated<11>(hash ^ rest_.read<uint8_t>(at) * kPrime5) * kPrime1;
  hash = (hash ^ hash >> 33) * kPrime2;
  hash = (hash ^ hash >> 29) * kPrime3;
  return hash ^ hash >> 32;
}

} // namespace wherry::runtime
