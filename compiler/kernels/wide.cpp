// Which element-wise work goes to a wide unit, and how it transposes.
#include "compiler/kernels/wide.h"

#include "compiler/kernels/map.h"

namespace wherry {

using namespace graph;

namespace {

/// A shorter row is as quick in scalars.
constexpr int64_t kLeastLanes = 6;
/// A square costs about this many scalar copies, however little of it is used.
constexpr int64_t kLeastInSquare = 1024;

bool isContiguousOrShared(const View& view, int64_t axis) {
  return isWideType(view.data.type()) &&
         (view.layout.strides[axis] == 0 || view.layout.strides[axis] == 1);
}

/// Transposes a square of bytes, a register each way, and gives its new place. A perfect shuffle
/// rotates the bits of each byte's position by one, so enough of them swap its row and column.
Pointer transposed(Kernel& k, const Pointer& square) {
  const WideUnit& unit = *k.isa().wide;
  int64_t bytes = int64_t{unit.lanes} * unit.lanes, rounds = llvm::Log2_32(unit.lanes);
  k.loop(rounds, [&](Index round) {
    Pointer from = square + round % 2 * bytes, to = square + (round + 1) % 2 * bytes;
    k.loop(0, bytes / 2, unit.lanes, [&](Index at) {
      Vector upper = (from + at).load(unit.lanes);
      (to + at * 2).store(unit.zip(upper, (from + at + bytes / 2).load(unit.lanes), 1));
    });
  });
  return square + rounds % 2 * bytes;
}

} // namespace

bool mapsSuitWideUnit(const Kernel& k, LayerOp layer) {
  auto suits = [](Value x) { return isWideType(dtypeOf(x)); };
  return k.isa().wide && suits(layer) && llvm::all_of(layer.getOps<MapOp>(), [&](MapOp map) {
           return suits(map) && llvm::all_of(map.getInputs(), suits) && k.isa().wide->computes(map);
         });
}

bool suitsWideUnit(const View& view, int64_t axis, const Size& length) {
  return view.k->instructions().wide && isWideType(view.data.type()) &&
         view.layout.strides[axis] == 1 && length.estimate() >= kLeastLanes;
}

bool suitsWideUnit(const Kernel& k, const Epilogue& out, const Axes& columns) {
  return suitsWideUnit(out.views()[0], columns.back(), product(pick(out.shape(), columns))) &&
         mapsSuitWideUnit(k, out.layer()) && llvm::all_of(out.views(), [&](const View& view) {
           return isContiguousOrShared(view, columns.back());
         });
}

bool transposeWide(Kernel& k, const Epilogue& out) {
  const Layout& output = out.views()[0].layout;
  std::vector<Axes> runs = mergeAxes(memoryOrder(output.shape, output.strides), out.views());
  auto length = [&](const Axes& run) { return product(pick(out.shape(), run)); };
  if (runs.size() < 2 || !mapsSuitWideUnit(k, out.layer()) ||
      !suitsWideUnit(out.views()[0], runs.back().back(), length(runs.back())))
    return false;
  Axes columns = runs.back(), rows, outer;
  runs.pop_back();
  auto isTurned = [&](const View& view) { return !isContiguousOrShared(view, columns.back()); };
  auto turned = llvm::find_if(out.views(), isTurned);
  if (llvm::count_if(out.views(), isTurned) != 1 || byteWidth(turned->data.type()) != 1)
    return false;
  for (const Axes& run : runs)
    llvm::append_range(
        rows.empty() && suitsWideUnit(*turned, run.back(), length(run)) ? rows : outer, run);
  int lanes = k.isa().wide->lanes;
  auto side = [&](const Axes& run) { return std::min<int64_t>(length(run).estimate(), lanes); };
  if (rows.empty() || side(rows) * side(columns) < kLeastInSquare)
    return false;

  size_t number = turned - out.views().begin();
  Shape grid{length(outer), ceilDiv(length(rows), lanes), ceilDiv(length(columns), lanes)};
  k.parallel(k.size(product(grid)), 2000.0 * product(grid).estimate(), [&](Index task) {
    std::vector<Index> cell = unflatten(k, grid, task);
    auto lanesOf = [&](const Axes& run, Index at) {
      bool whole = bool(exactDiv(length(run), lanes));
      return Lanes(lanes, whole ? lanes : min(k.size(length(run)) - at, lanes));
    };
    Index row = cell[1] * lanes, column = cell[2] * lanes;
    Lanes height = lanesOf(rows, row), width = lanesOf(columns, column);
    Epilogue corner = out.at(outer, cell[0]).at(rows, row).at(columns, column);
    Pointer square = k.scratch(turned->data.type(), int64_t{2} * lanes * lanes);
    k.loop(width.count, [&](Index at) {
      (square + at * lanes).store(corner.at(columns, at).load(number, rows.back(), height));
    });
    square = transposed(k, square);
    k.loop(height.count, [&](Index at) {
      Epilogue line = corner.at(rows, at);
      line.preload(number, (square + at * lanes).load(lanes));
      line.store(columns.back(), width);
    });
  });
  return true;
}

} // namespace wherry
