#include "compiler/kernels/products/extra_steps.h"

#include "compiler/rewrite/spans.h"

#include <numeric>

namespace wherry {

std::optional<ExtraSteps> ExtraSteps::takeFrom(Kernel& k, Tensor& weights, const Groups& groups,
                                               int span, const TileShape& tile) {
  std::vector<graph::ExtraStep> steps = graph::takeExcess(weights, span, tile.columns());
  if (steps.empty())
    return std::nullopt;
  ExtraSteps extras;
  int64_t stride = tile.columns() * groups.group;
  extras.k = &k;
  extras.count = std::ssize(steps);
  extras.panels = ceilDiv(weights.dims()[2], stride);
  extras.width = tile.columns();
  extras.readable = std::min(groups.readable, groups.group);

  Dims firsts(weights.dims()[0] * extras.panels + 1), starts;
  Tensor rows(DType::I8, {extras.count, stride});
  for (const graph::ExtraStep& step : steps) {
    ++firsts[step.run * extras.panels + step.panel + 1];
    llvm::copy(step.weights, rows.data<int8_t>() + starts.size() * stride);
    starts.push_back(groups.startOf(step.group));
  }
  std::partial_sum(firsts.begin(), firsts.end(), firsts.begin());
  extras.firsts = k.constant(Tensor::fromIntegers(DType::I32, {std::ssize(firsts)}, firsts));
  extras.starts = k.constant(Tensor::fromIntegers(DType::I32, {extras.count}, starts));
  extras.weights = k.constant(rows);
  return extras;
}

Tile ExtraSteps::addTo(const Tile& sums, const Dot& dot, ArrayRef<Pointer> rows, Index run,
                       Index column) const {
  Pointer own = firsts + (run * panels + column / width);
  int64_t stride = width * dot.group;
  auto add = [&](Index step, Vectors before) {
    return addStep(*k, dot, sums.with(std::move(before)), rows, (starts + step).load().toIndex(),
                   readable, {weights + step * stride, stride, stride})
        .values;
  };
  return sums.with(k->loop(own.load().toIndex(), (own + 1).load().toIndex(), 1, sums.values, add));
}

} // namespace wherry
