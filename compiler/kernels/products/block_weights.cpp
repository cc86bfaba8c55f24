#include "compiler/kernels/products/block_weights.h"

namespace wherry {
namespace {

constexpr int64_t kLineBytes = 64;
/// Among how many tiles the prefetching of a panel is shared.
constexpr int64_t kShares = 8;

} // namespace

BlockWeights::BlockWeights(Kernel& k, graph::ScaledMatMulOp op, int lanes)
    : k(k), lanes(lanes), columns(graph::sizeOf(op.getCodes(), 0).constant()),
      packed(k, graph::BlockMatrix::of(op), lanes, [&](Tensor array) -> PackedBlocks::Load {
        int64_t ofStrip = array.count() / array.dims()[0];
        Pointer start = k.constant(std::move(array));
        arrays.emplace_back(start, ofStrip);
        return [start](Index at, int count) { return (start + at).load(count); };
      }) {}

void BlockWeights::prefetchNext(Index strip, int strips, Index part, int64_t parts) const {
  if (!k.processor().prefetch)
    return;
  for (const auto& [start, ofStrip] : arrays) {
    int64_t share = ceilDiv(ofStrip * strips, parts), line = kLineBytes / byteWidth(start.type());
    Pointer first = start + (strip + strips) * ofStrip + part * share;
    if (share > 8 * line)
      k.loop(0, share, line, [&](Index at) { (first + at).prefetch(); });
    else
      for (int64_t at = 0; at < share; at += line)
        (first + at).prefetch();
  }
}

void BlockWeights::prefetchShare(Index column, const TileShape& tile, Index number) const {
  k.when(Condition(k.processor().prefetch) & (number < kShares),
         [&] { prefetchNext(column / lanes, tile.vectors, number, kShares); });
}

} // namespace wherry
