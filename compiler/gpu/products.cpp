// Matrix products and convolutions as contractions. In a convolution a row is a pixel and a column
// an output channel, and the input is read where it lies.
#include "compiler/gpu/contraction.h"
#include "compiler/gpu/schedules.h"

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
          .left = left,
          .leftDepthAxis = last,
          .row = [=, &k](Index matrix, Index row) -> std::function<Run(Index)> {
            return
                [run = Run{k.offset(k.operand(left), indices(matrix, row))}](Index) { return run; };
          },
          .place = [=](Index matrix,
                       Index row) { return std::pair(indices(matrix, row), Condition(true)); },
          .columnAxis = last};
}

/// What both kinds of convolution share.
template <typename Op>
Contraction convolution(Op op) {
  int64_t groups = op.getGroups();
  return {.batches = groups,
          .columns = floorDiv(sizeOf(op, 1), groups),
          .depth = floorDiv(sizeOf(op.getInput(), 1), groups),
          .type = computeType(dtypeOf(op)),
          .left = op.getInput(),
          .leftDepthAxis = 1,
          .fill = op.getFill(),
          .right = op.getFilter(),
          .columnAxis = 1};
}

} // namespace

std::string schedule(Kernel& k, MatMulOp op) {
  int64_t rank = rankOf(op);
  // Matrices that share one right operand are just more rows.
  Axes batch = axesBetween(0, rank - 2);
  std::erase_if(batch, [&](int64_t axis) { return sizeOf(op.getRight(), axis) == 1; });
  Contraction c = matrixProduct(k, op.getLeft(), op, batch);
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
  c.right = op.getRight();
  c.rightColumnAxis = 1;
  c.panel = [](Index, Index) { return Indices(2); };
  Operand scales = k.operand(op.getScales()), zeros = k.operand(op.getZeros());
  c.decode = [&](Vector weights, Index depth, Index column) {
    auto ofBlock = [&](const Operand& x) {
      Vectors lanes;
      for (int lane = 0; lane < weights.lanes(); ++lane)
        lanes.push_back(
            k.load(x, {{depth / op.getBlockRows(), min(column + lane, k.size(c.columns) - 1)}}));
      return Vector::assemble(lanes);
    };
    return (weights.convert(DType::F32) - ofBlock(zeros)) * ofBlock(scales);
  };
  return "scaled " + scheduleContraction(k, c);
}

std::string schedule(Kernel& k, ConvOp op) {
  if (isDepthwise(op))
    return scheduleDepthwise(k, op);
  const Window window = windowOf(op);
  Shape inputs = shapeOf(op.getInput()), outputs = shapeOf(op);
  Shape taps(window.taps.begin(), window.taps.end());
  Axes pixels = otherAxes({1}, rankOf(op));
  Operand x = k.operand(op.getInput());
  Contraction c = convolution(op);
  c.rows = product(pick(outputs, pixels));
  c.taps = window.tapCount();
  c.rightDepthAxis = 1;
  auto pixelAt = [&](Index channel, Index row) {
    Indices at = spread(k, Indices(outputs.size()), outputs, pixels, row);
    at[1] = channel;
    return at;
  };
  c.row = [&](Index group, Index row) -> std::function<Run(Index)> {
    Indices corner = pixelAt(group * k.size(c.depth), row);
    for (size_t axis = 0; axis < window.rank(); ++axis)
      corner[2 + axis] = corner[2 + axis] * window.strides[axis] - k.size(window.before[axis]);
    return [&, corner, start = k.offset(x, corner)](Index tap) {
      Index moved = 0;
      Condition inside = true;
      for (auto [axis, index] : llvm::enumerate(k.unflatten(taps, tap))) {
        Index step = index * window.dilations[axis];
        moved = moved + step * k.size(x.strides[2 + axis]);
        if (!window.staysInside(axis, inputs[2 + axis], outputs[2 + axis]))
          inside = inside & isBelow(corner[2 + axis] + step, k.size(inputs[2 + axis]));
      }
      return Run{start + moved, inside};
    };
  };
  c.panel = [&](Index group, Index tap) {
    return join({group * k.size(c.columns), 0}, k.unflatten(taps, tap));
  };
  c.place = [&](Index group, Index row) {
    return std::pair(pixelAt(group * k.size(c.columns), row), Condition(true));
  };
  return "direct " + scheduleContraction(k, c);
}

