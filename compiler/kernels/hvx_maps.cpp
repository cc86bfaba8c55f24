// Which element-wise work goes in HVX, and the two ways in which it differs from other vectors'.
#include "compiler/emit/functions.h"
#include "compiler/kernels/hvx.h"
#include "compiler/kernels/map.h"

namespace wherry {

using namespace graph;

namespace {

/// A shorter row is as quick in scalars.
constexpr int64_t kLeastLanes = 6;
/// A square costs about this many scalar copies, however little of it is used.
constexpr int64_t kLeastInSquare = 1024;

bool suitsHvx(MapOp map) {
  if (!isHvxType(dtypeOf(map)) ||
      !llvm::all_of(map.getInputs(), [](Value x) { return isHvxType(dtypeOf(x)); }))
    return false;
  switch (map.getFn()) {
  case Fn::MulHigh: return scalarOf(map.getOperand(2)) == 31.0;
  case Fn::ShiftLeft:
  case Fn::ShiftRight: return shiftsWithinWidth(map) && byteWidth(dtypeOf(map)) > 1;
  default:
    return llvm::is_contained({Fn::Add, Fn::Sub, Fn::Mul, Fn::Max, Fn::Min, Fn::Neg, Fn::Abs,
                               Fn::And, Fn::Or, Fn::Xor, Fn::Not, Fn::Cast, Fn::Bitcast,
                               Fn::Lookup},
                              map.getFn());
  }
}

bool isContiguousOrShared(const View& view, int64_t axis) {
  return isHvxType(view.data.type()) &&
         (view.layout.strides[axis] == 0 || view.layout.strides[axis] == 1);
}

/// Transposes the 128 vectors at `square`, and gives their new place. A perfect shuffle rotates the
/// bits of each byte's position by one, so seven swap those of its row and column.
Pointer transposed(Kernel& k, const Pointer& square) {
  constexpr int64_t kBytes = int64_t{kHvxBytes} * kHvxBytes;
  k.loop(7, [&](Index round) {
    Pointer from = square + round % 2 * kBytes, to = square + (round + 1) % 2 * kBytes;
    k.loop(0, kBytes / 2, kHvxBytes, [&](Index at) {
      Vector upper = (from + at).load(kHvxBytes);
      (to + at * 2).store(zipHvx(upper, (from + at + kBytes / 2).load(kHvxBytes), 1));
    });
  });
  return square + kBytes;
}

} // namespace

bool mapsSuitHvx(LayerOp layer) {
  return isHvxType(dtypeOf(layer)) &&
         llvm::all_of(layer.getOps<MapOp>(), [](MapOp map) { return suitsHvx(map); });
}

bool suitsHvx(const View& view, int64_t axis, const Size& length) {
  return hasHvx(*view.k) && isHvxType(view.data.type()) && view.layout.strides[axis] == 1 &&
         length.estimate() >= kLeastLanes;
}

bool suitsHvx(const Epilogue& out, const Axes& columns) {
  return suitsHvx(out.views()[0], columns.back(), product(pick(out.shape(), columns))) &&
         mapsSuitHvx(out.layer()) && llvm::all_of(out.views(), [&](const View& view) {
           return isContiguousOrShared(view, columns.back());
         });
}

void storeInPieces(Kernel& k, const Epilogue& out, int64_t axis, Lanes lanes, Vector anchor) {
  withStack(k, anchor.type(), lanes.width, [&](const Pointer& room) {
    room.store(anchor);
    int step = k.lanes();
    k.loop(0, lanes.count, step, [&](Index at) {
      Lanes piece(step, step == 1 ? 1 : min(lanes.count - at, step));
      out.at(axis, at).store(axis, piece, (room + at).load(step));
    });
  });
}

bool transposeInHvx(Kernel& k, const Epilogue& out) {
  const Layout& output = out.views()[0].layout;
  std::vector<Axes> runs = mergeAxes(memoryOrder(output.shape, output.strides), out.views());
  auto length = [&](const Axes& run) { return product(pick(out.shape(), run)); };
  if (runs.size() < 2 || !mapsSuitHvx(out.layer()) ||
      !suitsHvx(out.views()[0], runs.back().back(), length(runs.back())))
    return false;
  Axes columns = runs.back(), rows, outer;
  runs.pop_back();
  auto isTurned = [&](const View& view) { return !isContiguousOrShared(view, columns.back()); };
  auto turned = llvm::find_if(out.views(), isTurned);
  if (llvm::count_if(out.views(), isTurned) != 1 || byteWidth(turned->data.type()) != 1)
    return false;
  for (const Axes& run : runs)
    llvm::append_range(rows.empty() && suitsHvx(*turned, run.back(), length(run)) ? rows : outer,
                       run);
  auto side = [&](const Axes& run) { return std::min<int64_t>(length(run).estimate(), kHvxBytes); };
  if (rows.empty() || side(rows) * side(columns) < kLeastInSquare)
    return false;

  size_t number = turned - out.views().begin();
  Shape grid{length(outer), ceilDiv(length(rows), kHvxBytes), ceilDiv(length(columns), kHvxBytes)};
  k.parallel(k.size(product(grid)), 2000.0 * product(grid).estimate(), [&](Index task) {
    std::vector<Index> cell = unflatten(k, grid, task);
    auto lanesOf = [&](const Axes& run, Index at) {
      bool whole = bool(exactDiv(length(run), kHvxBytes));
      return Lanes(kHvxBytes, whole ? kHvxBytes : min(k.size(length(run)) - at, kHvxBytes));
    };
    Index row = cell[1] * kHvxBytes, column = cell[2] * kHvxBytes;
    Lanes height = lanesOf(rows, row), width = lanesOf(columns, column);
    Epilogue corner = out.at(outer, cell[0]).at(rows, row).at(columns, column);
    Pointer square = k.scratch(turned->data.type(), 2 * kHvxBytes * kHvxBytes);
    k.loop(width.count, [&](Index at) {
      (square + at * kHvxBytes).store(corner.at(columns, at).load(number, rows.back(), height));
    });
    square = transposed(k, square);
    k.loop(height.count, [&](Index at) {
      Epilogue line = corner.at(rows, at);
      line.preload(number, (square + at * kHvxBytes).load(kHvxBytes));
      line.store(columns.back(), width);
    });
  });
  return true;
}

} // namespace wherry
