// A product in float16 arithmetic, which is held to the bounds of one in float32.
//
// - Only a few terms are added in float16. Their sum then joins a total in float32.
// - Small products would be subnormal, which a GPU may flush. So each column of weights is scaled
//   up by a power of two until its products are about as large as the left operand.
// - Large ones overflow, and then the total is not finite. Such a result is made again in float32.
#include "compiler/gpu/factors.h"
#include "compiler/gpu/featured.h"
#include "compiler/target/gpu_family.h"

#include <cmath>

namespace wherry::gpu {
namespace {

/// The rounding errors of so many terms are about a ninth of what `check` allows.
constexpr int64_t kTerms = 8;
/// A column's largest weight is raised to at least 2 to this power.
constexpr int kLeastExponent = 2;

struct Raised {
  Tensor weights;
  /// What undoes that, for each index along the axis.
  Tensor scales;
};

Raised raise(const Tensor& halves, int64_t axis) {
  Tensor weights = halves.converted(DType::F32);
  int64_t columns = weights.dims()[axis], inner = rowMajorStrides(weights.dims())[axis];
  auto forEachWeight = [&](auto visit) {
    float* weight = weights.data<float>();
    for (int64_t line = 0; line < weights.count() / inner; ++line)
      for (int64_t column = line % columns, at = 0; at < inner; ++at)
        visit(*weight++, column);
  };
  Tensor scales(DType::F32, {columns});
  std::span<float> scale(scales.data<float>(), columns);
  forEachWeight(
      [&](float x, int64_t column) { scale[column] = std::max(scale[column], std::abs(x)); });
  for (float& largest : scale)
    largest =
        std::ldexp(1.0F, largest == 0 ? 0 : std::min(std::ilogb(largest) - kLeastExponent, 0));
  forEachWeight([&](float& x, int64_t column) { x /= scale[column]; });
  return {weights.converted(DType::F16), scales};
}

Size roundsAgain(const Contraction& c) { return (floorDiv(c.depth, 4) + 2) * c.taps; }

class Halves final : public Factors {
public:
  Halves(Kernel& k, const Contraction& c, const Raised& raised)
      : Factors(k, c, packedInStrips(k, c, raised.weights, DType::F16)),
        scales_(k.constant(raised.scales)) {
    k.forbidUnrolling();
    pace_.left = 4;
    pace_.dropsRows = true;
    pace_.isHeavy = c.taps > 1;
    pace_.stretch = exactDiv(c.depth, kTerms) ? kTerms : 4;
    pace_.finishing = roundsAgain(c);
  }

  Vector left(Index offset, int steps) const override {
    return k_.loadUnwidened(c_.left, offset, c_.leftDepthAxis, steps);
  }

  Vectors accumulate(Vectors tile, const Turn& turn) const override {
    for (int64_t first = 0; first < turn.steps; first += kTerms) {
      auto left = [&](int64_t row, int64_t step) { return turn.left(row, first + step); };
      auto right = [&](int64_t step, int64_t vector) { return turn.right(first + step, vector); };
      int64_t steps = std::min(kTerms, turn.steps - first);
      Vectors sums =
          Factors::accumulate(Vectors(tile.size(), asHalves(tile[0].like(0))),
                              {turn.rows, turn.vectors, steps, turn.together, left, right});
      // A factor of 0 costs nothing. If what it drops is not finite, the result is made again.
      for (auto [at, total, sum] : llvm::enumerate(tile, sums)) {
        Condition counts = turn.runs.empty() ? true : turn.runs[at / turn.vectors].present;
        total = fma(sum.convert(DType::F32), select(counts, total.like(1), total.like(0)), total);
      }
    }
    return tile;
  }

  Vector finish(Index batch, Index row, Index column, Vector sum) const override {
    Vector isFinite = abs(sum) < sum.like(INFINITY), all = isFinite.lane(0);
    for (int lane = 1; lane < sum.lanes(); ++lane)
      all = all & isFinite.lane(lane);
    auto again = [&] { return inSingles(batch, row, column, sum.like(0)); };
    sum = k_.choose((all ^ all.like(1)).toCondition(), again, {sum})[0];
    return sum * k_.load(scales_, c_.panel(batch, 0)[c_.rightColumnAxis] + column, 0, sum.lanes());
  }

private:
  Vectors inSingles(Index batch, Index row, Index column, Vector zero) const {
    std::function<Run(Index)> runs = c_.row(batch, row);
    return k_.sum(0, c_.taps, 1, {zero}, [&](Index tap, const Vectors& before) {
      Run run = runs(tap);
      Columns columns = right(batch, tap, column, zero.lanes());
      auto add = [&](Index quad, Vectors sum) {
        auto left = [&](int64_t, int64_t) { return Factors::left(run.offset + quad * 4, 4); };
        auto right = [&](int64_t step, int64_t) {
          return columns({quad, 4, step}).convert(DType::F32);
        };
        return Factors::accumulate(std::move(sum), {1, 1, 4, 4, left, right});
      };
      return k_.choose(
          run.present, [&] { return k_.sum(0, floorDiv(c_.depth, 4), 1, before, add); }, before);
    });
  }

  Operand scales_;
};

} // namespace

bool isOfHalves(const Kernel& k, const Contraction& c) {
  return k.gpu().float16 && c.weights && c.weights->type() == DType::F16 &&
         c.weights->count() > 0 && c.left.type == DType::F16 && c.fill == 0 &&
         exactDiv(c.depth, 4) && k.isAligned(c.left, c.leftDepthAxis);
}

bool choosesHalves(const Kernel& k, const char* feature) {
  return k.choices().pick(feature, k.gpu().software ? Dims{0, 1} : Dims{1, 0}) != 0;
}

std::optional<std::string> scheduleHalves(Kernel& k, const Contraction& c) {
  // An invocation must have the time to make all of the largest tile again.
  GpuTraits traits = traitsOf(k.gpu());
  int64_t vectors = 2 * traits.tileRows * traits.tileVectors;
  Size rounds = roundsAgain(c) * (vectors * 4 / k.lanesFor(c.columns) + 4);
  if (!isOfHalves(k, c) || !Size(k.gpu().can().mostRounds).isAtLeast(rounds) ||
      !choosesHalves(k, "float16"))
    return std::nullopt;
  return scheduleTiles(k, c, Halves(k, c, raise(*c.weights, c.rightColumnAxis))) + " float16";
}

} // namespace wherry::gpu
