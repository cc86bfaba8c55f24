// Some instruction sets multiply bytes fastest into sums of 16 bits, which saturate. A step takes
// four neighbours along the depth, and adds the products of the first two to one sum and of the
// last two to another. A span is a run of steps after which those sums are widened.
//
// Activations are unsigned bytes, so no input can overflow a sum whose positive weights add up to
// at most 128, and whose negative ones do too. Where a few sums have more, the excess is taken out
// of the weights and multiplied in extra steps. So the result is exact for any weights.
#pragma once

#include "compiler/graph/ops.h"

namespace wherry::graph {

struct ExtraStep {
  int64_t run, panel, group;
  std::vector<int8_t> weights; ///< Four for each column of a panel.
};

/// Makes int8 `weights` [runs, groups, columns × 4] safe for spans that start with each run. The
/// steps that make up for it come in the order of their runs and panels, which are `width` columns.
std::vector<ExtraStep> takeExcess(Tensor& weights, int span, int64_t width);

/// The span that serves a conv or matmul with these constant weights best, or 0 if products of
/// int16 would be as fast.
int chooseSpan(Operation* product, const Tensor& weights);

/// A product that is to be made in spans is marked with their length. That of any other is 0.
void setSpan(Operation* product, int span);
int spanOf(Operation* product);

} // namespace wherry::graph
