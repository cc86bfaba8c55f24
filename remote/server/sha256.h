// SHA-256 (FIPS 180-4) for the device server, which links no library.
#pragma once

#include "remote/protocol.h"

namespace wherry::server {

class Sha256 {
public:
  Sha256& add(const void* data, size_t bytes);
  /// Whether all that was added has this hash. Nothing may be added after it.
  bool matches(const uint8_t* hash);

private:
  void compress(const uint8_t* block);

  uint32_t state_[8] = {0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a,
                        0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19};
  uint8_t pending_[64];
  uint64_t bytes_ = 0;
};

} // namespace wherry::server
