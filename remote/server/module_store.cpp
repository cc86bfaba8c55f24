#include "remote/server/module_store.h"

#include "remote/server/sha256.h"
#include "runtime/platform/platform.h"

namespace wherry::server {
namespace {

constexpr size_t kMaxStoredModules = 256;
constexpr uint64_t kMaxStoredBytes = uint64_t{1} << 30;
constexpr long kBrokenMessage = -71; // EPROTO

/// The file `index` lists these, oldest first.
struct StoredModule {
  uint8_t hash[remote::kHashBytes];
  uint64_t bytes;
};

} // namespace

FixedText& FixedText::operator<<(const char* text) {
  while (*text && length_ + 1 < sizeof text_)
    text_[length_++] = *text++;
  text_[length_] = 0;
  return *this;
}

FixedText& FixedText::hex(const void* data, size_t bytes) {
  constexpr const char* kDigits = "0123456789abcdef";
  for (size_t i = 0; i < bytes; ++i) {
    uint8_t byte = static_cast<const uint8_t*>(data)[i];
    char pair[] = {kDigits[byte >> 4], kDigits[byte & 15], 0};
    *this << pair;
  }
  return *this;
}

FixedText ModuleStore::pathOf(const uint8_t* hash) const {
  FixedText path;
  (path << folder_ << "/").hex(hash, remote::kHashBytes);
  return path;
}

bool ModuleStore::holds(const uint8_t* hash) const {
  long file = platform::openToRead(pathOf(hash).text());
  if (file < 0)
    return false;
  Sha256 digest;
  uint8_t block[1 << 16];
  for (long got; (got = platform::read(file, block, sizeof block)) > 0;)
    digest.add(block, got);
  platform::close(file);
  return digest.matches(hash);
}

template <typename Fill>
long ModuleStore::replace(const FixedText& path, const Fill& fill) {
  uint32_t process = platform::processId();
  FixedText temporary = path;
  (temporary << ".").hex(&process, sizeof process);
  long file = platform::createFile(temporary.text());
  if (file < 0)
    return file;
  long result = fill(file);
  platform::close(file);
  if (result >= 0)
    result = platform::renameFile(temporary.text(), path.text());
  if (result < 0)
    platform::removeFile(temporary.text());
  return result;
}

void ModuleStore::makeFolders() {
  FixedText parent;
  for (const char* next = folder_; *next; ++next) {
    char letter[] = {*next, 0};
    parent << letter;
    if (next[1] == '/' || next[1] == 0)
      platform::makeFolder(parent.text());
  }
}

void ModuleStore::makeRoom(const uint8_t* hash, uint64_t bytes) {
  FixedText index;
  index << folder_ << "/index";
  StoredModule stored[kMaxStoredModules + 1];
  size_t count = 0;
  if (long file = platform::openToRead(index.text()); file >= 0) {
    while (count < kMaxStoredModules &&
           platform::read(file, &stored[count], sizeof *stored) == sizeof *stored)
      count += !sameBytes(stored[count].hash, hash, remote::kHashBytes);
    platform::close(file);
  }
  __builtin_memcpy(stored[count].hash, hash, remote::kHashBytes);
  stored[count].bytes = bytes;

  size_t kept = count++;
  while (kept > 0 && count - kept < kMaxStoredModules &&
         (bytes += stored[kept - 1].bytes) <= kMaxStoredBytes)
    --kept;
  for (size_t i = 0; i < kept; ++i)
    platform::removeFile(pathOf(stored[i].hash).text());
  replace(index, [&](int file) {
    return platform::writeWhole(file, stored + kept, (count - kept) * sizeof *stored);
  });
}

Failure ModuleStore::receive(const uint8_t* hash, Reader& message) {
  if (textLength(folder_) > kMaxFolderLength)
    return {"the path of the device's module store is too long"};
  makeFolders();
  uint64_t bytes = message.remaining();
  long result = replace(pathOf(hash), [&](int file) {
    Sha256 digest;
    uint8_t block[1 << 16];
    while (message.remaining() > 0) {
      size_t step = message.remaining() < sizeof block ? message.remaining() : sizeof block;
      if (!message.bytes(block, step))
        return kBrokenMessage;
      digest.add(block, step);
      if (long result = platform::writeWhole(file, block, step); result < 0)
        return result;
    }
    // Boards lose power, and a name that promises these bytes must not outlive them.
    return message.finish() && digest.matches(hash) ? platform::syncFile(file) : kBrokenMessage;
  });
  if (result >= 0) {
    makeRoom(hash, bytes);
    return {};
  }
  if (result == kBrokenMessage)
    return kWrongHash;
  failure_.clear();
  failure_ << "the device cannot store the module in " << folder_ << ": "
           << platform::errorText(result);
  return {failure_.text(), "make room on the device; anything in that folder may be removed"};
}

} // namespace wherry::server
