#include "runtime/drivers/gpu/disk_cache.h"

#include "runtime/drivers/gpu/device.h"

namespace wherry::runtime::gpu {
namespace {

bool addCacheFolder(Text& path, const char* chosen) {
  chosen = chosen ? chosen : platform::variable("WHERRY_GPU_CACHE");
  if (chosen) {
    path.add(chosen);
    return *chosen && !equal(chosen, "off");
  }
  constexpr const char* kPlaces[][2] = {
      {"WHERRY_CACHE", "/gpu"}, {"XDG_CACHE_HOME", "/wherry/gpu"}, {"HOME", "/.cache/wherry/gpu"}};
  for (const auto& place : kPlaces)
    if (const char* root = platform::variable(place[0])) {
      path.add(root, place[1]);
      return true;
    }
  return false;
}

} // namespace

DiskCache::DiskCache(const char* folder, uint64_t key) : key_(key) {
  Text path(path_);
  if (!addCacheFolder(path, folder) || lengthOf(path_) > sizeof path_ - 32) {
    path_[0] = 0;
    return;
  }
  long file = platform::openToRead(path.add("/", key >> 1, ".kernels").text());
  if (file < 0)
    return;
  int64_t size = platform::fileSize(file);
  if (size > static_cast<int64_t>(sizeof(Header)) && size <= INT32_MAX)
    file_ = {static_cast<char*>(platform::mapFile(file, 0, size, platform::kRead, nullptr)),
             static_cast<size_t>(size)};
  platform::close(file);
  Bytes rest = file_.part(sizeof(Header), file_.size - sizeof(Header));
  if (rest.data && file_.read<Header>(0).key == key &&
      file_.read<Header>(0).checksum == hashOf(rest.data, rest.size))
    contents_ = rest;
}

DiskCache::~DiskCache() {
  if (file_.data)
    platform::unmapFile(const_cast<char*>(file_.data), file_.size);
}

void DiskCache::save(Bytes contents) {
  for (char* at = path_ + 1; *at; ++at) {
    if (*at != '/')
      continue;
    *at = 0;
    platform::makeFolder(path_);
    *at = '/';
  }
  char pending[sizeof path_ + 48];
  Text(pending).add(path_, ".", platform::processId(), ".", platform::nanoseconds());
  long file = platform::createFile(pending);
  if (file < 0)
    return;
  Header header = {key_, hashOf(contents.data, contents.size)};
  bool whole = platform::writeWhole(file, &header, sizeof header) == 0 &&
               platform::writeWhole(file, contents.data, contents.size) == 0;
  platform::close(file);
  if (!whole || platform::renameFile(pending, path_) < 0)
    platform::removeFile(pending);
}

} // namespace wherry::runtime::gpu
