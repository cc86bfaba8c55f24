// A word holds several steps of depth for one column, so a vector of words unpacks by masks alone.
#include "compiler/kernels/products/block_weights.h"

#include <cmath>

namespace wherry {

using namespace graph;

namespace {

/// Zero points are subtracted from a run's sum, which loses more bits the longer the run is.
constexpr int64_t kMaxRun = 64, kMinRun = 16;

/// A length that divides every block.
int64_t runLength(int64_t block, int64_t depth) {
  if (block >= depth)
    return std::min(depth, kMaxRun);
  for (int64_t run = kMaxRun; run >= kMinRun; --run)
    if (block % run == 0)
      return run;
  return block;
}

/// [rows, columns] as [strip, row, lane], where a strip is one vector of columns.
Tensor byStrips(const Tensor& matrix, int64_t lanes) {
  return packPanels(matrix.reshaped({1, matrix.dims()[0], matrix.dims()[1]}), lanes, lanes);
}

} // namespace

BlockWeights::BlockWeights(Kernel& k, ScaledMatMulOp op)
    : k(k), lanes(k.lanes()), depth(sizeOf(op.getRight(), 0).constant()),
      block(std::min<int64_t>(op.getBlockRows(), depth)), run(runLength(block, depth)) {
  const Tensor& right = *constantOf(op.getRight());
  // Flipping the top bit makes signed bytes unsigned, and keeps their order.
  int flip = isSignedInteger(right.type()) ? 128 : 0, low = 255, high = 0;
  for (std::byte weight : right.bytes()) {
    low = std::min(low, int(weight) ^ flip);
    high = std::max(high, int(weight) ^ flip);
  }
  bits = high - low < 4 ? 2 : high - low < 16 ? 4 : 8;
  packWords(right, flip, low);
  scales = k.constant(byStrips(*constantOf(op.getScales()), lanes));
  packZeros(*constantOf(op.getZeros()), flip - low);
}

Vectors BlockWeights::overRuns(const Vectors& initial,
                               function_ref<Vectors(Index, int64_t, Vectors)> body) const {
  int64_t whole = depth / run * run;
  Vectors values = k.loop(0, whole, run, initial, [&](Index first, Vectors carried) {
    return body(first, run, std::move(carried));
  });
  return whole < depth ? body(whole, depth - whole, values) : values;
}

Vectors BlockWeights::overSteps(Index strip, int strips, Index first, int64_t length,
                                const Vectors& initial, Step body) const {
  Pointer start = words + (strip * stripWords() + first / run * runWords()) * lanes;
  auto addWord = [&](Index word, int64_t steps, Vectors carried) {
    Vectors loaded, weights(strips);
    for (int s = 0; s < strips; ++s)
      loaded.push_back((start + (word + s * stripWords()) * lanes).load(lanes));
    for (int step = 0; step < steps; ++step) {
      // One shift serves half a word, and keeps the sign bit out of the conversion.
      int position = step * bits % (kWordBits / 2);
      for (int s = 0; s < strips; ++s) {
        loaded[s] = step * bits == kWordBits / 2 ? loaded[s] >> kWordBits / 2 : loaded[s];
        Vector field = loaded[s] & loaded[s].like(((1 << bits) - 1) << position);
        weights[s] = field.bitcast(DType::I32).convert(DType::F32);
      }
      body(first + word * perWord() + step, weights, 1 << position, carried);
    }
    return carried;
  };
  Vectors values = k.loop(0, length / perWord(), 1, initial, [&](Index word, Vectors carried) {
    return addWord(word, perWord(), std::move(carried));
  });
  return length % perWord() ? addWord(length / perWord(), length % perWord(), values) : values;
}

std::pair<Vector, Vector> BlockWeights::gridOf(Index strip, Index step) const {
  Index at = (strip * ceilDiv(depth, block) + step / block) * lanes;
  return {(scales + at).load(lanes), -(zeros ? (*zeros + at).load(lanes).convert(DType::F32)
                                             : Vector::constant(k, DType::F32, lanes, sharedZero))};
}

void BlockWeights::packWords(const Tensor& right, int flip, int low) {
  int64_t columns = right.dims()[1];
  Tensor packed(DType::U32, {stripWords(), columns});
  for (int64_t step = 0; step < depth; ++step) {
    const uint8_t* from = right.data<uint8_t>() + step * columns;
    int64_t word = step / run * runWords() + step % run / perWord();
    uint32_t* to = packed.data<uint32_t>() + word * columns;
    int64_t position = step % run % perWord() * bits;
    for (int64_t column = 0; column < columns; ++column)
      to[column] |= uint32_t((from[column] ^ flip) - low) << position;
  }
  words = k.constant(byStrips(packed, lanes));
}

void BlockWeights::packZeros(const Tensor& given, int offset) {
  std::vector<double> values = given.toDoubles();
  for (double& value : values)
    value += offset;
  sharedZero = values[0];
  if (llvm::all_equal(values))
    return;
  auto allFit = [&](double low, double high) {
    return llvm::all_of(values,
                        [&](double z) { return z == std::clamp(std::floor(z), low, high); });
  };
  DType type = allFit(0, 255) ? DType::U8 : allFit(-128, 127) ? DType::I8 : DType::F32;
  zeros = k.constant(byStrips(Tensor::fromDoubles(type, given.dims(), values), lanes));
}

TileShape BlockWeights::tileFor(int rows) const {
  // Each strip needs a word and a sum for each row; the totals may wait in memory.
  return {rows,
          k.processor().small ? 2 : std::clamp(k.processor().registers / 2 / (rows + 1), 1, 6),
          lanes};
}

Tile BlockWeights::multiplyInto(const Tile& tile, ArrayRef<Pointer> rows, Index stride,
                                Index column) const {
  int height = tile.rows(), strips = tile.vectors(), count = height * strips;
  Index strip = column / lanes;
  Vector zero = Vector::constant(k, DType::F32, lanes, 0);
  // After the sums of products come the sums of each row's inputs.
  auto addStep = [&](Index step, const Vectors& w, double gain, Vectors& sums) {
    for (int r = 0; r < height; ++r) {
      Vector x = (rows[r] + step * stride).load().broadcast(lanes);
      sums[count + r] = sums[count + r] + x;
      x = gain == 1 ? x : x * (1 / gain);
      for (int s = 0; s < strips; ++s)
        sums[r * strips + s] = fma(x, w[s], sums[r * strips + s]);
    }
  };
  auto addRun = [&](Index first, int64_t length, Vectors totals) {
    Vectors sums = overSteps(strip, strips, first, length, Vectors(count + height, zero), addStep);
    for (int s = 0; s < strips; ++s) {
      auto [scale, offset] = gridOf(strip + s, first);
      for (int r = 0, at = s; r < height; ++r, at += strips)
        totals[at] = fma(fma(offset, sums[count + r], sums[at]), scale, totals[at]);
    }
    return totals;
  };
  return tile.with(overRuns(tile.values, addRun));
}

Panel BlockWeights::unpack(Index column, int64_t width, const TileShape& tile) const {
  int64_t stride = roundUp(width, int64_t{lanes});
  Panel panel{k.scratch(DType::F32, depth * tile.columns()), stride, stride};
  Index firstStrip = column / lanes;
  overRuns({}, [&](Index first, int64_t length, const Vectors&) {
    k.loop(stride / lanes, [&](Index s) {
      auto [scale, offset] = gridOf(firstStrip + s, first);
      overSteps(firstStrip + s, 1, first, length, {},
                [&](Index step, const Vectors& w, double gain, Vectors&) {
                  (panel.from(step).data + s * lanes).store(fma(w[0], 1 / gain, offset) * scale);
                });
    });
    return Vectors();
  });
  return panel;
}

} // namespace wherry
