// XXH64 with seed 0, which runs at the speed of memory on any 64-bit CPU, with no vector code.
#pragma once

#include "runtime/bytes.h"

namespace wherry::runtime {

class Checksum {
public:
  static constexpr size_t kStripeBytes = 32;

  /// Every piece but the last is of whole stripes, and the last lasts until value().
  Checksum& add(Bytes piece);
  uint64_t value() const;

private:
  static constexpr uint64_t kPrime1 = 0x9E3779B185EBCA87, kPrime2 = 0xC2B2AE3D27D4EB4F,
                            kPrime3 = 0x165667B19E3779F9, kPrime4 = 0x85EBCA77C2B2AE63,
                            kPrime5 = 0x27D4EB2F165667C5;

  static uint64_t absorb(uint64_t lane, uint64_t word);

  uint64_t lanes_[4] = {kPrime1 + kPrime2, kPrime2, 0, -kPrime1};
  uint64_t bytes_ = 0;
  Bytes rest_;
};

} // namespace wherry::runtime
