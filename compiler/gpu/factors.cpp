// Constant weights are packed as [batch, strip of columns, tap, depth, column], so that a group
// reads each strip from front to back. A strip's width owes nothing to the tile, so the methods of
// a module share one copy however many rows each has.
#include "compiler/gpu/factors.h"

#include "compiler/gpu/featured.h"
#include "compiler/memory/arena.h"
#include "compiler/target/gpu_family.h"

#include <bit>
#include <cstring>

namespace wherry::gpu {

using namespace graph;

namespace {

/// A float16 model computes in float32, but its weights need not take twice the memory.
Tensor inHalvesIfExact(const Tensor& weights) {
  Tensor half(DType::F16, {});
  auto fits = [&](float weight) {
    half.setDouble(0, weight);
    return half.getDouble(0) == weight;
  };
  bool exact = weights.type() == DType::F32 &&
               llvm::all_of(std::span(weights.data<float>(), weights.count()), fits);
  return exact ? weights.converted(DType::F16) : weights;
}

/// A line of the cache in float32, or all that one invocation of a software driver takes.
int64_t stripWidth(const Gpu& gpu, int64_t columns) {
  int64_t most = gpu.software ? std::max<int64_t>(traitsOf(gpu).tileVectors * gpu.lanes, 16) : 16;
  return columns == 1 ? 1 : std::clamp<int64_t>(std::bit_ceil(uint64_t(columns)), 4, most);
}

Tensor pack(const Contraction& c, const Tensor& weights, int64_t width) {
  Dims strides = rowMajorStrides(weights.dims());
  int64_t columns = c.columns.constant(), depth = weights.dims()[c.rightDepthAxis],
          strips = ceilDiv(columns, width), bytes = byteWidth(weights.type());
  // The filter of a transposed convolution has the depth of all its groups.
  depth = std::min(depth, upperBound(c.depth).value_or(depth));
  Tensor packed(weights.type(), {c.batches.constant(), strips, c.taps, depth, width});
  for (int64_t batch = 0; batch < c.batches.constant(); ++batch) {
    for (int64_t tap = 0; tap < c.taps; ++tap) {
      int64_t start = 0;
      for (auto [index, stride] : llvm::zip(c.panel(batch, tap), strides))
        start += index.constant() * stride;
      for (int64_t column = 0; column < columns; ++column) {
        int64_t panel = (batch * strips + column / width) * c.taps + tap;
        std::byte* to = packed.data<std::byte>() + (panel * depth * width + column % width) * bytes;
        const std::byte* from =
            weights.data<std::byte>() + (start + column * strides[c.rightColumnAxis]) * bytes;
        for (int64_t at = 0; at < depth; ++at)
          std::memcpy(to + at * width * bytes, from + at * strides[c.rightDepthAxis] * bytes,
                      bytes);
      }
    }
  }
  return packed;
}

/// Equal loads are made once, so the steps of a turn share their words of codes and their scales.
RightOperand inBlocks(const PackedBlocks& blocks) {
  return [&blocks](Index, Index, Index column, int lanes) -> Columns {
    return [&blocks, columns = blocks.columnsAt(column, lanes)](const DepthStep& step) {
      return blocks.element(columns, step);
    };
  };
}

RightOperand whereItLies(Kernel& k, const Contraction& c) {
  Operand x = asFactor(k.operand(c.right));
  return [&k, &c, x](Index batch, Index tap, Index column, int lanes) -> Columns {
    Index panel = k.offset(x, c.panel(batch, tap)), across = k.size(x.strides[c.rightColumnAxis]),
          down = k.size(x.strides[c.rightDepthAxis]);
    bool whole = exactDiv(c.columns, lanes).has_value();
    if (lanes > 1 && whole && k.isContiguous(x, c.rightColumnAxis))
      return [=, &k, &c, start = panel + column * across](const DepthStep& step) {
        return k.load(x, start + step.index() * down, c.rightColumnAxis, lanes).convert(c.type);
      };
    Indices starts;
    for (int lane = 0; lane < lanes; ++lane)
      starts.push_back(panel + (whole ? column + lane : min(column + lane, k.size(c.columns) - 1)) *
                                   across);
    bool deep = exactDiv(c.depth, 4) && k.isContiguous(x, c.rightDepthAxis);
    return [=, &k, &c](const DepthStep& step) {
      // Four steps of a transposed operand come in one load.
      int together = deep && step.period % 4 == 0 ? 4 : 1, lane = int(step.offset % together);
      Vectors scalars;
      for (Index start : starts)
        scalars.push_back(
            k.load(x, start + (step.index() - lane) * down, c.rightDepthAxis, together).lane(lane));
      return Vector::assemble(scalars).convert(c.type);
    };
  };
}

} // namespace

RightOperand packedInStrips(Kernel& k, const Contraction& c, const Tensor& weights, DType type) {
  int64_t width = stripWidth(k.gpu(), c.columns.constant());
  Tensor packed = pack(c, weights, width);
  int64_t strips = packed.dims()[1], panel = packed.dims()[3] * width;
  Operand x = asFactor(k.constant(std::move(packed)));
  return [=, &k, &c](Index batch, Index tap, Index column, int lanes) -> Columns {
    Index start = ((batch * strips + column / width) * c.taps + tap) * panel + column % width;
    return [=, &k](const DepthStep& step) {
      Index at = start + step.index() * width;
      if (type != DType::F16)
        return k.load(x, at, 0, lanes).convert(type);
      return lanes == 1 ? asHalves(k.load(x, at)) : k.loadUnwidened(x, at, 0, lanes);
    };
  };
}

Factors::Factors(Kernel& k, const Contraction& c, RightOperand right)
    : k_(k), c_(c), right_(std::move(right)) {
  // A CPU's multiply-add takes a scalar straight from memory.
  bool gains = c.blocks || !k.gpu().software || k.gpu().loadsAreSlow() || c.left.type == DType::F16;
  if (gains && !Size(3).isAtLeast(c.depth) && k.isContiguous(c.left, c.leftDepthAxis))
    pace_.left = 4;
  pace_.stretch = c.blocks ? std::max<int64_t>(c.blocks->run(), 4) : pace_.left;
  pace_.decoding = c.blocks ? 4 : 0;
}

Vector Factors::left(Index offset, int steps) const {
  return k_.load(asFactor(c_.left), offset, c_.leftDepthAxis, steps).convert(c_.type);
}

Vectors Factors::accumulate(Vectors tile, const Turn& turn) const {
  // A compiler adds products of integers two at a time, and would keep a whole tile of them waiting
  // for the next step's. So a row takes its steps in one go.
  int64_t span = isFloat(c_.type) ? 1 : turn.together;
  Vectors rows(turn.rows);
  for (int64_t first = 0; first < turn.steps; first += span) {
    Vectors weights;
    for (int64_t at = 0; at < span * turn.vectors; ++at)
      weights.push_back(turn.right(first + at / turn.vectors, at % turn.vectors));
    for (int64_t row = 0; row < turn.rows; ++row) {
      if (first % turn.together == 0)
        rows[row] = turn.left(row, first);
      for (int64_t at = 0; at < span * turn.vectors; ++at) {
        Vector& sum = tile[row * turn.vectors + at % turn.vectors];
        sum = multiplyAdd(rows[row].lane(int((first + at / turn.vectors) % turn.together)),
                          weights[at], sum);
      }
    }
  }
  return tile;
}

Vector asHalves(Vector x) {
  Emitter& k = x.emitter();
  mlir::Type type = vectorType(k, DType::F16, x.lanes());
  return {k, mlir::arith::TruncFOp::create(k.builder(), type, x.value()), DType::F16};
}

Vector constantLike(Vector x, double value) {
  return x.type() == DType::F16 ? asHalves(x.like(value)) : x.like(value);
}

std::string scheduleContraction(Kernel& k, const Contraction& c) {
  for (auto featured : {scheduleDots, scheduleMatrices, scheduleHalves})
    if (std::optional<std::string> schedule = featured(k, c))
      return *schedule;
  RightOperand right = c.blocks    ? inBlocks(*c.blocks)
                       : c.weights ? packedInStrips(k, c, inHalvesIfExact(*c.weights), c.type)
                                   : whereItLies(k, c);
  return scheduleTiles(k, c, Factors(k, c, std::move(right)));
}

} // namespace wherry::gpu
