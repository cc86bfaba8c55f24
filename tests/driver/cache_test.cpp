#include "driver/cache.h"

#include <gtest/gtest.h>

#include <set>

namespace wherry {
namespace {

namespace fs = std::filesystem;

class CacheTest : public testing::Test {
protected:
  /// Makes an entry that is newer than all before it, however coarse the file system's clock.
  CacheEntry add(const std::string& key, const std::string& contents = std::string(100, 'x')) {
    CacheEntry entry = cache.draft();
    writeFileAtomically(entry.folder() / "file", contents);
    cache.publish(entry, key);
    fs::last_write_time(entry.folder(), time += std::chrono::seconds(1));
    return entry;
  }

  std::string names() const {
    std::set<std::string> sorted;
    for (const fs::directory_entry& item : fs::directory_iterator(folder.path()))
      sorted.insert(item.path().filename());
    std::string text;
    for (const std::string& name : sorted)
      text += name;
    return text;
  }

  static std::string read(const CacheEntry& entry) {
    return std::string(FileContents(entry.folder() / "file").text());
  }

  TemporaryFolder folder;
  Cache cache{folder.path(), 250};
  fs::file_time_type time = fs::file_time_type::clock::now() - std::chrono::hours(1);
};

TEST_F(CacheTest, EvictsTheLeastRecentlyUsed) {
  add("a");
  add("b");
  EXPECT_TRUE(cache.find("a"));
  add("c");
  EXPECT_EQ(names(), "ac");
}

TEST_F(CacheTest, KeepsAnEntryThatIsInUse) {
  CacheEntry held = add("a");
  add("b");
  add("c");
  EXPECT_EQ(names(), "ac");
}

TEST_F(CacheTest, AnEntryOverTheLimitIsUsableButNotKept) {
  add("a");
  EXPECT_EQ(read(add("b", std::string(300, 'x'))).size(), 300);
  EXPECT_EQ(names(), "a");
}

TEST_F(CacheTest, OneThatStretchesHasRoomForTwiceItsLargestEntry) {
  cache = Cache(folder.path(), 250, /*stretches=*/true);
  add("a", std::string(300, 'x'));
  add("b", std::string(300, 'x'));
  EXPECT_EQ(names(), "ab");
  add("c");
  EXPECT_EQ(names(), "bc");
}

TEST_F(CacheTest, TheLoserOfARaceKeepsItsOwnResult) {
  CacheEntry first = add("a", "first");
  EXPECT_EQ(read(add("a", "second")), "second");
  EXPECT_EQ(read(*cache.find("a")), "first");
  EXPECT_EQ(names(), "a");
}

TEST_F(CacheTest, RemovesAbandonedDraftsAndSparesLiveOnes) {
  CacheEntry live = cache.draft();
  fs::create_directory(folder.path() / "wherry-draft-killed");
  add("a");
  EXPECT_EQ(names(), "a" + live.folder().filename().string());
}

TEST_F(CacheTest, WorksWhereItCannotBeWritten) {
  writeFileAtomically(folder.path() / "file", "");
  cache = Cache(folder.path() / "file/cache", 250);
  EXPECT_EQ(read(add("a", "result")), "result");
  EXPECT_FALSE(cache.find("a"));
}

} // namespace
} // namespace wherry
