// The software routines against this machine's own instructions, bit for bit. Any NaN counts as
// equal to any other, since CPUs do not agree on them either.
#include "compiler/link/routines/soft_float.h"

#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <random>

namespace wherry::routines {
namespace {

constexpr int kSamples = 2'000'000;

template <typename Real>
struct FloatRoutines : testing::Test {
  using Soft = std::conditional_t<sizeof(Real) == 4, F32, F64>;
  using Word = typename Soft::Word;
  static constexpr int kFraction = std::numeric_limits<Real>::digits - 1;

  static Real real(Word bits) { return std::bit_cast<Real>(bits); }
  static bool same(Word got, Real due) {
    return std::isnan(due) ? std::isnan(real(got)) : got == std::bit_cast<Word>(due);
  }

  static std::vector<Word> edges() {
    std::vector<Word> values;
    Word top = Soft::kInfinity >> kFraction, one = top / 2;
    for (Word exponent : {Word{0}, Word{1}, Word{2}, one - kFraction - 1, one - 1, one,
                          one + kFraction, one + 31, one + 32, one + 63, top - 1, top})
      for (Word fraction : {Word{0}, Word{1}, Soft::kHidden / 2, Soft::kHidden - 1})
        for (Word sign : {Word{0}, Soft::kSign})
          values.push_back(sign | exponent << kFraction | fraction);
    return values;
  }

  /// Uniform bits almost never cancel, tie or underflow. These have long runs of ones and zeros,
  /// and mostly an exponent close to that of `near`.
  Word draw(Word near) {
    Word bits = random(), run = ~Word{0} >> random() % kBits<Word>;
    const Word fractions[] = {bits, bits | run, bits & ~run, near ^ (bits & run), run};
    Word fraction = fractions[random() % 5] & (Soft::kHidden - 1);
    Word step = random() % (random() % 2 ? 5 : 4 * kFraction);
    Word exponent = (near >> kFraction) + (random() % 2 ? step : -step);
    if (random() % 8 == 0)
      exponent = random();
    return (bits & Soft::kSign) | (exponent << kFraction & Soft::kInfinity) | fraction;
  }

  template <typename Check>
  void forEachPair(Check check) {
    for (Word a : edges())
      for (Word b : edges())
        ASSERT_TRUE(check(a, b)) << std::hex << a << ", " << b;
    for (int sample = 0; sample < kSamples; ++sample) {
      const Word centres[] = {0, std::bit_cast<Word>(Real(1)), static_cast<Word>(random())};
      Word a = draw(centres[random() % 3]), b = draw(random() % 4 ? a : centres[1]);
      ASSERT_TRUE(check(a, b)) << std::hex << a << ", " << b;
    }
  }

