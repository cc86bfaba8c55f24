// What goes with a product of blocks: the rounding of its left operand, and the lookup of its rows.
#include "compiler/emit/lanes.h"
#include "compiler/kernels/any_device.h"
#include "compiler/kernels/products/block_weights.h"
#include "compiler/kernels/schedules.h"

namespace wherry {

using namespace graph;
using enum DType;

namespace {

constexpr int kSteps = RoundedBlock::kSteps;

/// The integers of `parts`, all folded into one.
Vector folded(Fn fn, ArrayRef<Vector> parts) {
  Vector all = parts[0];
  for (const Vector& part : parts.drop_front())
    all = apply(fn, {all, part});
  return foldLanes(fn, all);
}

/// `parts` make up one block, and none straddles its middle.
void storeRounded(const Pointer& to, const Vectors& parts) {
  // As integers a NaN is the largest, so the block's scale passes it on.
  Vector largest =
      folded(Fn::Max, llvm::map_to_vector(parts, [](Vector x) { return abs(x).bitcast(I32); }))
          .bitcast(F32);
  Vector scale =
      atLeast(largest, largest.like(RoundedBlock::kLeastRange)) * (1.0 / RoundedBlock::kLargest);
  // Adding 1.5 * 2^23 rounds to an integer, in the low bits.
  int lanes = parts[0].lanes();
  Vector magic = parts[0].like(0x1.8p23), inverse = (scale.like(1) / scale).broadcast(lanes);
  Vectors steps;
  for (auto [number, x] : llvm::enumerate(parts)) {
    steps.push_back(fma(x, inverse, magic).bitcast(I32) - magic.bitcast(I32));
    (to + number * lanes).store(steps.back().convert(I8));
  }
  Vector first = folded(Fn::Add, ArrayRef(steps).take_front(steps.size() / 2)),
         second = folded(Fn::Add, ArrayRef(steps).take_back(steps.size() / 2));
  Pointer fields = (to + kSteps).as(F32);
  (fields + RoundedBlock::Scale).store(scale);
  (fields + RoundedBlock::Sum).store((first + second).convert(F32) * scale);
  (fields + RoundedBlock::FirstHalfSum).store(first.convert(F32) * scale);
  (fields + RoundedBlock::SecondHalfSum).store(second.convert(F32) * scale);
}

} // namespace

std::string schedule(Kernel& k, QuantizeBlocksOp op, const Epilogue& out) {
  View input = k.view(op.getInput());
  int64_t last = rankOf(op) - 1;
  Axes rows = axesBetween(0, last);
  int width = k.isa().wide ? 1 : kSteps / 2;
  k.parallel(k.size(product(pick(out.shape(), rows))), double(countOf(op.getInput()).estimate()),
             [&](Index row) {
               View from = input.at(rows, row);
               Pointer to = out.views()[0].at(rows, row).pointer();
               k.tiles(sizeOf(op.getInput(), last), kSteps, [&](Index at, Index count) {
                 Vectors parts;
                 for (int part = 0; part * width < kSteps; ++part) {
                   Lanes lanes = Lanes::part(width, part, count);
                   Vector x = from.at(last, at + part * width).load(last, lanes);
                   parts.push_back(
                       lanes.all() ? x : select(firstLanes(k, width, lanes.count), x, x.like(0)));
                 }
                 storeRounded(to + at / kSteps * RoundedBlock::kBytes, parts);
               });
             });
  return "rows";
}

std::string schedule(Kernel& k, ScaledRowsOp op, const Epilogue& out) {
  // Strips are as wide as a product's, which then has the same bytes.
  int width = isFloat(dtypeOf(op.getCodes())) ? std::max(k.processor().vectorBytes / 4, 1)
                                              : stripWidthForBytes(k);
  PackedBlocks table(k, BlockMatrix::of(op), width, [&](Tensor array) -> PackedBlocks::Load {
    return [start = k.constant(std::move(array))](Index at, int lanes) {
      return (start + at).load(lanes);
    };
  });
  View indices = k.view(op.getIndices());
  Positions positions(op.getIndices(), sizeOf(op.getCodes(), 0));
  int64_t last = rankOf(op) - 1;
  int lanes = std::min(k.lanes(), 8);
  Axes rows = axesBetween(0, last);
  k.parallel(
      k.size(countOf(op.getIndices())), 3.0 * double(countOf(op).estimate()), [&](Index row) {
        Index chosen = positions.checked(k, indices.at(rows, row).pointer().load(),
                                         [&] { k.fail("an index is out of range"); });
        k.tiles(table.depth(), lanes, [&](Index at, Index count) {
          Vectors elements;
          for (int lane = 0; lane < lanes; ++lane)
            elements.push_back(
                table.element(table.columnsAt(chosen, 1),
                              {at / lanes, lanes, std::min<int64_t>(lane, count.constant() - 1)}));
          out.at(rows, row).at(last, at).store(last, {lanes, count}, Vector::assemble(elements));
        });
      });
  return table.text() + " rows";
}

} // namespace wherry
