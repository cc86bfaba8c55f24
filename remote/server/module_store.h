// Modules kept on the device under their hashes, which it checks. A file appears there whole or not
// at all, and the oldest go when there are too many. Several servers may share one folder.
#pragma once

#include "remote/server/core.h"

namespace wherry::server {

/// Text built in place. What does not fit is dropped.
class FixedText {
public:
  FixedText& operator<<(const char* text);
  FixedText& hex(const void* data, size_t bytes);
  const char* text() const { return text_; }
  void clear() { text_[length_ = 0] = 0; }

private:
  char text_[1024] = {};
  size_t length_ = 0;
};

constexpr Failure kWrongHash = {
    "the module that arrived does not have the hash that it was sent under",
    "check the link and the memory at both ends, and send it again", Cause::Module};

class ModuleStore {
public:
  static constexpr size_t kMaxFolderLength = 800;

  explicit ModuleStore(const char* folder) : folder_(folder) {}

  FixedText pathOf(const uint8_t* hash) const;

  /// Whether the file under that hash is there, and has it.
  bool holds(const uint8_t* hash) const;

  /// Stores the rest of `message`, if it has that hash.
  Failure receive(const uint8_t* hash, Reader& message);

private:
  /// Writes beside `path`, through `fill(file)`, and renames. Returns a negative errno or 0.
  template <typename Fill>
  long replace(const FixedText& path, const Fill& fill);
  void makeFolders();
  void makeRoom(const uint8_t* hash, uint64_t bytes);

  const char* folder_;
  FixedText failure_;
};

} // namespace wherry::server
