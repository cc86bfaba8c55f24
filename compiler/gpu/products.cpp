// Matrix products and convolutions as contractions. In a convolution a row is a pixel and a column
// an output channel, and the input is read where it lies.
#include "compiler/gpu/contraction.h"
#include "compiler/gpu/schedules.h"
#include "compiler/gpu/winograd.h"
#include "compiler/kernels/any_device.h"

namespace wherry::gpu {

using namespace graph;

namespace {

/// The indices into a tensor of this shape, with `axes` taken from a position among them.
Indices spread(Kernel& k, Indices at, const Shape& shape, const Axes& axes, Index position) {
  for (auto [axis, index] : llvm::zip(axes, k.unflatten(pick(shape, axes), position)))
    at[axis] = index;
  return at;
}

/// All of a product but its right operand. `batch` are the axes along which that varies.
Contraction matrixProduct(Kernel& k, Value left, Value result, const Axes& batch) {
  Shape shape = shapeOf(result);
  int64_t last = rankOf(result) - 1;
  Axes rows = otherAxes(batch, last);
  auto indices = [=, &k](Index matrix, Index row) {
    return spread(k, spread(k, Indices(shape.size()), shape, batch, matrix), shape, rows, row);
  };
  return {.batches = product(pick(shape, batch)),
          .rows = product(pick(shape, rows)),
          .columns = shape[last],
          .depth = sizeOf(left, last),
          .type = computeType(dtypeOf(result)),
          .left = k.operand(left),
          .leftDepthAxis = last,
          .row = [=, &k](Index matrix, Index row) -> std::function<Run(Index)> {
            return
                [run = Run{k.offset(k.operand(left), indices(matrix, row))}](Index) { return run; };
          },
          .place = [=](Index matrix,
                       Index row) { return std::pair(indices(matrix, row), Condition(true)); },
          .columnAxis = last};
}

/// A strip is as wide as the widest vector, so that neighbouring invocations read one line.
PackedBlocks packBlocks(Kernel& k, Operation* op) {
  constexpr int kStripWidth = 16;
  return {k, BlockMatrix::of(op), kStripWidth, [&](Tensor array) -> PackedBlocks::Load {
            return [&k, x = k.constant(std::move(array))](Index at, int lanes) {
              return k.load(x, at, 0, lanes);
            };
          }};
}

/// Each phase of each group is a batch. A convolution that is not transposed has one phase.
template <typename Op>
std::string scheduleConvolution(Kernel& k, Op op) {
  constexpr bool kTransposed = std::is_same_v<Op, ConvTransposeOp>;
  const Window whole = windowOf(op);
  const int64_t groups = op.getGroups();
  Window window = whole;
  Shape inputs = shapeOf(op.getInput()), outputs = shapeOf(op), batches{groups}, grid{outputs[0]};
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    batches.emplace_back(kTransposed ? std::exchange(window.strides[axis], 1) : 1);
    grid.push_back(ceilDiv(outputs[2 + axis], batches.back()));
    if (kTransposed) {
      Phase any = phaseOf(whole, axis, 0);
      window.taps[axis] = ceilDiv(whole.taps[axis], any.tapStep);
      window.dilations[axis] = any.dilation;
      window.before[axis] = 0;
    }
  }
  Shape taps(window.taps.begin(), window.taps.end());
  Operand x = k.operand(op.getInput());
  x.aligned &= groups == 1 || exactDiv(inputs[1], 4 * groups);
  Contraction c{.batches = product(batches),
                .rows = product(grid),
                .columns = floorDiv(outputs[1], groups),
                .depth = floorDiv(inputs[1], groups),
                .taps = window.tapCount(),
                .type = computeType(dtypeOf(op)),
                .left = x,
                .leftDepthAxis = 1,
                .fill = op.getFill(),
                .weights = constantOf(op.getFilter()),
                .right = op.getFilter(),
                .rightDepthAxis = !kTransposed,
                .rightColumnAxis = kTransposed,
                .columnAxis = 1};
  auto phaseAt = [&](Index batch, size_t axis) {
    return kTransposed ? phaseOf(whole, axis, k.unflatten(batches, batch)[1 + axis]) : Phase{};
  };
  c.row = [&](Index batch, Index row) -> std::function<Run(Index)> {
    Indices step = k.unflatten(grid, row);
    Indices corner{step[0], k.unflatten(batches, batch)[0] * k.size(c.depth)};
    for (size_t axis = 0; axis < window.rank(); ++axis)
      corner.push_back(inputAt(k, window, axis, step[1 + axis] - phaseAt(batch, axis).before, 0));
    return [&, batch, corner, start = k.offset(x, corner)](Index tap) {
      Run run{start};
      for (auto [axis, index] : llvm::enumerate(k.unflatten(taps, tap))) {
        Index moved = index * window.dilations[axis];
        run.offset = run.offset + moved * k.size(x.strides[2 + axis]);
        if (kTransposed || !window.staysInside(axis, inputs[2 + axis], outputs[2 + axis]))
          run.present = run.present & isBelow(corner[2 + axis] + moved, k.size(inputs[2 + axis]));
        if (Phase phase = phaseAt(batch, axis); kTransposed)
          run.present = run.present & (phase.firstTap + index * phase.tapStep < whole.taps[axis]);
      }
      return run;
    };
  };
  c.panel = [&](Index batch, Index tap) {
    Indices at{k.unflatten(batches, batch)[0] * k.size(kTransposed ? c.depth : c.columns), 0};
    for (auto [axis, index] : llvm::enumerate(k.unflatten(taps, tap))) {
      Phase phase = phaseAt(batch, axis);
      at.push_back(min(phase.firstTap + index * phase.tapStep, whole.taps[axis] - 1));
    }
    return at;
  };
  c.place = [&](Index batch, Index row) {
    Indices phase = k.unflatten(batches, batch), step = k.unflatten(grid, row);
    Indices at{step[0], phase[0] * k.size(c.columns)};
    Condition exists = true;
    for (size_t axis = 1; axis <= window.rank(); ++axis) {
      at.push_back(step[axis] * k.size(batches[axis]) + phase[axis]);
      if (batches[axis] != 1)
        exists = exists & (at.back() < k.size(outputs[1 + axis]));
    }
    return std::pair(at, exists);
  };
  if constexpr (kTransposed)
    return "phases " + scheduleContraction(k, c);
  else if (int m = chooseWinograd(k, op))
    return scheduleWinograd(k, op, c, m);
  return "direct " + scheduleContraction(k, c);
}

} // namespace

