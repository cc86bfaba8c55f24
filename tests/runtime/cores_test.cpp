#include "runtime/cores.h"

#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <unistd.h>

namespace wherry::runtime {
namespace {

constexpr const char *kCapacity = "cpu_capacity", *kClock = "cpufreq/cpuinfo_max_freq";

uint64_t bigOf(const char* file, const std::vector<int>& speeds, uint64_t allowed = 0xff) {
  auto folder = std::filesystem::temp_directory_path() / ("cores" + std::to_string(getpid()));
  for (size_t core = 0; core < speeds.size(); ++core) {
    auto path = folder / ("cpu" + std::to_string(core)) / file;
    std::filesystem::create_directories(path.parent_path());
    std::ofstream(path) << speeds[core] << "\n";
  }
  uint64_t big = bigCores(allowed, folder.c_str());
  std::filesystem::remove_all(folder);
  return big;
}

TEST(BigCores, AreTheMiddleAndPrimeOnesOfThreeKinds) {
  EXPECT_EQ(bigOf(kCapacity, {300, 300, 300, 300, 870, 870, 870, 1024}), 0xf0U);
  EXPECT_EQ(bigOf(kClock, {1804800, 1804800, 1804800, 1804800, 2419200, 2841600}, 0x3f), 0x30U);
}

TEST(BigCores, StayWithinWhatIsAllowed) {
  std::vector<int> speeds{400, 400, 400, 400, 1024, 1024, 1024, 1024};
  EXPECT_EQ(bigOf(kCapacity, speeds, 0x63), 0x60U);
  EXPECT_EQ(bigOf(kCapacity, speeds, 0x0f), 0U);
  EXPECT_EQ(bigOf(kCapacity, speeds, 0x1f), 0U);
}

TEST(BigCores, AreNoneWhereCoresAreAlikeOrUnknown) {
  EXPECT_EQ(bigOf(kCapacity, {741, 741, 741, 741, 741, 741, 1024, 1024}), 0U);
  EXPECT_EQ(bigOf(kCapacity, {300, 300, 1024, 1024}), 0U);
  EXPECT_EQ(bigOf(kCapacity, {}), 0U);
}

} // namespace
} // namespace wherry::runtime
