// The limits on a model of any format; docs/models.md has them.
#pragma once

#include <cstdint>

namespace wherry {

/// A function's nodes count once for each call.
constexpr int kMaxNodes = 1 << 20;
/// Of subgraphs and calls together. protobuf parses subgraphs hardly any deeper.
constexpr int kMaxNesting = 30;
/// No stride, dilation, padding or window is larger, which keeps their products from overflowing.
constexpr int64_t kMaxExtent = 1 << 20;

} // namespace wherry