std::string schedule(Kernel& k, MatMulOp op) {
  int64_t rank = rankOf(op);
  // Matrices that share one right operand are just more rows.
  Axes batch = axesBetween(0, rank - 2);
  std::erase_if(batch, [&](int64_t axis) { return sizeOf(op.getRight(), axis) == 1; });
  Contraction c = matrixProduct(k, op.getLeft(), op, batch);
  c.weights = c.batches.isConstant() ? constantOf(op.getRight()) : nullptr;
  c.right = op.getRight();
  c.rightDepthAxis = rank - 2;
  c.rightColumnAxis = rank - 1;
  c.panel = [&](Index matrix, Index) {
    return spread(k, Indices(rank), shapeOf(op), batch, matrix);
  };
  return "tile " + scheduleContraction(k, c);
}

std::string schedule(Kernel& k, ScaledMatMulOp op) {
  Contraction c = matrixProduct(k, op.getLeft(), op, {});
  PackedBlocks blocks = packBlocks(k, op);
  c.blocks = &blocks;
  return blocks.text() + " " + scheduleContraction(k, c);
}

std::string schedule(Kernel& k, ScaledRowsOp op) {
  PackedBlocks table = packBlocks(k, op);
  k.forEachResult(false, [&](const Point& point) {
    Indices at = point.at;
    Index step = std::exchange(at.back(), 0);
    Index row = k.position(op.getIndices(), at, sizeOf(op.getCodes(), 0));
    k.store(point, table.element(table.columnsAt(row, 1), {step}));
  });
  return table.text() + " rows";
}

std::string schedule(Kernel& k, ConvOp op) {
  return isDepthwise(op) ? scheduleDepthwise(k, op) : scheduleConvolution(k, op);
}

std::string schedule(Kernel& k, ConvTransposeOp op) {
  if (op.getFill() != 0)
    throw Unsupported{"has a border that is not zero"};
  return scheduleConvolution(k, op);
}

} // namespace wherry::gpu
