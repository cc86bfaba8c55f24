// Prints the GB/s at which some threads can read memory that no cache holds: the best of several
// passes, in which each thread walks one, two or four streams.
#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <vector>

namespace {

constexpr size_t kWords = size_t{1} << 26, kLine = 8, kAhead = 512;
constexpr int kPasses = 4;

volatile uint64_t opaque = 1;

/// One word of each line is enough to move it.
void walk(const uint64_t* words, size_t count, size_t streams) {
  uint64_t sum = 0;
  size_t length = count / streams;
  for (size_t at = 0; at + kAhead < length; at += kLine) {
    for (size_t stream = 0; stream < streams; ++stream) {
      __builtin_prefetch(words + stream * length + at + kAhead, 0, 2);
      sum += words[stream * length + at];
    }
  }
  opaque = sum;
}

} // namespace

int main(int argc, char** argv) {
  size_t threads = argc > 1 ? std::max(std::strtoul(argv[1], nullptr, 10), 1UL) : 1;
  std::vector<uint64_t> words(kWords, uint64_t{opaque});
  double best = 0;
  for (int pass = 0; pass < 3 * kPasses; ++pass) {
    auto start = std::chrono::steady_clock::now();
    {
      std::vector<std::jthread> workers(threads);
      for (size_t at = 0; at < threads; ++at)
        workers[at] =
            std::jthread(walk, &words[kWords / threads * at], kWords / threads, 1 << pass % 3);
    }
    std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
    best = std::max(best, 1e-9 * kWords * sizeof(uint64_t) / seconds.count());
  }
  std::printf("%.1f\n", best);
}
