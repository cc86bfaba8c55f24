// A candidate is a grid: a step, and the code of zero. The block is rounded to it, and least
// squares then gives the best scale for those codes, and their error, from three sums. The
// candidates are the lanes of vectors, so nothing is summed across lanes and a block may have any
// length.
#include "base/block_rounding.h"

#include "base/error.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <future>
#include <numeric>
#include <thread>

namespace wherry {
namespace {

constexpr int kCandidates = 16;
using Lanes = std::array<float, kCandidates>;

/// By how many steps the block's extremes pass the ends of the grid. Where that is a whole number,
/// weights that already lie on a grid find it again.
constexpr Lanes kOverhangs = {0,     -1,   -0.2F, 0.2F, -0.4F, 0.4F, -0.6F, 0.6F,
                              -0.8F, 0.8F, -1.2F, 1,    -1.4F, 1.2F, -1.7F, -2};

/// No column's error is quite free, so that one which samples never reached is still kept.
constexpr float kLeastImportance = 1e-4F;
/// Below this, a block is taken for zeros, since the inverse of its step could overflow.
constexpr float kLeastRange = 1e-30F;
constexpr int64_t kWeightsOfAThread = 1 << 18;

/// For magnitudes below 2^22. Unlike std::rint, it is inline on every CPU.
float nearest(float x) { return x + 0x1.8p23F - 0x1.8p23F; }

/// In the form of a CPU's minimum and maximum.
float within(float x, float low, float high) {
  x = x > low ? x : low;
  return x < high ? x : high;
}

/// Of the misses, and not of the weights, so that they keep their precision at 8 bits.
struct Sums {
  Lanes missed, crossed, squared;
};

/// A candidate's steps are a weight times `inverse`, from `low` to `low + top`.
#ifdef __x86_64__
__attribute__((target_clones("avx2", "default")))
#endif
Sums sumsOf(std::span<const float> weights, const float* importance, Lanes inverse, Lanes low,
            float top) {
  Sums sums{};
  for (float weight : weights) {
    float share = *importance++;
    for (int c = 0; c < kCandidates; ++c) {
      float exact = weight * inverse[c], steps = nearest(within(exact, low[c], low[c] + top));
      float miss = exact - steps, weighed = share * steps;
      sums.missed[c] += share * miss * miss;
      sums.crossed[c] += weighed * miss;
      sums.squared[c] += weighed * steps;
    }
  }
  return sums;
}

struct Grid {
  float scale, zero;
};

class Search {
public:
  Search(const BlockFormat& format, int64_t length)
      : zeroPoints_(format.zeroPoints), top_(static_cast<float>((1 << format.bits) - 1)) {
    // The extremes of a longer block lie further from the rest, so more of them is worth cutting.
    float reach = std::max(std::log2(static_cast<float>(length)) - 4, 1.0F);
    for (int c = 0; c < kCandidates; ++c)
      overhangs_[c] =
          kOverhangs[c] > 0 ? kOverhangs[c] * reach : std::max(kOverhangs[c], -(top_ + 1) / 4);
  }

  Grid best(std::span<const float> weights, const float* importance) const {
    float least = 0, most = 0, middle = (top_ + 1) / 2;
    for (float weight : weights)
      least = std::min(least, weight), most = std::max(most, weight);
    if (most - least < kLeastRange)
      return {0, middle};

    Lanes inverse, low;
    for (int c = 0; c < kCandidates; ++c) {
      inverse[c] = zeroPoints_ ? (top_ + overhangs_[c]) / (most - least)
                               : -(middle + overhangs_[c]) / (most > -least ? most : least);
      low[c] = zeroPoints_ ? -within(nearest((top_ - (most + least) * inverse[c]) / 2), 0, top_)
                           : -middle;
    }

    auto [missed, crossed, squared] = sumsOf(weights, importance, inverse, low, top_);
    Lanes stretch, error;
    for (int c = 0; c < kCandidates; ++c) {
      float step = inverse[0] / inverse[c];
      stretch[c] = crossed[c] / std::max(squared[c], kLeastRange);
      error[c] = (missed[c] - crossed[c] * stretch[c]) * step * step;
    }
    auto c = std::ranges::min_element(error) - error.begin();
    return {(1 + stretch[c]) / inverse[c], -low[c]};
  }

