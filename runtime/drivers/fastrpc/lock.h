// A lock for both sides of FastRPC, neither of which has a C++ library.
#pragma once

#include "runtime/platform/platform.h"

namespace wherry::fastrpc {

/// Holds `word`, which is 0 while it is free, until the end of the scope.
class Lock {
public:
  explicit Lock(uint32_t& word) : word_(word) {
    while (__atomic_exchange_n(&word_, 1, __ATOMIC_ACQUIRE))
      platform::waitWhileEqual(&word_, 1);
  }
  Lock(const Lock&) = delete;
  Lock& operator=(const Lock&) = delete;
  ~Lock() {
    __atomic_store_n(&word_, 0, __ATOMIC_RELEASE);
    platform::wakeAll(&word_);
  }

private:
  uint32_t& word_;
};

} // namespace wherry::fastrpc
