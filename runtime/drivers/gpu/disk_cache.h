// What a driver made of a module's kernels, kept between processes. It is only ever a saving: a
// file that is missing, damaged or cannot be written is no error.
//
// The folder has a fixed set of names, its slots, so it is bounded without ever being listed. The
// entries that were saved first make room for new ones.
#pragma once

#include "runtime/bytes.h"

namespace wherry::runtime::gpu {

class DiskCache {
public:
  static constexpr size_t kSlots = 128;
  static constexpr uint64_t kMostBytes = 256 << 20;

  /// `folder` is the caller's choice, or null for the usual place.
  DiskCache(const char* folder, uint64_t key);
  ~DiskCache() { dropContents(); }
  DiskCache(const DiskCache&) = delete;
  DiskCache& operator=(const DiskCache&) = delete;

  /// Empty unless a whole entry is there. Drivers do not check what they are given, so this does.
  Bytes contents() const { return contents_; }
  void dropContents();
  bool wantsContents() const { return folder_[0] && !contents_.data; }
  void save(Bytes contents);

private:
  struct Header {
    /// `serial` is higher than that of any entry that was there when this one was saved.
    uint64_t key, serial, contentsHash, ownHash;

    uint64_t hash() const;
  };

  struct Path {
    char text[1056];
  };

  /// The slots are tried in an order that starts from the key.
  Path pathOf(size_t turn, const char* ending = ".kernels") const;
  /// The slot's file, or a negative number. A damaged header reads as zeros.
  long open(size_t turn, Header& header, uint64_t& bytes) const;
  /// Removes entries until a slot and so many bytes are free, and gives that slot.
  size_t makeRoom(uint64_t bytes, uint64_t& serial) const;

  char folder_[1024] = {};
  uint64_t key_;
  Bytes contents_;
};

} // namespace wherry::runtime::gpu
