#include "base/os/process.h"

#include "base/error.h"

#include <gtest/gtest.h>

#include <csignal>

namespace wherry {
namespace {

using namespace std::chrono_literals;

TEST(Process, PassesArgumentsAsText) {
  EXPECT_EQ(runProcess({"printf", "%s|", "a b", "$HOME", "*", ""}).output, "a b|$HOME|*||");
}

TEST(Process, MovesMoreThanAPipeHoldsBothWays) {
  std::string input(3 << 20, 'x');
  ProcessResult result = runProcess({"sh", "-c", "cat; echo done >&2; exit 3"}, input);
  EXPECT_EQ(result.output, input);
  EXPECT_EQ(result.errors, "done\n");
  EXPECT_EQ(result.status.text(), "exited with status 3");
}

TEST(Process, SurvivesAChildThatDoesNotRead) {
  EXPECT_TRUE(runProcess({"true"}, std::string(3 << 20, 'x')).status.ok());
}

TEST(Process, ReportsSignalsAndFailuresToStart) {
  EXPECT_EQ(runProcess({"sh", "-c", "kill -TERM $$"}).status.signal, SIGTERM);
  EXPECT_THROW(runProcess({"wherry-no-such-program"}), Error);
  EXPECT_THROW(runProcess({"/"}), Error);
  EXPECT_THROW(runProcess({"sleep", "30"}, {}, 50ms), Error);
}

TEST(Process, TakesItsGroupWithIt) {
  Descriptor output;
  {
    Process shell({"sh", "-c", "sleep 30 & echo; wait"}, {.ownGroup = true});
    output = std::move(shell.output);
    ASSERT_TRUE(waitFor(output.get(), POLLIN, Clock::now() + 10s));
  }
  EXPECT_TRUE(waitFor(output.get(), POLLHUP, Clock::now() + 10s));
}

} // namespace
} // namespace wherry
