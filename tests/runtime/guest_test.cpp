// An instance that takes its memory, its threads and its log from the app.
#include "tests/runtime/sample.h"

#include <sched.h>

#include <filesystem>
#include <map>
#include <thread>

namespace wherry {
namespace {

using testing::ElementsAre;

class Guest : public testing::Test {
public:
  Instance start(InstanceOptions options) {
    options.context = this;
    Instance model(Module::load(SAMPLE_MODULE), options);
    model.set_input("x", x, {kRows, 4});
    model.set_input("pick", pick);
    return model;
  }

  static void expectRight(Instance& model) {
    model.run();
    EXPECT_THAT(model.output<float>("total"), ElementsAre(18 * kRows));
  }

  static std::vector<pid_t> otherThreads() {
    std::vector<pid_t> threads;
    for (const auto& entry : std::filesystem::directory_iterator("/proc/self/task"))
      threads.push_back(std::stoi(entry.path().filename()));
    std::erase(threads, gettid());
    return threads;
  }

  static Guest& self(void* context) { return *static_cast<Guest*>(context); }

  static constexpr int64_t kRows = 1000;
  std::vector<float> x = std::vector<float>(kRows * 4, 1);
  int32_t pick[1] = {0};
  std::map<void*, size_t> blocks;
  size_t allowed = SIZE_MAX, loops = 0;
  std::string log;
};

TEST_F(Guest, TakesAllItsMemoryFromTheAllocatorAndGivesItBack) {
  InstanceOptions options{.threads = 1};
  options.allocate = [](void* context, size_t bytes, size_t alignment) -> void* {
    if (self(context).blocks.size() == self(context).allowed)
      return nullptr;
    void* memory = std::aligned_alloc(alignment, (bytes / alignment + 1) * alignment);
    self(context).blocks[memory] = bytes;
    return std::memset(memory, 0xA5, bytes);
  };
  options.release = [](void* context, void* memory, size_t bytes) {
    EXPECT_EQ(self(context).blocks.extract(memory).mapped(), bytes);
    std::free(memory);
  };
  {
    Instance model = start(options);
    expectRight(model);
    auto* y = static_cast<char*>(model.output_tensor("y").data);
    auto [block, bytes] = *std::prev(blocks.upper_bound(y));
    EXPECT_LT(y, static_cast<char*>(block) + bytes);
  }
  for (size_t most : {0, 1}) {
    allowed = most;
    EXPECT_THAT([&] { start(options).run(); }, failsWith(WHERRY_ERROR_RESOURCES, "out of memory"));
  }
  EXPECT_THAT(blocks, testing::IsEmpty());
  options.release = nullptr;
  EXPECT_THAT([&] { start(options); }, failsWith(WHERRY_ERROR_ARGUMENT, "only one of"));
}

TEST_F(Guest, RunsOnTheAppsThreadsInAnyOrder) {
  auto together = [](void* context, wherry_work work, void* job, size_t workers) {
    ++self(context).loops;
    std::vector<std::jthread> threads;
    while (workers-- > 0)
      threads.emplace_back(work, job, workers);
  };
  auto inTurn = [](void* context, wherry_work work, void* job, size_t workers) {
    ++self(context).loops;
    while (workers-- > 0)
      work(job, workers);
  };
  for (auto parallel : {+inTurn, +together}) {
    size_t threads = otherThreads().size();
    Instance model = start({.threads = 5, .parallel = parallel});
    EXPECT_EQ(otherThreads().size(), threads);
    loops = 0;
    expectRight(model);
    EXPECT_GT(loops, 0);
  }
}

TEST_F(Guest, KeepsItsThreadsOnTheGivenCoreAndLetsThemSleep) {
  int core = sched_getcpu();
  if (core >= 64)
    GTEST_SKIP() << "only the first 64 cores can be named";
  std::vector<pid_t> before = otherThreads();
  Instance model =
      start({.threads = 3, .cores = uint64_t{1} << core, .spin_microseconds = WHERRY_NEVER_SPIN});
  std::vector<pid_t> workers = otherThreads();
  std::erase_if(workers, [&](pid_t thread) { return std::ranges::count(before, thread); });
  ASSERT_EQ(workers.size(), 2);
  for (pid_t worker : workers) {
    // A thread asks for its cores once it has started.
    cpu_set_t cores;
    for (int tries = 0; tries < 10'000; ++tries) {
      sched_getaffinity(worker, sizeof cores, &cores);
      if (CPU_COUNT(&cores) == 1)
        break;
      usleep(1000);
    }
    EXPECT_TRUE(CPU_COUNT(&cores) == 1 && CPU_ISSET(core, &cores));
  }
  for (int run = 0; run < 200; ++run)
    expectRight(model);
}

TEST_F(Guest, IsCancelledFromAnotherThreadAndThenRunsAgain) {
  Instance model = start({.threads = 2});
  int layers = 0;
  model.set_observer([&](size_t, std::span<const std::byte>) {
    if (++layers == 1)
      std::jthread([&] { model.cancel(); }).join();
    return true;
  });
  EXPECT_THAT([&] { model.run(); }, failsWith(WHERRY_ERROR_CANCELLED, "cancelled"));
  EXPECT_EQ(layers, 1);
  expectRight(model);
}

TEST_F(Guest, LogsItsTargetAndItsMemory) {
  Instance model = start({.threads = 1, .log = [](void* context, int32_t, const char* message) {
                            self(context).log += message;
                          }});
  expectRight(model);
  EXPECT_THAT(log, testing::HasSubstr("runs its code for sample on 1 thread"));
  EXPECT_THAT(log, testing::HasSubstr("bytes for its arena"));
  EXPECT_EQ(model.target(), "sample");
}

} // namespace
} // namespace wherry
