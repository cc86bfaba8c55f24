#include "compiler/rewrite/spans.h"

#include "compiler/graph/axes.h"

#include <mlir/IR/Builders.h>

namespace wherry::graph {
namespace {

constexpr const char* kSpan = "span";
constexpr int kGroup = 4;
/// 255 times this fits in an int16.
constexpr int kMostWeight = 128;
constexpr int64_t kLeastDepth = 16;
/// A choice is made on this many columns, in panels of the usual width.
constexpr int64_t kSampledColumns = 64, kUsualWidth = 16;

// Costs are the vector instructions for a register of sums and a step of four neighbours. Their
// ratios are the measured ones, to within 5%.

constexpr double kCostInHalves = 3.8;
/// An extra step also finds its operands, and each run looks for its extra steps.
constexpr double kCostOfExtra = 4, kCostOfLooking = 2;
double costOfStep(int span) { return 2 + 1.0 / span; }

/// How much of a pair of weights has `sign`.
int loadOf(const int8_t* pair, int sign) {
  return std::max(sign * pair[0], 0) + std::max(sign * pair[1], 0);
}

/// One span of one panel.
class Span {
public:
  /// Its steps are `stride` apart. `first` says where it is, and has zeros for weights.
  Span(int8_t* weights, int64_t stride, int64_t steps, const ExtraStep& first,
       std::vector<ExtraStep>& extras)
      : weights_(weights), stride_(stride), steps_(steps), first_(first), extras_(extras),
        earlier_(extras.size()) {}

  /// For the sum that takes the weights at `pair` and `pair + 1` of each step.
  void limit(int64_t pair, int sign) {
    int excess = -kMostWeight;
    for (int64_t step = 0; step < steps_; ++step)
      excess += loadOf(weights_ + step * stride_ + pair, sign);
    while (excess > 0) {
      int64_t at = giverOf(pair, sign, excess);
      int moved = std::min(excess, sign * weights_[at]);
      weights_[at] = int8_t(weights_[at] - sign * moved);
      int8_t& extra = roomIn(at / stride_, pair, sign, moved)[at % stride_];
      extra = int8_t(extra + sign * moved);
      excess -= moved;
    }
  }

private:
  auto own() const { return llvm::drop_begin(extras_, earlier_); }

  /// A weight that can give all of `excess` to an extra step that is there already, or else the
  /// heaviest.
  int64_t giverOf(int64_t pair, int sign, int excess) const {
    for (const ExtraStep& extra : own())
      for (int member : {0, 1})
        if (int64_t at = (extra.group - first_.group) * stride_ + pair + member;
            sign * weights_[at] >= excess)
          return at;
    int64_t best = pair;
    for (int64_t step = 0; step < steps_; ++step)
      for (int64_t at : {step * stride_ + pair, step * stride_ + pair + 1})
        best = sign * weights_[at] > sign * weights_[best] ? at : best;
    return best;
  }

  /// The weights of an extra step beside `step` whose sum can take `more`.
  int8_t* roomIn(int64_t step, int64_t pair, int sign, int more) {
    for (ExtraStep& extra : own())
      if (extra.group == first_.group + step &&
          loadOf(&extra.weights[pair], sign) + more <= kMostWeight)
        return extra.weights.data();
    extras_.push_back(first_);
    extras_.back().group += step;
    return extras_.back().weights.data();
  }

  int8_t* weights_;
  const int64_t stride_, steps_;
  const ExtraStep& first_;
  std::vector<ExtraStep>& extras_;
  const size_t earlier_;
};

/// Some columns of the first matrix or group, as takeExcess() wants them.
Tensor sampleOf(Operation* product, const Tensor& weights) {
  const Dims& dims = weights.dims();
  bool isConv = isa<ConvOp>(product);
  int64_t depth = isConv ? dims[1] : dims.end()[-2], all = isConv ? dims[0] : dims.back();
  int64_t runs = isConv ? weights.count() / depth / all : 1;
  int64_t columns = std::min(all, kSampledColumns), step = isConv ? runs : all;
  return weights
      .strided({runs, depth / kGroup, columns, kGroup},
               {1, kGroup * step, all / columns * (isConv ? runs * depth : 1), step})
      .reshaped({runs, depth / kGroup, columns * kGroup});
}

} // namespace

std::vector<ExtraStep> takeExcess(Tensor& weights, int span, int64_t width) {
  int64_t runs = weights.dims()[0], groups = weights.dims()[1], stride = weights.dims()[2];
  int64_t ofPanel = width * kGroup;
  std::vector<ExtraStep> extras;
  ExtraStep at{.weights = std::vector<int8_t>(ofPanel)};
  for (at.run = 0; at.run < runs; ++at.run) {
    for (at.panel = 0; at.panel * ofPanel < stride; ++at.panel) {
      for (at.group = 0; at.group < groups; at.group += span) {
        Span part(weights.data<int8_t>() + (at.run * groups + at.group) * stride +
                      at.panel * ofPanel,
                  stride, std::min<int64_t>(span, groups - at.group), at, extras);
        for (int64_t pair = 0; pair < std::min(ofPanel, stride - at.panel * ofPanel); pair += 2)
          for (int sign : {1, -1})
            part.limit(pair, sign);
      }
    }
  }
  return extras;
}

int chooseSpan(Operation* product, const Tensor& weights) {
  if (!isa<ConvOp, MatMulOp>(product) || weights.type() != DType::I8 || weights.count() == 0 ||
      (isa<ConvOp>(product) ? weights.dims()[1] : weights.dims().end()[-2]) < kLeastDepth)
    return 0;
  std::pair<double, int> best{kCostInHalves, 0};
  for (int span : {1, 2, 4, 8}) {
    Tensor sample = sampleOf(product, weights);
    int64_t groups = sample.dims()[1], panels = ceilDiv(sample.dims()[2], kUsualWidth * kGroup);
    double extras = double(takeExcess(sample, span, kUsualWidth).size()) /
                    double(sample.dims()[0] * groups * panels);
    double cost = costOfStep(span) + extras * kCostOfExtra +
                  (extras > 0 ? kCostOfLooking / double(groups) : 0);
    if (cost >= best.first)
      break;
    best = {cost, span};
  }
  return best.second;
}

void setSpan(Operation* product, int span) {
  product->setAttr(kSpan, mlir::Builder(product).getI64IntegerAttr(span));
}

int spanOf(Operation* product) {
  auto span = product->getAttrOfType<mlir::IntegerAttr>(kSpan);
  return span ? int(span.getInt()) : 0;
}

} // namespace wherry::graph
