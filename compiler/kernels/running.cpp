// Running sums and products. Along the contiguous axis each element waits for the one before. Along
// any other, a strip of totals stays in the cache and the rows pass it as vectors.
#include "compiler/emit/functions.h"
#include "compiler/emit/sums.h"
#include "compiler/kernels/map.h"
#include "compiler/kernels/schedules.h"

namespace wherry {

using namespace graph;

namespace {

constexpr int64_t kStripColumns = 4096;
/// Carrying takes several additions' latency, so along a line it is done once for so many terms.
constexpr int64_t kTermsPerCarry = 64;

bool isLongSum(AccumulateOp op) {
  return op.getFn() == Fn::Add && isFloat(dtypeOf(op)) &&
         !SumLength{sizeOf(op, op.getAxis())}.isShort();
}

/// `line` has the input as its last view.
void runAlong(Kernel& k, AccumulateOp op, const Epilogue& line) {
  int64_t axis = op.getAxis();
  Index length = k.size(sizeOf(op, axis));
  auto term = [&](Index at) { return line.views().back().at(axis, at).pointer().load(); };
  auto store = [&](Index at, Vector total) { line.at(axis, at).store(View::kNoAxis, 1, total); };
  if (!isLongSum(op) || k.processor().small)
    return foldRunning(k, op.getFn(), dtypeOf(op), length, {sizeOf(op, axis)}, term, store);
  Vector zero = identity(k, Fn::Add, dtypeOf(op), 1);
  k.loop(0, length, kTermsPerCarry, {zero, zero}, [&](Index first, Vectors sums) {
    auto add = [&](Index at, const Vectors& before) {
      Vector rest = before[0] + term(at);
      store(at, sums[0] + rest);
      return Vectors{rest};
    };
    sums[1] = k.loop(first, min(first + kTermsPerCarry, length), 1, {sums[1]}, add)[0];
    carry(sums[0], sums[1]);
    return sums;
  });
}

void runAcross(Kernel& k, AccumulateOp op, const Epilogue& corner, const Axes& run, Index first) {
  int64_t axis = op.getAxis();
  Size columns = product(pick(shapeOf(op), run));
  Index end = min(first + kStripColumns, k.size(columns));
  Vector nothing = identity(k, op.getFn(), dtypeOf(op), k.lanes());
  Pointer totals = k.scratch(nothing.type(), 2 * kStripColumns), rests = totals + kStripColumns;
  k.loop(0, end - first, k.lanes(), [&](Index at) {
    (totals + at).store(nothing);
    (rests + at).store(nothing);
  });
  k.loop(k.size(sizeOf(op, axis)), [&](Index row) {
    k.tiles(first, end, columns, k.lanes(), [&](Index column, Index count) {
      Epilogue here = corner.at(axis, row).at(run, column);
      Index at = column - first;
      Lanes lanes(k.lanes(), count);
      Vector term = here.views().back().load(run.back(), lanes);
      Vector total = (totals + at).load(k.lanes());
      if (isLongSum(op)) {
        Vector rest = (rests + at).load(k.lanes()) + term;
        carry(total, rest);
        (rests + at).store(rest);
      } else {
        total = apply(op.getFn(), {total, term});
      }
      (totals + at).store(total);
      here.store(run.back(), lanes, total);
    });
  });
}

} // namespace

std::string schedule(Kernel& k, AccumulateOp op, const Epilogue& out) {
  Epilogue with = out;
  with.addSource(k.view(op.getInput()));
  Shape shape = shapeOf(op);
  Axes others = memoryOrder(shape, with.views().back().layout.strides);
  bool isOuter = others.back() != op.getAxis();
  std::erase(others, op.getAxis());
  std::vector<Axes> runs = mergeAxes(others, with.views());
  double cycles = double(countOf(op).estimate()) * 4;
  if (!isOuter || runs.empty() || k.lanes() == 1 || k.processor().small ||
      product(pick(shape, runs.back())).estimate() < k.lanes()) {
    k.parallel(k.size(product(pick(shape, others))), cycles,
               [&](Index line) { runAlong(k, op, with.at(others, line)); });
    return "running";
  }
  const Axes& run = runs.back();
  std::erase_if(others, [&](int64_t axis) { return llvm::is_contained(run, axis); });
  Shape grid{product(pick(shape, others)), ceilDiv(product(pick(shape, run)), kStripColumns)};
  k.parallel(k.size(product(grid)), cycles / k.lanes(), [&](Index task) {
    std::vector<Index> cell = unflatten(k, grid, task);
    runAcross(k, op, with.at(others, cell[0]), run, cell[1] * kStripColumns);
  });
  return "running across rows";
}

} // namespace wherry
