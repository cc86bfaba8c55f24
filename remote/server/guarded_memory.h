// The memory of a strict server: each block starts poisoned, and ends where a page starts that may
// be neither read nor written. So a block is aligned only as far as its size is.
#pragma once

#include "remote/server/poison.h"
#include "runtime/bytes.h"
#include "runtime/platform/platform.h"

#include <wherry/runtime.h>

namespace wherry::server {

// QEMU 7.2 reads a whole AVX register where an instruction such as vcvtdq2pd reads half of one.
#ifdef __x86_64__
constexpr size_t kSlackBytes = 32;
#else
constexpr size_t kSlackBytes = 0;
#endif

inline void* allocateGuarded(size_t bytes, size_t alignment = 1) {
  size_t page = platform::pageBytes(), body = runtime::roundUp(bytes + kSlackBytes, page);
  auto* pages =
      static_cast<char*>(bytes > PTRDIFF_MAX ? nullptr : platform::allocatePages(body + page));
  if (!pages)
    return nullptr;
  if (platform::protectPages(pages + body, page, platform::kNoAccess) < 0) {
    platform::freePages(pages, body + page);
    return nullptr;
  }
  bytes = runtime::roundUp(bytes + kSlackBytes, alignment);
  poison(pages + body - bytes, bytes);
  return pages + body - bytes;
}

inline void releaseGuarded(void* memory, size_t bytes) {
  size_t page = platform::pageBytes();
  platform::freePages(static_cast<char*>(memory) -
                          (reinterpret_cast<uintptr_t>(memory) & (page - 1)),
                      runtime::roundUp(bytes + kSlackBytes, page) + page);
}

/// Gives an instance's outputs guarded blocks for one call. The room that the instance has for them
/// follows its arena, so while they are away it shows a write past the arena's end.
class GuardedOutputs {
public:
  /// The instance has been prepared, with no output bound. `sizeOf` gives a tensor's bytes.
  void bind(wherry_instance* instance, size_t count, size_t (*sizeOf)(const DLTensor&)) {
    outputs_ = static_cast<Output*>(allocateGuarded(count * sizeof(Output)));
    instance_ = instance;
    count_ = outputs_ ? count : 0;
    for (size_t at = 0; at < count_; ++at) {
      outputs_[at] = {};
      // An output whose shape depends on data lies in the arena, and cannot be bound.
      DLTensor tensor;
      if (wherry_instance_get_output(instance, at, &tensor, nullptr) != WHERRY_OK)
        continue;
      size_t bytes = sizeOf(tensor);
      outputs_[at] = {tensor.data, allocateGuarded(bytes), bytes};
      tensor.data = outputs_[at].block;
      if (tensor.data)
        wherry_instance_bind_output(instance, at, &tensor, nullptr);
    }
    // After an equal call, even such an output has a shape.
    if (wherry_instance_prepare(instance, nullptr) != WHERRY_OK) {
      release();
      return;
    }
    for (size_t at = 0; at < count_; ++at)
      poison(outputs_[at].room, outputs_[at].watched());
  }

  /// Unbinds them. False if a run wrote past the end of the arena.
  bool release() {
    bool intact = true;
    for (size_t at = 0; at < count_; ++at) {
      const Output& output = outputs_[at];
      if (!output.block)
        continue;
      wherry_instance_bind_output(instance_, at, nullptr, nullptr);
      releaseGuarded(output.block, output.bytes);
      // The room moves if the arena grows.
      DLTensor now;
      if (wherry_instance_get_output(instance_, at, &now, nullptr) == WHERRY_OK &&
          now.data == output.room)
        intact &= isPoison(output.room, output.watched());
    }
    if (outputs_)
      releaseGuarded(outputs_, count_ * sizeof(Output));
    *this = {};
    return intact;
  }

private:
  struct Output {
    void *room, *block;
    size_t bytes;

    size_t watched() const { return bytes < 1024 ? bytes : 1024; }
  };

  wherry_instance* instance_ = nullptr;
  Output* outputs_ = nullptr;
  size_t count_ = 0;
};

} // namespace wherry::server
