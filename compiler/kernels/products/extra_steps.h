// The steps that multiply what was taken out of a product's weights to keep its int16 sums from
// overflowing (rewrite/spans.h). They are a table, so that layers of one shape still share a
// kernel.
#pragma once

#include "compiler/kernels/products/micro_kernel.h"

namespace wherry {

class ExtraSteps {
public:
  /// Makes `weights` [runs, groups, columns × group] safe. Gives nothing if they were.
  static std::optional<ExtraSteps> takeFrom(Kernel& k, Tensor& weights, const Groups& groups,
                                            int span, const TileShape& tile);

  /// Adds those of one run, for the panel that starts at `column`.
  Tile addTo(const Tile& sums, const Dot& dot, ArrayRef<Pointer> rows, Index run,
             Index column) const;
  std::string text() const { return " and " + std::to_string(count) + " steps"; }

private:
  Kernel* k;
  int64_t count, panels, width, readable;
  Pointer firsts;  ///< For each run and panel, the number of its first step.
  Pointer starts;  ///< For each step, where its group starts along the depth.
  Pointer weights; ///< For each step, a row of a panel.
};

} // namespace wherry
