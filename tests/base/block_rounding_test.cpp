#include "base/block_rounding.h"

#include "base/error.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>

namespace wherry {
namespace {

Tensor normal(int64_t rows, int64_t depth, double mean = 0, DType type = DType::F32) {
  std::mt19937 random(1); // NOLINT(bugprone-random-generator-seed): every run has the same matrix.
  std::normal_distribution<double> draw(mean);
  Tensor matrix(type, {rows, depth});
  for (int64_t at = 0; at < matrix.count(); ++at)
    matrix.setDouble(at, draw(random));
  return matrix;
}

/// The root of the mean square, over every `stride`th column.
double errorOf(const Tensor& matrix, const BlockFormat& format,
               std::span<const float> importance = {}, int64_t stride = 1) {
  RoundedMatrix made = roundInBlocks(matrix, format, importance);
  int64_t depth = matrix.dims()[1];
  double sum = 0;
  for (int64_t at = 0; at < matrix.count(); at += stride) {
    int64_t block = at / depth * made.scales.dims()[1] + at % depth / format.block;
    EXPECT_LT(made.codes.getInteger(at), 1 << format.bits);
    double steps = made.codes.getDouble(at) - made.zeros.getDouble(block);
    sum += std::pow(steps * made.scales.getDouble(block) - matrix.getDouble(at), 2);
  }
  return std::sqrt(sum * stride / matrix.count());
}

/// The same where the largest magnitude of each block is the lowest code, as in GGUF's Q4_0.
double plainErrorOf(const Tensor& matrix, int bits, int64_t block) {
  std::vector<double> all = matrix.toDoubles();
  double sum = 0, half = 1 << (bits - 1);
  for (size_t first = 0; first < all.size(); first += block) {
    auto part = std::span(all).subspan(first, block);
    double scale = -std::ranges::max(part, {}, [](double x) { return std::abs(x); }) / half;
    for (double x : part)
      sum += std::pow(std::min(std::rint(x / scale), half - 1) * scale - x, 2);
  }
  return std::sqrt(sum / matrix.count());
}

TEST(BlockRounding, BeatsTheLargestMagnitudeAsScale) {
  Tensor matrix = normal(8, 1024);
  for (int bits : {2, 4, 5, 8})
    for (int64_t block : {16, 32, 1024})
      EXPECT_LT(errorOf(matrix, {bits, block}), 0.99 * plainErrorOf(matrix, bits, block))
          << bits << " bits in blocks of " << block;
}

TEST(BlockRounding, AZeroPointHelpsWeightsOfOneSign) {
  Tensor matrix = normal(8, 256, 3);
  for (int bits : {4, 8})
    EXPECT_LT(errorOf(matrix, {.bits = bits, .zeroPoints = true}),
              0.6 * errorOf(matrix, {.bits = bits}));
}

TEST(BlockRounding, ImportantColumnsAreKeptBetter) {
  Tensor matrix = normal(64, 64);
  std::vector<float> importance(64, 1);
  importance[0] = importance[32] = 1000;
  EXPECT_LT(errorOf(matrix, {}, importance, 32), 0.7 * errorOf(matrix, {}, {}, 32));
  EXPECT_EQ(errorOf(matrix, {}, std::vector<float>(64, 0)), errorOf(matrix, {}));
}

TEST(BlockRounding, TakesEveryFloatTypeAndAShortLastBlock) {
  for (DType type : {DType::F16, DType::BF16, DType::F32, DType::F64})
    for (int64_t depth : {1, 33, 70})
      for (bool zeroPoints : {false, true})
        EXPECT_LT(errorOf(normal(5, depth, 0, type), {8, 32, zeroPoints, DType::F16}), 0.007);
}

TEST(BlockRounding, WeightsOnAGridAreExact) {
  Tensor matrix(DType::F32, {2, 32});
  for (int at = 0; at < 32; ++at)
    matrix.setDouble(at, 0.375 * (at % 16 - 8));
  EXPECT_EQ(errorOf(matrix, {}), 0);
  EXPECT_EQ(errorOf(matrix, {.zeroPoints = true}), 0);
}

TEST(BlockRounding, RefusesWhatItCannotHold) {
  for (double weight : {double{NAN}, double{INFINITY}, 1e9}) {
    Tensor matrix(DType::F32, {1024, 512});
    matrix.setDouble(matrix.count() - 1, weight);
    EXPECT_THROW(roundInBlocks(matrix, {.scaleType = DType::F16}), Error);
  }
}

} // namespace
} // namespace wherry
