// What one parallel loop costs in the runtime's thread pool, beside GNU OpenMP.
//
// Each loop has one task a thread, and a task is busy for 5 µs. The cost is what a loop takes
// beyond one such task.
#include "runtime/thread_pool.h"

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <thread>
#include <vector>

// What `#pragma omp parallel` becomes under GCC. Calling it needs no compiler support.
extern "C" void GOMP_parallel(void (*body)(void*), void* frame, unsigned threads, unsigned flags);

namespace {

constexpr unsigned kThreads = 2;
constexpr int kLoops = 5000, kRounds = 15;

void beBusy(void*) {
  auto end = std::chrono::steady_clock::now() + std::chrono::microseconds(5);
  while (std::chrono::steady_clock::now() < end) {
  }
}

template <typename Loop>
double nanosecondsEach(Loop loop) {
  // The other pool's workers spin for a while after their last loop.
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
  auto start = std::chrono::steady_clock::now();
  for (int count = 0; count < kLoops; ++count)
    loop();
  return std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start)
             .count() /
         kLoops;
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

} // namespace

int main() {
  using wherry::runtime::ThreadPool;
  ThreadPool pool;
  if (wherry::platform::coreCount() < kThreads || !pool.start(kThreads)) {
    std::fprintf(stderr, "error: this needs %u cores\n", kThreads);
    return 1;
  }
  auto task = [](void* frame, size_t begin, size_t end, size_t) {
    for (size_t at = begin; at < end; ++at)
      beBusy(frame);
  };
  std::vector<double> ours, theirs;
  for (int round = 0; round < kRounds; ++round) {
    double alone = nanosecondsEach([] { beBusy(nullptr); });
    ours.push_back(
        nanosecondsEach([&] { ThreadPool::parallelFor(&pool, task, nullptr, kThreads); }) - alone);
    theirs.push_back(nanosecondsEach([] { GOMP_parallel(beBusy, nullptr, kThreads, 0); }) - alone);
  }
  pool.stop();
  std::printf("ns a loop on %u threads: Wherry %.0f, GNU OpenMP %.0f\n", kThreads, median(ours),
              median(theirs));
}
