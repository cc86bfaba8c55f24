#include "runtime/drivers/gpu/disk_cache.h"

#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <unistd.h>

namespace {

namespace fs = std::filesystem;
using wherry::runtime::gpu::DiskCache;

class GpuCache : public testing::Test {
protected:
  void TearDown() override { fs::remove_all(folder); }

  void save(uint64_t key, const std::string& text) {
    DiskCache(folder.c_str(), key).save({text.data(), text.size()});
  }
  std::string load(uint64_t key) {
    DiskCache cache(folder.c_str(), key);
    return {cache.contents().data, cache.contents().data + cache.contents().size};
  }
  std::vector<fs::path> files() { return {fs::directory_iterator(folder), {}}; }

  fs::path folder = fs::path(testing::TempDir()) / ("gpu-cache-" + std::to_string(getpid()));
};

TEST_F(GpuCache, KeepsTheLatestEntriesWhateverTheirKeys) {
  constexpr uint64_t kSaved = DiskCache::kSlots + 20;
  for (uint64_t at = 0; at < kSaved; ++at)
    save(at * DiskCache::kSlots, std::to_string(at));
  EXPECT_EQ(files().size(), DiskCache::kSlots);
  for (uint64_t at = 0; at < kSaved; ++at)
    EXPECT_EQ(load(at * DiskCache::kSlots), at < 20 ? "" : std::to_string(at));
}

TEST_F(GpuCache, KeepsToItsBytes) {
  for (uint64_t key : {5, 3, 4}) {
    save(key, "kernels");
    fs::resize_file(folder / (std::to_string(key) + ".kernels"), DiskCache::kMostBytes / 2);
  }
  save(9, "kernels");
  EXPECT_EQ(files().size(), 2U);
  EXPECT_TRUE(fs::exists(folder / "4.kernels"));
  EXPECT_EQ(load(9), "kernels");
}

TEST_F(GpuCache, ReplacesAnEntryWhicheverByteIsDamagedOrMissing) {
  save(7, "kernels");
  for (auto at = static_cast<long>(fs::file_size(files()[0])); at-- > 0;) {
    for (bool cut : {false, true}) {
      save(7, "kernels");
      ASSERT_EQ(load(7), "kernels");
      if (cut) {
        fs::resize_file(folder / "7.kernels", at);
      } else {
        std::fstream file(folder / "7.kernels");
        int byte = file.seekg(at).get();
        file.seekp(at).put(static_cast<char>(byte ^ 0x10));
      }
      EXPECT_EQ(load(7), "") << at;
    }
  }
  EXPECT_EQ(files().size(), 1U);
}

TEST_F(GpuCache, ClearsWhatADeadProcessLeft) {
  fs::create_directories(folder);
  std::ofstream(folder / "100.pending") << "half of it";
  save(7, "kernels");
  EXPECT_EQ(files(), std::vector{folder / "7.kernels"});
}

} // namespace