// The outputs at one position modulo the stride, a phase, all use the same few taps, and are an
// ordinary convolution of the input with those. Each phase is a batch. An axis with a dilation, or
// a padding that is not plain, has one phase, and tests each tap instead.
std::string schedule(Kernel& k, ConvTransposeOp op) {
  const Window window = windowOf(op);
  Shape inputs = shapeOf(op.getInput()), outputs = shapeOf(op);
  Shape batches{int64_t(op.getGroups())}, grid{outputs[0]}, taps;
  Dims phases;
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    bool plain = window.dilations[axis] == 1 && window.before[axis].isConstant() &&
                 window.before[axis].constant() >= 0;
    phases.push_back(plain ? window.strides[axis] : 1);
    batches.emplace_back(phases[axis]);
    grid.push_back(ceilDiv(outputs[2 + axis], Size(phases[axis])));
    taps.emplace_back(ceilDiv(window.taps[axis], phases[axis]));
  }
  Operand x = k.operand(op.getInput());
  Contraction c = convolution(op);
  c.batches = product(batches);
  c.rows = product(grid);
  c.taps = product(taps).constant();
  c.rightColumnAxis = 1;

  auto filterTaps = [&](Index batch, Index tap) {
    Indices phase = k.unflatten(batches, batch), index = k.unflatten(taps, tap);
    for (size_t axis = 0; axis < window.rank(); ++axis)
      if (phases[axis] > 1)
        index[axis] = index[axis] * phases[axis] +
                      (phase[1 + axis] + window.before[axis].constant()) % phases[axis];
    return index;
  };
  c.place = [&](Index batch, Index row) {
    Indices phase = k.unflatten(batches, batch), step = k.unflatten(grid, row);
    Indices at{step[0], phase[0] * k.size(c.columns)};
    Condition exists = true;
    for (size_t axis = 0; axis < window.rank(); ++axis) {
      at.push_back(step[1 + axis] * phases[axis] + phase[1 + axis]);
      exists = exists & (at.back() < k.size(outputs[2 + axis]));
    }
    return std::pair(at, exists);
  };
  c.row = [&](Index batch, Index row) -> std::function<Run(Index)> {
    return [&, batch, pixel = c.place(batch, row).first](Index tap) {
      Indices at{pixel[0], k.unflatten(batches, batch)[0] * k.size(c.depth)};
      Condition inside = true;
      for (auto [axis, index] : llvm::enumerate(filterTaps(batch, tap))) {
        Index scaled =
            pixel[2 + axis] + k.size(window.before[axis]) - index * window.dilations[axis];
        at.push_back(max(scaled, 0) / window.strides[axis]);
        inside = inside & (index < window.taps[axis]) &
                 equal(at.back() * window.strides[axis], scaled) &
                 (at.back() < k.size(inputs[2 + axis]));
      }
      return Run{k.offset(x, at), inside};
    };
  };
  c.panel = [&](Index batch, Index tap) {
    Indices at{k.unflatten(batches, batch)[0] * k.size(c.depth), 0};
    for (auto [axis, index] : llvm::enumerate(filterTaps(batch, tap)))
      at.push_back(min(index, window.taps[axis] - 1));
    return at;
  };
  if (c.fill != 0)
    throw Unsupported{"has a border that is not zero"};
  return "phases " + scheduleContraction(k, c);
}

} // namespace wherry::gpu
