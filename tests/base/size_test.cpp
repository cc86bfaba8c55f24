#include "base/error.h"
#include "base/size.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

namespace wherry {
namespace {

const Size n = Size::symbol("n"), m = Size::symbol("m");

TEST(Size, EqualByAlgebraIsEqual) {
  EXPECT_EQ((n + 1) * (n - 1), n * n - 1);
  EXPECT_EQ(floorDiv(n * m * 768, m * 12), n * 64);
  EXPECT_EQ(floorDiv(floorDiv(n, 2), 2), floorDiv(n, 4));
  EXPECT_EQ(exactDiv(n * m + m, n + 1), m);
  EXPECT_FALSE(exactDiv(n * m + 1, n));
}

TEST(Size, RangesDecideMinAndMax) {
  EXPECT_EQ(min(n, INT64_MAX), n);
  EXPECT_EQ(max(n, INT64_MIN), n);
  EXPECT_EQ(min(Size::symbol("seq", {1, 512}), 512), Size::symbol("seq", {1, 512}));
  EXPECT_EQ(max(n - min(n, 4), 0), n - min(n, 4));
  EXPECT_NE(min(n, 4), n);
}

TEST(Size, OverflowAndBadTextAreErrors) {
  EXPECT_THROW(Size(INT64_MAX) + 1, Error);
  EXPECT_THROW(Size::parse("n +"), Error);
  EXPECT_THROW(n.evaluate({}), Error);
}

TEST(Size, RandomExpressionsAgreeWithPlainArithmetic) {
  std::mt19937 random(1); // NOLINT(bugprone-random-generator-seed)
  for (int round = 0; round < 1000; ++round) {
    int64_t nValue = random() % 40, mValue = random() % 9 + 1;
    Bindings bindings{{"n", nValue}, {"b", mValue}};
    std::vector<std::pair<Size, int64_t>> pool{
        {n, nValue}, {Size::symbol("b", {1, 9}), mValue}, {3, 3}, {-2, -2}};
    for (int step = 0; step < 6; ++step) {
      auto [a, x] = pool[random() % pool.size()];
      auto [b, y] = pool[random() % pool.size()];
      int64_t divisor = random() % 5 + 1;
      switch (random() % 6) {
      case 0: pool.emplace_back(a + b, x + y); break;
      case 1: pool.emplace_back(a - b, x - y); break;
      case 2: pool.emplace_back(a * b, x * y); break;
      case 3: pool.emplace_back(min(a, b), std::min(x, y)); break;
      case 4: pool.emplace_back(max(a, b), std::max(x, y)); break;
      default: pool.emplace_back(floorDiv(a, divisor), std::floor(double(x) / divisor)); break;
      }
      auto [size, value] = pool.back();
      ASSERT_EQ(size.evaluate(bindings), value) << size.text();
      ASSERT_EQ(Size::parse(size.text()).evaluate(bindings), value) << size.text();
      ASSERT_LE(size.range().low, value) << size.text();
      ASSERT_GE(size.range().high, value) << size.text();
    }
  }
}

} // namespace
} // namespace wherry
