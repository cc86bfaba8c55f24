// First-fit allocation from one fixed region.
#pragma once

#include <stddef.h>
#include <stdint.h>

namespace wherry::server {

class Pool {
public:
  Pool(void* memory, size_t bytes)
      : begin_(aligned(reinterpret_cast<uintptr_t>(memory))),
        end_(reinterpret_cast<uintptr_t>(memory) + bytes) {}

  bool holds(const void* memory) const {
    auto address = reinterpret_cast<uintptr_t>(memory);
    return address > begin_ && address <= end_;
  }

  /// Aligned to 16 bytes, or null.
  void* allocate(size_t bytes) {
    uintptr_t gap = begin_;
    for (Block** link = &blocks_;; link = &(*link)->next) {
      uintptr_t limit = *link ? reinterpret_cast<uintptr_t>(*link) : end_;
      if (gap + sizeof(Block) <= limit && bytes <= limit - gap - sizeof(Block)) {
        auto* block = reinterpret_cast<Block*>(gap);
        *block = {*link, bytes};
        *link = block;
        return block + 1;
      }
      if (!*link)
        return nullptr;
      gap = aligned(limit + sizeof(Block) + (*link)->bytes);
    }
  }

  /// Null is allowed.
  void release(void* memory) {
    for (Block** link = &blocks_; *link; link = &(*link)->next) {
      if (*link + 1 == memory) {
        *link = (*link)->next;
        return;
      }
    }
  }

private:
  struct alignas(16) Block {
    Block* next; ///< Blocks are listed in order of address.
    size_t bytes;
  };

  static uintptr_t aligned(uintptr_t address) { return (address + 15) & ~uintptr_t{15}; }

  uintptr_t begin_, end_;
  Block* blocks_ = nullptr;
};

} // namespace wherry::server
