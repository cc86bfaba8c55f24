// The services that an app may give an instance, in place of the system's.
#pragma once

#include "runtime/platform/platform.h"
#include "runtime/text.h"
#include "runtime/thread_pool.h"

#include <wherry/runtime.h>

namespace wherry::runtime {

class Host {
public:
  explicit Host(const wherry_instance_options& options)
      : context_(options.context), log_(options.log), allocate_(options.allocate),
        release_(options.release) {}

  /// Null if there is none. It holds anything.
  char* allocate(size_t bytes) const {
    return static_cast<char*>(allocate_ ? allocate_(context_, bytes ? bytes : 1, kAlignment)
                                        : platform::allocatePages(bytes));
  }

  /// For a block that grows by doubling, whose second half may never be touched. A model has
  /// dozens, and to round each up to huge pages could more than double their memory.
  char* allocateGrowing(size_t bytes) const {
    if (allocate_)
      return allocate(bytes);
    void* pages = platform::allocateSmallPages(bytes);
    if (pages)
      platform::preferHugePages(pages, bytes / 2);
    return static_cast<char*>(pages);
  }

  /// Null is allowed.
  void release(void* memory, size_t bytes) const {
    if (!release_)
      platform::freePages(memory, bytes);
    else if (memory)
      release_(context_, memory, bytes ? bytes : 1);
  }

  /// The parts are those that Text takes.
  template <typename... Parts>
  void log(int32_t level, Parts... parts) const {
    if (!log_)
      return;
    char message[sizeof(wherry_error)];
    Text(message).add(parts...);
    log_(context_, level, message);
  }

private:
  static constexpr size_t kAlignment = ThreadPool::kApart;

  void* context_;
  decltype(wherry_instance_options::log) log_;
  decltype(wherry_instance_options::allocate) allocate_;
  decltype(wherry_instance_options::release) release_;
};

} // namespace wherry::runtime
