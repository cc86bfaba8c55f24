#include "driver/cache.h"

#include "base/error.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <vector>

namespace wherry {
namespace {

namespace fs = std::filesystem;

constexpr uint32_t kDefaultLimitMegabytes = 2048;
constexpr std::string_view kDraftPrefix = "wherry-draft-";

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

/// Closed if the folder is held in a way that rules this out, or has gone meanwhile.
Descriptor lock(const Path& folder, int operation) {
  Descriptor descriptor(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  // On a file system without locks the cache still works, and is never trimmed.
  if (!descriptor || (flock(descriptor.get(), operation) != 0 && operation != LOCK_SH))
    return Descriptor();
  struct stat held, named;
  bool same = fstat(descriptor.get(), &held) == 0 && stat(folder.c_str(), &named) == 0 &&
              held.st_ino == named.st_ino;
  return same ? std::move(descriptor) : Descriptor();
}

bool removeUnlessHeld(const Path& folder) {
  Descriptor held = lock(folder, LOCK_EX | LOCK_NB);
  std::error_code error;
  return held && fs::remove_all(folder, error) > 0 && !error;
}

uint64_t bytesIn(const Path& folder) {
  uint64_t bytes = 0;
  std::error_code error;
  for (fs::directory_iterator file(folder, error), end; file != end; file.increment(error))
    if (uint64_t size = file->file_size(error); !error)
      bytes += size;
  return bytes;
}

/// The name of the empty file that vouches for what the others hold now.
Path sealOf(const Path& folder) {
  uint64_t checksum = 0;
  std::error_code error;
  for (fs::directory_iterator file(folder, error), end; file != end; file.increment(error))
    if (file->path().extension() != ".xxh3" && access(file->path().c_str(), R_OK) == 0) {
      FileContents contents(*file);
      checksum += XXH3_64bits(contents.bytes().data(), contents.bytes().size());
    }
  return folder / format("{:016x}.xxh3", checksum);
}

} // namespace

CacheEntry::~CacheEntry() {
  if (std::error_code ignored; lock_ && isDraft_)
    fs::remove_all(folder_, ignored);
}

Cache Cache::fromEnvironment() {
  uint32_t megabytes = kDefaultLimitMegabytes;
  std::string text = environment("WHERRY_CACHE_MB");
  if (!text.empty()) {
    auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), megabytes);
    if (error != std::errc() || *end)
      throw Error(format("WHERRY_CACHE_MB is {}", quote(text)),
                  "set it to a whole number of megabytes, such as 2048");
  }
  Path root = environment("WHERRY_CACHE");
  if (root.empty() && !environment("XDG_CACHE_HOME").empty())
    root = Path(environment("XDG_CACHE_HOME")) / "wherry";
  if (root.empty() && !environment("HOME").empty())
    root = Path(environment("HOME")) / ".cache/wherry";
  // WHERRY_CACHE may name a folder with other things in it, so we trim only one of our own.
  return {root.empty() ? Path() : root / "compiled-v1", uint64_t{megabytes} << 20, text.empty()};
}

std::optional<CacheEntry> Cache::find(const std::string& key) const {
  Descriptor held = folder_.empty() ? Descriptor() : lock(folder_ / key, LOCK_SH);
  if (!held)
    return std::nullopt;
  if (std::error_code ignored; !fs::exists(sealOf(folder_ / key), ignored)) {
    held.close();
    removeUnlessHeld(folder_ / key);
    return std::nullopt;
  }
  futimens(held.get(), nullptr);
  return CacheEntry(folder_ / key, std::move(held));
}

CacheEntry Cache::draft() const {
  std::error_code ignored;
  fs::create_directories(folder_, ignored);
  for (const Path& parent : {folder_, Path(environment("TMPDIR")), Path("/tmp")}) {
    // Another process may trim a new draft away before we hold it.
    for (int attempt = 0; attempt < 100 && !parent.empty(); ++attempt) {
      std::string name = (parent / kDraftPrefix).string() + "XXXXXX";
      if (!mkdtemp(name.data()))
        break;
      if (CacheEntry entry(name, lock(name, LOCK_SH)); entry.lock_) {
        entry.isDraft_ = true;
        return entry;
      }
    }
  }
  throw Error(format("cannot write to the compile cache, {}, or to a temporary folder: {}",
                     quote(folder_.string()), std::strerror(errno)),
              "set WHERRY_CACHE to a folder that you may write to");
}

void Cache::publish(CacheEntry& draft, const std::string& key) const {
  if (folder_.empty())
    return;
  Path place = folder_ / key;
  if ((stretches_ || bytesIn(draft.folder_) <= limitBytes_) &&
      Descriptor(open(sealOf(draft.folder_).c_str(), O_CREAT | O_CLOEXEC, 0666)) &&
      rename(draft.folder_.c_str(), place.c_str()) == 0) {
    draft.folder_ = place;
    draft.isDraft_ = false;
  }
  trim();
}

void Cache::trim() const {
  std::vector<std::tuple<fs::file_time_type, Path, uint64_t>> entries;
  uint64_t total = 0;
  std::error_code error;
  for (fs::directory_iterator item(folder_, error), end; item != end; item.increment(error)) {
    if (item->path().filename().string().starts_with(kDraftPrefix)) {
      removeUnlessHeld(*item);
      continue;
    }
    total += std::get<2>(entries.emplace_back(item->last_write_time(error), *item, bytesIn(*item)));
  }
  std::ranges::sort(entries);
  uint64_t limit = limitBytes_;
  for (const auto& [used, folder, bytes] : entries)
    limit = std::max(limit, stretches_ ? 2 * bytes : 0);
  for (const auto& [used, folder, bytes] : entries)
    if (total > limit && removeUnlessHeld(folder))
      total -= bytes;
}

} // namespace wherry