  void encode(std::span<const float> weights, Grid grid, uint8_t* to) const {
    float inverse = grid.scale == 0 ? 0 : 1 / grid.scale, top = top_;
    for (size_t at = 0; at < weights.size(); ++at)
      to[at] = static_cast<uint8_t>(nearest(within(weights[at] * inverse + grid.zero, 0, top)));
  }

private:
  bool zeroPoints_;
  float top_;
  Lanes overhangs_;
};

/// Only the ratios within a block matter, so each block's largest becomes 1.
std::vector<float> sharesOf(std::span<const float> importance, int64_t depth, int64_t block) {
  std::vector<float> shares(depth, 1);
  for (int64_t first = 0; first < std::ssize(importance); first += block) {
    auto given = importance.subspan(first, std::min(block, depth - first));
    if (float most = std::ranges::max(given);
        most > 0 && std::ranges::all_of(given, [](float x) { return std::isfinite(x); }))
      std::ranges::transform(given, shares.begin() + first,
                             [&](float x) { return std::max(x / most, kLeastImportance); });
  }
  return shares;
}

/// Calls `work(first, end)` for parts of the rows, each on a core of its own.
void shareRows(int64_t rows, int64_t depth, const std::function<void(int64_t, int64_t)>& work) {
  int64_t parts = std::clamp<int64_t>(rows * depth / kWeightsOfAThread, 1,
                                      std::max(std::thread::hardware_concurrency(), 1U));
  std::vector<std::future<void>> others;
  for (int64_t part = 1; part < parts; ++part)
    others.push_back(std::async(work, rows * part / parts, rows * (part + 1) / parts));
  work(0, rows / parts);
  for (std::future<void>& other : others)
    other.get();
}

/// The value of each pattern of 16 bits, which is many times faster than working it out.
template <DType Type>
const float* valuesOfHalves() {
  static const Tensor values = [] {
    Tensor patterns(Type, {1 << 16});
    std::iota(patterns.data<uint16_t>(), patterns.data<uint16_t>() + patterns.count(), 0);
    return patterns.converted(DType::F32);
  }();
  return values.data<float>();
}

/// A file's bytes need not be aligned.
template <typename Stored>
RowReader reader(std::span<const std::byte> bytes, int64_t depth, auto valueOf) {
  return [=](int64_t row, float* to) {
    for (int64_t at = 0; at < depth; ++at) {
      Stored stored;
      std::memcpy(&stored, bytes.data() + (row * depth + at) * sizeof stored, sizeof stored);
      to[at] = static_cast<float>(valueOf(stored));
    }
  };
}

} // namespace

RowReader rowsOf(DType type, std::span<const std::byte> bytes, int64_t depth) {
  if (type == DType::F32)
    return reader<float>(bytes, depth, std::identity());
  if (type == DType::F64)
    return reader<double>(bytes, depth, std::identity());
  const float* values =
      type == DType::F16 ? valuesOfHalves<DType::F16>() : valuesOfHalves<DType::BF16>();
  return reader<uint16_t>(bytes, depth, [values](uint16_t bits) { return values[bits]; });
}

RoundedMatrix roundInBlocks(int64_t rows, int64_t depth, const RowReader& read,
                            const BlockFormat& format, std::span<const float> importance) {
  int64_t block = std::clamp<int64_t>(depth, 1, format.block), blocks = (depth + block - 1) / block;
  RoundedMatrix result{Tensor(DType::U8, {rows, depth}), Tensor(format.scaleType, {rows, blocks}),
                       Tensor(DType::U8, {rows, blocks})};
  std::vector<float> shares = sharesOf(importance, depth, block);
  Search search(format, block);
  shareRows(rows, depth, [&](int64_t row, int64_t end) {
    std::vector<float> weights(depth);
    for (; row < end; ++row) {
      read(row, weights.data());
      if (std::ranges::count_if(weights, [](float x) { return !std::isfinite(x); }) > 0)
        throw Error("a weight is NaN or infinite, which no integer can stand for");
      for (int64_t first = 0, at = row * blocks; first < depth; first += block, ++at) {
        auto part = std::span(weights).subspan(first, std::min(block, depth - first));
        Grid grid = search.best(part, &shares[first]);
        result.scales.setDouble(at, grid.scale);
        grid.scale = static_cast<float>(result.scales.getDouble(at));
        if (!std::isfinite(grid.scale))
          throw Error(
              wherry::format("a weight is too large for a scale in {}", nameOf(format.scaleType)));
        result.zeros.data<uint8_t>()[at] = static_cast<uint8_t>(grid.zero);
        search.encode(part, grid, result.codes.data<uint8_t>() + row * depth + first);
      }
    }
  });
  return result;
}

RoundedMatrix roundInBlocks(const Tensor& matrix, const BlockFormat& format,
                            std::span<const float> importance) {
  int64_t depth = matrix.dims()[1];
  return roundInBlocks(matrix.dims()[0], depth, rowsOf(matrix.type(), matrix.bytes(), depth),
                       format, importance);
}

} // namespace wherry
