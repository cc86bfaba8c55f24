// The compile cache: a folder for each key, shared by any number of processes.
//
// An entry is filled as a draft and then renamed into place, so it is never seen half made. Whoever
// uses a draft or an entry holds a shared flock on it, which the kernel drops if they are killed.
// It also holds an empty file named for the checksum of the others, so damage makes it a miss.
// Trimming removes only what nobody holds: abandoned drafts, then the least recently used entries.
#pragma once

#include "base/os/descriptor.h"
#include "base/os/file.h"

#include <optional>
#include <string>

namespace wherry {

class CacheEntry {
public:
  CacheEntry(CacheEntry&&) = default;
  ~CacheEntry();

  const Path& folder() const { return folder_; }

private:
  friend class Cache;
  CacheEntry(Path folder, Descriptor lock) : folder_(std::move(folder)), lock_(std::move(lock)) {}

  Path folder_;
  Descriptor lock_;
  bool isDraft_ = false;
};

class Cache {
public:
  /// If it `stretches`, it also has room for twice its largest entry.
  Cache(Path folder, uint64_t limitBytes, bool stretches = false)
      : folder_(std::move(folder)), limitBytes_(limitBytes), stretches_(stretches) {}
  /// In WHERRY_CACHE or the user's cache folder, and limited by WHERRY_CACHE_MB.
  static Cache fromEnvironment();

  std::optional<CacheEntry> find(const std::string& key) const;
  /// An empty folder, which goes with the entry unless it is published. Where the cache cannot be
  /// written it is a temporary one, so that a read-only home costs time and nothing else.
  CacheEntry draft() const;
  /// Moves the draft, unless another process was first. It stays usable either way.
  void publish(CacheEntry& draft, const std::string& key) const;

private:
  void trim() const;

  Path folder_;
  uint64_t limitBytes_;
  bool stretches_;
};

} // namespace wherry