  std::mt19937_64 random{1}; // NOLINT(bugprone-random-generator-seed): failures must repeat.
};

using Reals = testing::Types<float, double>;
TYPED_TEST_SUITE(FloatRoutines, Reals);

TYPED_TEST(FloatRoutines, ArithmeticRoundsAsTheFpuDoes) {
  using T = TestFixture;
  this->forEachPair([](auto a, auto b) {
    TypeParam x = T::real(a), y = T::real(b);
    return T::same(T::Soft::add(a, b), x + y) && T::same(T::Soft::multiply(a, b), x * y) &&
           T::same(T::Soft::divide(a, b), x / y) && T::same(T::Soft::squareRoot(a), std::sqrt(x)) &&
           T::same(T::Soft::remainder(a, b), std::fmod(x, y));
  });
}

TYPED_TEST(FloatRoutines, MultiplyAddRoundsOnce) {
  using T = TestFixture;
  auto check = [](auto a, auto b, auto c) {
    return T::same(T::Soft::multiplyAdd(a, b, c), std::fma(T::real(a), T::real(b), T::real(c)));
  };
  std::vector edges = T::edges();
  for (auto a : edges)
    for (auto b : edges)
      for (auto c : edges)
        ASSERT_TRUE(check(a, b, c)) << std::hex << a << ", " << b << ", " << c;
  this->forEachPair([&](auto a, auto b) {
    auto opposite = std::bit_cast<typename T::Word>(-T::real(a) * T::real(b));
    return check(a, b, opposite) && check(a, b, this->draw(opposite));
  });
}

TYPED_TEST(FloatRoutines, ComparisonsOrderAsTheFpuDoes) {
  using T = TestFixture;
  this->forEachPair([](auto a, auto b) {
    TypeParam x = T::real(a), y = T::real(b);
    return T::Soft::compare(a, b, 2) == (std::isunordered(x, y) ? 2 : (x > y) - (x < y));
  });
}

template <typename Integer, typename T, typename Word>
bool convertsBothWays(Word a, uint64_t bits) {
  using Limits = std::numeric_limits<Integer>;
  using Unsigned = std::make_unsigned_t<Integer>;
  auto x = T::real(a);
  Integer due = 0;
  if (x >= std::ldexp(1.0, Limits::digits))
    due = Limits::max();
  else if (!std::isnan(x))
    due = x <= Limits::min() ? Limits::min() : static_cast<Integer>(x);
  auto whole = static_cast<Integer>(bits);
  return T::Soft::template toInteger<Unsigned>(a, Limits::is_signed) ==
             static_cast<Unsigned>(due) &&
         T::same(T::Soft::fromInteger(static_cast<Unsigned>(whole), Limits::is_signed), whole);
}

TYPED_TEST(FloatRoutines, IntegersConvertAsTheFpuDoes) {
  using T = TestFixture;
  this->forEachPair([&](auto a, auto b) {
    uint64_t bits = std::rotl(uint64_t{b}, this->random() % 64) >> this->random() % 64;
    bits = this->random() % 2 ? bits : ~bits;
    return convertsBothWays<int32_t, T>(a, bits) && convertsBothWays<uint32_t, T>(a, bits) &&
           convertsBothWays<int64_t, T>(a, bits) && convertsBothWays<uint64_t, T>(a, bits);
  });
}

TYPED_TEST(FloatRoutines, WidthsConvertAsTheHostDoes) {
  using T = TestFixture;
  this->forEachPair([](auto a, auto) {
    using Soft = typename T::Soft;
    auto half = static_cast<_Float16>(T::real(a));
    uint32_t gotHalf = F16::from<Soft>(a);
    return FloatRoutines<float>::same(F32::from<Soft>(a), T::real(a)) &&
           FloatRoutines<double>::same(F64::from<Soft>(a), T::real(a)) &&
           (half != half ? F16::isNan(gotHalf) : gotHalf == std::bit_cast<uint16_t>(half));
  });
  for (uint32_t bits = 0; bits <= UINT16_MAX; ++bits) {
    auto half = std::bit_cast<_Float16>(static_cast<uint16_t>(bits));
    ASSERT_TRUE(T::same(T::Soft::template from<F16>(bits), half)) << std::hex << bits;
    ASSERT_TRUE(T::same(T::Soft::template from<BF16>(bits), std::bit_cast<float>(bits << 16)));
  }
}

template <typename Word>
bool dividesAndMultiplies(Word a, Word b) {
  auto x = static_cast<std::make_signed_t<Word>>(a), y = static_cast<std::make_signed_t<Word>>(b);
  if (b == 0 || y == -1)
    return divideSigned(a, b).remainder == (b ? 0 : a);
  auto [quotient, remainder] = divideSigned(a, b);
  return divideUnsigned(a, b).quotient == a / b && divideUnsigned(a, b).remainder == a % b &&
         quotient == static_cast<Word>(x / y) && remainder == static_cast<Word>(x % y) &&
         multiplyByShifting(a, b) == a * b;
}

TEST(IntegerRoutines, MatchTheCpu) {
  std::mt19937_64 random(1); // NOLINT(bugprone-random-generator-seed): failures must repeat.
  auto draw = [&] {
    uint64_t bits = random() >> random() % 64 << (random() % 4 ? 0 : random() % 64);
    return random() % 2 ? bits : -bits;
  };
  for (int sample = 0; sample < kSamples; ++sample) {
    uint64_t a = draw(), b = draw();
    uint32_t count = b % 64;
    ASSERT_TRUE(dividesAndMultiplies(a, b) && dividesAndMultiplies(low(a), low(b)) &&
                multiplyByHalves(a, b) == a * b && shiftLeft(a, count) == a << count &&
                shiftRight(a, count) == a >> count &&
                shiftRightSigned(a, count) ==
                    static_cast<uint64_t>(static_cast<int64_t>(a) >> count) &&
                countLeadingZeros(low(a)) == std::countl_zero(low(a)))
        << std::hex << a << ", " << b;
  }
}

} // namespace
} // namespace wherry::routines
