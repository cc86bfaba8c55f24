#include "runtime/thread_pool.h"

#include <gtest/gtest.h>

#include <atomic>
#include <fstream>
#include <thread>
#include <unistd.h>

namespace wherry::runtime {
namespace {

using namespace std::chrono_literals;

struct Pool {
  explicit Pool(size_t threads) { EXPECT_TRUE(pool.start(threads)); }
  ~Pool() { pool.stop(); }

  template <typename Body>
  void run(size_t count, Body body) {
    auto task = [](void* frame, size_t begin, size_t end, size_t worker) {
      (*static_cast<Body*>(frame))(begin, end, worker);
    };
    ThreadPool::parallelFor(&pool, task, &body, count);
  }

  ThreadPool pool;
};

TEST(ThreadPool, RunsEveryTaskOnceWithEachWorkerOnOneThread) {
  for (size_t threads : {1, 2, 3, 8}) {
    Pool pool(threads);
    std::vector<std::atomic<int>> busy(threads);
    for (size_t round = 0; round < 20000; ++round) {
      std::vector<int> visits(round * 7 % 300);
      pool.run(visits.size(), [&](size_t begin, size_t end, size_t worker) {
        EXPECT_LT(begin, end);
        EXPECT_EQ(busy.at(worker)++, 0);
        for (size_t task = begin; task < end; ++task)
          ++visits.at(task);
        --busy[worker];
      });
      ASSERT_EQ(visits, std::vector<int>(visits.size(), 1)) << threads << " threads";
    }
  }
}

TEST(ThreadPool, CoversAHugeCountInAFewChunks) {
  Pool pool(3);
  std::atomic<size_t> tasks = 0, chunks = 0;
  pool.run(SIZE_MAX, [&](size_t begin, size_t end, size_t) {
    tasks += end - begin;
    ++chunks;
  });
  EXPECT_EQ(tasks, SIZE_MAX);
  EXPECT_LE(chunks, 3 * 8);
}

/// Holds each worker in its first chunk until all have one, and says where those began.
std::vector<size_t> firstTasks(Pool& pool, size_t threads, size_t count) {
  std::vector<size_t> first(threads, SIZE_MAX);
  std::atomic<size_t> arrived = 0;
  pool.run(count, [&](size_t begin, size_t, size_t worker) {
    if (first[worker] != SIZE_MAX)
      return;
    first[worker] = begin;
    ++arrived;
    for (int wait = 0; arrived < threads && wait < 5000; ++wait)
      std::this_thread::sleep_for(1ms);
  });
  return first;
}

bool sleeps(pid_t thread) {
  std::string id, name, state;
  std::ifstream("/proc/self/task/" + std::to_string(thread) + "/stat") >> id >> name >> state;
  return state == "S";
}

/// Waits for the worker of a pool of two to stop spinning.
bool workerFallsAsleep(Pool& pool) {
  std::atomic<pid_t> thread = 0;
  while (!thread)
    pool.run(2, [&](size_t, size_t, size_t worker) {
      if (worker)
        thread = gettid();
      else
        std::this_thread::sleep_for(1ms);
    });
  for (int wait = 0; !sleeps(thread) && wait < 5000; ++wait)
    std::this_thread::sleep_for(1ms);
  return sleeps(thread);
}

TEST(ThreadPool, AnIdleWorkerSleepsAndWakesToItsOwnShare) {
  Pool pool(2);
  for (int round = 0; round < 3; ++round) {
    ASSERT_TRUE(workerFallsAsleep(pool));
    EXPECT_EQ(firstTasks(pool, 2, 101), (std::vector<size_t>{0, 51}));
  }
}

TEST(ThreadPool, OthersFinishTheShareOfASlowWorker) {
  Pool pool(2);
  ASSERT_TRUE(workerFallsAsleep(pool));
  std::atomic<size_t> byCaller = 0, held = 0;
  pool.run(60, [&](size_t begin, size_t end, size_t worker) {
    if (worker) {
      held = end - begin;
      for (int wait = 0; byCaller + held < 60 && wait < 5000; ++wait)
        std::this_thread::sleep_for(1ms);
      std::this_thread::sleep_for(20ms); // By then the caller sleeps too, and must be woken.
      return;
    }
    for (int wait = 0; !held && wait < 5000; ++wait)
      std::this_thread::sleep_for(1ms);
    byCaller += end - begin;
  });
  EXPECT_EQ(byCaller, 50);
}

} // namespace
} // namespace wherry::runtime
