// What a driver made of a module's kernels, kept between processes. It is only ever a saving: a
// file that is missing, damaged or cannot be written is no error.
#pragma once

#include "runtime/bytes.h"

namespace wherry::runtime::gpu {

class DiskCache {
public:
  /// `folder` is the caller's choice, or null for the usual place.
  DiskCache(const char* folder, uint64_t key);
  ~DiskCache();
  DiskCache(const DiskCache&) = delete;
  DiskCache& operator=(const DiskCache&) = delete;

  bool enabled() const { return path_[0] != 0; }
  /// Empty unless a whole file is there. Drivers do not check what they are given, so this does.
  Bytes contents() const { return contents_; }
  void save(Bytes contents);

private:
  struct Header {
    uint64_t key, checksum;
  };

  char path_[1024] = {};
  uint64_t key_;
  Bytes file_, contents_;
};

} // namespace wherry::runtime::gpu
