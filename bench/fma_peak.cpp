// Prints the GFLOP/s of a loop that does nothing but multiply-adds on registers: the best of many
// short runs, on the widest vectors that this CPU has.
#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>

namespace {

// Enough independent sums to hide the latency of every pipe, and few enough to stay in registers.
#if defined(__AVX512F__)
constexpr int kLanes = 16, kSums = 16;
#elif defined(__AVX__)
constexpr int kLanes = 8, kSums = 12;
#elif defined(__aarch64__)
constexpr int kLanes = 4, kSums = 24;
#else
constexpr int kLanes = 4, kSums = 12;
#endif
constexpr int kSteps = 200'000, kRuns = 100;

using Vector = float __attribute__((vector_size(kLanes * sizeof(float))));

volatile float opaque = 0.5F;

double gigaflops() {
  Vector factor = Vector{} + opaque, term = Vector{} + opaque;
  std::array<Vector, kSums> sums;
  for (Vector& sum : sums)
    sum = Vector{} + opaque;
  auto start = std::chrono::steady_clock::now();
  for (int step = 0; step < kSteps; ++step)
#pragma GCC unroll 32
    for (int at = 0; at < kSums; ++at)
      sums[at] = sums[at] * factor + term;
  Vector total = {};
  for (Vector sum : sums)
    total += sum;
  for (int lane = 0; lane < kLanes; ++lane)
    opaque = total[lane] / (2 * kSums);
  std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
  return 2e-9 * kLanes * kSums * kSteps / seconds.count();
}

} // namespace

int main() {
  double best = 0;
  for (int run = 0; run < kRuns; ++run)
    best = std::max(best, gigaflops());
  std::printf("%.1f\n", best);
}
