#include "tune/search.h"

#include <gtest/gtest.h>

namespace wherry::tune {
namespace {

std::vector<Choice> choicesWith(const std::string& tile) {
  return {{"tile", {"a", "b", "c"}, tile}, {"block", {"1", "2"}, "1"}};
}

/// Settles every candidate as slower, and lists them.
std::vector<std::string> exhaust(Search& search) {
  std::vector<std::string> tried;
  for (Tuning trial; !(trial = search.nextTrial()).empty();)
    for (const auto& [kernel, answers] : trial) {
      tried.push_back(kernel + " " + spell(answers));
      search.settle(kernel, answers, 2);
    }
  return tried;
}

TEST(Search, TakesTheLongestKernelFirstAndTheCostModelsOrder) {
  KernelRecords records;
  Search search(records, {});
  search.addKernel("brief", 1, choicesWith("a"));
  search.addKernel("long", 100, choicesWith("a"));
  EXPECT_EQ(exhaust(search),
            (std::vector<std::string>{"long tile=b", "long block=2", "long tile=c", "brief tile=b",
                                      "brief block=2", "brief tile=c"}));
}

TEST(Search, ClimbsFromAWinner) {
  KernelRecords records;
  Search search(records, {});
  search.addKernel("k", 1, choicesWith("a"));
  search.adopt("k", search.nextTrial().at("k"), 0.5, choicesWith("b"));
  EXPECT_EQ(exhaust(search), (std::vector<std::string>{"k block=2 tile=b", "k tile=c"}));
  EXPECT_EQ(tuningOf(records), (Tuning{{"k", {{"tile", "b"}}}}));
}

TEST(Search, ShardsTryEachCandidateOnceBetweenThem) {
  std::multiset<std::string> tried;
  for (int number : {1, 2, 3}) {
    KernelRecords records;
    Search search(records, {number, 3});
    search.addKernel("k", 1, choicesWith("a"));
    for (const std::string& candidate : exhaust(search))
      tried.insert(candidate);
  }
  EXPECT_EQ(tried, (std::multiset<std::string>{"k tile=b", "k tile=c", "k block=2"}));
}

TEST(Search, AFailureCostsOnlyTheCandidateThatCausedIt) {
  KernelRecords records;
  Search search(records, {});
  for (const char* kernel : {"p", "q", "r"})
    search.addKernel(kernel, 1, choicesWith("a"));
  for (Tuning trial; !(trial = search.nextTrial()).empty();) {
    if (trial.contains("q") && spell(trial["q"]) == "tile=b") {
      search.fail(trial);
      continue;
    }
    for (const auto& [kernel, answers] : trial)
      search.settle(kernel, answers, 2);
  }
  EXPECT_FALSE(search.hasPending());
  for (const auto& [kernel, record] : records) {
    EXPECT_EQ(record.trials.size(), 3U);
    for (const auto& [answers, ratio] : record.trials)
      EXPECT_EQ(ratio.has_value(), kernel != "q" || answers != "tile=b");
  }
}

} // namespace
} // namespace wherry::tune
