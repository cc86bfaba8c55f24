// What goes with a product of blocks: the rounding of its left operand, and the lookup of its rows.
#include "compiler/emit/lanes.h"
#include "compiler/kernels/any_device.h"
#include "compiler/kernels/products/packed_blocks.h"
#include "compiler/kernels/schedules.h"

namespace wherry {

using namespace graph;
using enum DType;

namespace {

constexpr int kSteps = RoundedBlock::kSteps;

Vector reduced(const char* how, Vector x) {
  return intrinsic(std::string("vector.reduce.") + how, x.type(), 1, x);
}

void storeRounded(const Pointer& to, Vector x) {
  // As integers a NaN is the largest, so the block's scale passes it on.
  Vector bits = x.bitcast(I32);
  Vector largest = reduced("smax", bits & bits.like(INT32_MAX)).bitcast(F32);
  Vector scale =
      atLeast(largest, largest.like(RoundedBlock::kLeastRange)) * (1.0 / RoundedBlock::kLargest);
  // Adding 1.5 * 2^23 rounds to an integer, in the low bits.
  Vector magic = x.like(0x1.8p23);
  Vector steps =
      fma(x, (scale.like(1) / scale).broadcast(kSteps), magic).bitcast(I32) - magic.bitcast(I32);
  to.store(steps.convert(I8));
  Vector first = reduced("add", someLanes(steps, 0, kSteps / 2)),
         second = reduced("add", someLanes(steps, kSteps / 2, kSteps / 2));
  Vector fields = Vector::assemble({first.like(1), first + second, first, second});
  (to + kSteps).as(F32).store(fields.convert(F32) * scale.broadcast(fields.lanes()));
}

} // namespace

std::string schedule(Kernel& k, QuantizeBlocksOp op, const Epilogue& out) {
  View input = k.view(op.getInput());
  int64_t last = rankOf(op) - 1;
  Axes rows = axesBetween(0, last);
  k.parallel(k.size(product(pick(out.shape(), rows))), double(countOf(op.getInput()).estimate()),
             [&](Index row) {
               View from = input.at(rows, row);
               Pointer to = out.views()[0].at(rows, row).pointer();
               k.tiles(sizeOf(op.getInput(), last), kSteps, [&](Index at, Index count) {
                 Vector x = from.at(last, at).load(last, {kSteps, count});
                 if (!count.is(kSteps))
                   x = select(firstLanes(k, kSteps, count), x, x.like(0));
                 storeRounded(to + at / kSteps * RoundedBlock::kBytes, x);
               });
             });
  return "rows";
}

std::string schedule(Kernel& k, ScaledRowsOp op, const Epilogue& out) {
  // Strips are as wide as a product's, which then has the same bytes.
  PackedBlocks table(k, BlockMatrix::of(op), std::max(k.processor().vectorBytes / 4, 1),
                     [&](Tensor array) -> PackedBlocks::Load {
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
