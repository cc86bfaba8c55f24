// The right operand of a scaled_matmul, as the contraction schedule sees it. With few rows, reading
// the weights is the work, so they are multiplied as they are unpacked. For many, a panel of them
// is unpacked into scratch memory first.
#pragma once

#include "compiler/kernels/products/micro_kernel.h"
#include "compiler/kernels/products/packed_blocks.h"

namespace wherry {

class BlockWeights {
public:
  BlockWeights(const BlockWeights&) = delete;
  BlockWeights& operator=(const BlockWeights&) = delete;
  virtual ~BlockWeights() = default;

  virtual TileShape directTile(const Size& rows) const = 0;
  /// `tile` is zeros, and the elements of `rows` are `stride` apart.
  virtual Tile multiplyInto(const Tile& tile, ArrayRef<Pointer> rows, Index stride,
                            Index column) const = 0;

  /// Whether a panel pays, for many rows.
  virtual bool hasPanels() const = 0;
  virtual TileShape panelTile(int64_t rows) const = 0;
  virtual int64_t rowsOfAnUnpacking() const = 0;
  virtual Panel unpack(Index column, int64_t width, const TileShape& tile) const = 0;
  virtual Tile multiplyInto(const Tile& tile, ArrayRef<Pointer> rows, Index stride,
                            const Panel& panel) const = 0;
  /// The first tiles that use a panel each ask for a part of the next one's packed weights.
  void prefetchShare(Index column, const TileShape& tile, Index number) const;

  /// Roughly, for the whole product.
  virtual double cycles(int64_t rows) const = 0;
  virtual std::string text() const { return packed.text(); }

protected:
  BlockWeights(Kernel& k, graph::ScaledMatMulOp op, int lanes);

  /// Asks for part number `part` of `parts` of what follows `strips` strips from `strip`.
  void prefetchNext(Index strip, int strips, Index part, int64_t parts) const;

  Kernel& k;
  const int lanes;
  const int64_t columns;
  /// Each array's start, and the elements of one strip.
  std::vector<std::pair<Pointer, int64_t>> arrays;
  const PackedBlocks packed;
};

/// The width of the strips in which a product of bytes has its weights.
int stripWidthForBytes(const Kernel& k);

/// For a left operand of floats.
std::unique_ptr<BlockWeights> blocksByFloats(Kernel& k, graph::ScaledMatMulOp op);
/// For one that quantize_blocks has made.
std::unique_ptr<BlockWeights> blocksByBytes(Kernel& k, graph::ScaledMatMulOp op);

} // namespace wherry
