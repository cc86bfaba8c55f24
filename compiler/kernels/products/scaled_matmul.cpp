// Floats by integer weights that stay packed, in 2, 4 or 8 bits as their range allows. A word holds
// several steps of depth for one column, so a vector of words unpacks by masks alone.
//
// With few rows, reading the weights is the work: they are multiplied as they are unpacked, and a
// run of them is scaled once. With many, a task unpacks a panel to floats and all rows share it.
#include "compiler/kernels/products/micro_kernel.h"
#include "compiler/kernels/schedules.h"

#include <cmath>

namespace wherry {

using namespace graph;

namespace {

constexpr int kWordBits = 32, kFewRows = 4;
/// Zero points are subtracted from a run's sum, which loses more bits the longer the run is.
constexpr int64_t kMaxRun = 64, kMinRun = 16;
/// Enough rows to make the unpacking of a panel a small part of a task.
constexpr int64_t kBlockRows = 256;

/// A length that divides every block.
int64_t runLength(int64_t block, int64_t depth) {
  if (block >= depth)
    return std::min(depth, kMaxRun);
  for (int64_t run = kMaxRun; run >= kMinRun; --run)
    if (block % run == 0)
      return run;
  return block;
}

/// [blocks, columns] as [strip, block, lane], where a strip is one vector of columns.
Tensor byStrips(const Tensor& matrix, int64_t lanes) {
  int64_t strips = ceilDiv(matrix.dims()[1], lanes), blocks = matrix.dims()[0];
  Tensor result(matrix.type(), {strips, blocks, lanes});
  for (int64_t block = 0; block < blocks; ++block)
    for (int64_t column = 0; column < matrix.dims()[1]; ++column)
      result.setDouble((column / lanes * blocks + block) * lanes + column % lanes,
                       matrix.getDouble(block * matrix.dims()[1] + column));
  return result;
}

class PackedWeights {
public:
  PackedWeights(Kernel& k, ScaledMatMulOp op)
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

  /// Calls `body` for each run of depth, with its first step and its length.
  Vectors overRuns(const Vectors& initial,
                   function_ref<Vectors(Index, int64_t, Vectors)> body) const {
    int64_t whole = depth / run * run;
    Vectors values = k.loop(0, whole, run, initial, [&](Index first, Vectors carried) {
      return body(first, run, std::move(carried));
    });
    return whole < depth ? body(whole, depth - whole, values) : values;
  }

  /// Calls `body` for each step of a run, with the weights of `strips` strips, times `gain`.
  using Step =
      function_ref<void(Index step, const Vectors& weights, double gain, Vectors& carried)>;
  Vectors overSteps(Index strip, int strips, Index first, int64_t length, const Vectors& initial,
                    Step body) const {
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

  Vector scale(Index strip, Index step) const {
    return (scales + parameter(strip, step)).load(lanes);
  }
  Vector zero(Index strip, Index step) const {
    return zeros ? (*zeros + parameter(strip, step)).load(lanes).convert(DType::F32)
                 : Vector::constant(k, DType::F32, lanes, sharedZero);
  }

  std::string text() const { return "int" + std::to_string(bits); }

private:
  int64_t perWord() const { return kWordBits / bits; }
  int64_t runWords() const { return ceilDiv(run, perWord()); }
  int64_t stripWords() const { return depth / run * runWords() + ceilDiv(depth % run, perWord()); }
  Index parameter(Index strip, Index step) const {
    return (strip * ceilDiv(depth, block) + step / block) * lanes;
  }

  void packWords(const Tensor& right, int flip, int low) {
    int64_t columns = right.dims()[1], strips = ceilDiv(columns, int64_t{lanes});
    Tensor packed(DType::U32, {strips, stripWords(), lanes});
    for (int64_t step = 0; step < depth; ++step) {
      const uint8_t* from = right.data<uint8_t>() + step * columns;
      uint32_t* to =
          packed.data<uint32_t>() + (step / run * runWords() + step % run / perWord()) * lanes;
      int64_t position = step % run % perWord() * bits;
      for (int64_t column = 0; column < columns; column += lanes, to += stripWords() * lanes)
        for (int64_t lane = 0; lane < std::min<int64_t>(lanes, columns - column); ++lane)
          to[lane] |= uint32_t((from[column + lane] ^ flip) - low) << position;
    }
    words = k.constant(packed);
  }

  void packZeros(const Tensor& given, int offset) {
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

  Kernel& k;
  const int lanes;
  const int64_t depth, block, run;
  int bits;
  Pointer words, scales;
  std::optional<Pointer> zeros;
  double sharedZero = 0;
};

class ScaledMatMulSchedule {
public:
  ScaledMatMulSchedule(Kernel& k, ScaledMatMulOp op, const Epilogue& out)
      : k(k), out(out), weights(k, op), lanes(k.lanes()), columnAxis(rankOf(op) - 1),
        rowAxes(axesBetween(0, columnAxis)), rows(product(pick(out.shape(), rowAxes))),
        columns(out.shape().back()), depth(sizeOf(op.getRight(), 0)),
        left(k.view(op.getLeft(), {out.shape(), Kernel::layoutOf(op.getLeft()).strides})) {}

  std::string emit() {
    // A microcontroller has no room for a panel of floats.
    if (k.processor().small || Size(kFewRows).isAtLeast(rows))
      return weights.text() + " " + emitDirect();
    if (rows.isAtLeast(kFewRows + 1))
      return weights.text() + " " + emitByPanels();
    std::string direct, byPanels;
    k.when(k.size(rows) < kFewRows, [&] { direct = emitDirect(); });
    k.when(kFewRows - 1 < k.size(rows), [&] { byPanels = emitByPanels(); });
    return weights.text() + " " + direct + " or " + byPanels;
  }

private:
  Pointer rowOfLeft(Index row) const { return left.at(rowAxes, row).pointer(); }

  /// Shares out `blocks` tasks for each panel of `width` columns.
  void overPanels(const Size& blocks, int64_t width, double cycles,
                  function_ref<void(Index block, Index column, int64_t width)> body) {
    Shape grid{blocks, ceilDiv(columns, width)};
    k.parallel(k.size(product(grid)), cycles, [&](Index task) {
      std::vector<Index> cell = unflatten(k, grid, task);
      Index first = cell[1] * width;
      k.tiles(first, min(first + width, k.size(columns)), columns, width,
              [&](Index column, Index count) { body(cell[0], column, count.constant()); });
    });
  }

  void store(Index row, Index column, int64_t width, ArrayRef<Vector> sums) {
    for (auto [v, sum] : llvm::enumerate(sums))
      out.at(rowAxes, row)
          .at(columnAxis, column + v * lanes)
          .store(columnAxis, Lanes::part(lanes, v, width), sum);
  }

  std::string emitDirect() {
    const Processor& processor = k.processor();
    int height = rows.isConstant() && !processor.small ? rows.constant() : 1;
    // Each strip needs a word and a sum for each row; the totals may wait in memory.
    int strips = processor.small ? 2 : std::clamp(processor.registers / 2 / (height + 1), 1, 6);
    double cycles = (height + 2) / 2.0 * depth.constant() * columns.constant() / lanes;
    overPanels(1, int64_t{strips} * lanes, cycles, [&](Index, Index column, int64_t width) {
      k.loop(0, k.size(rows), height,
             [&](Index row) { emitDirectTile(row, height, column, width); });
    });
    return TileShape{height, strips, lanes}.text();
  }

  void emitDirectTile(Index row, int height, Index column, int64_t width) {
    int strips = ceilDiv(width, int64_t{lanes}), count = height * strips;
    Index strip = column / lanes;
    std::vector<Pointer> inputs;
    inputs.reserve(height);
    for (int r = 0; r < height; ++r)
      inputs.push_back(rowOfLeft(row + r));
    Vector zero = Vector::constant(k, DType::F32, lanes, 0);
    // After the sums of products come the sums of each row's inputs.
    auto addStep = [&](Index step, const Vectors& w, double gain, Vectors& sums) {
      for (int r = 0; r < height; ++r) {
        Vector x = (inputs[r] + step * left.stride(columnAxis)).load().broadcast(lanes);
        sums[count + r] = sums[count + r] + x;
        x = gain == 1 ? x : x * (1 / gain);
        for (int s = 0; s < strips; ++s)
          sums[r * strips + s] = fma(x, w[s], sums[r * strips + s]);
      }
    };
    auto addRun = [&](Index first, int64_t length, Vectors totals) {
      Vectors sums =
          weights.overSteps(strip, strips, first, length, Vectors(count + height, zero), addStep);
      for (int s = 0; s < strips; ++s) {
        Vector scale = weights.scale(strip + s, first), offset = -weights.zero(strip + s, first);
        for (int r = 0, at = s; r < height; ++r, at += strips)
          totals[at] = fma(fma(offset, sums[count + r], sums[at]), scale, totals[at]);
      }
      return totals;
    };
    Vectors totals = weights.overRuns(Vectors(count, zero), addRun);
    for (int r = 0; r < height; ++r)
      store(row + r, column, width, ArrayRef(totals).slice(size_t(r) * strips, strips));
  }

  std::string emitByPanels() {
    TileShape tile = chooseTile(k, rows.estimate(), columns.constant());
    int64_t blockRows = roundUp(kBlockRows, int64_t{tile.rows});
    double cycles = depth.constant() * cyclesPerStep(tile, rows.estimate(), columns.constant());
    auto emitTask = [&](Index block, Index column, int64_t width) {
      int64_t stride = roundUp(width, int64_t{lanes});
      Panel panel{k.scratch(DType::F32, depth * tile.columns()), stride, stride};
      unpack(column / lanes, stride / lanes, panel);
      Index first = block * blockRows;
      k.tiles(
          first, min(first + blockRows, k.size(rows)), rows, tile.rows,
          [&](Index row, Index height) { emitPanelTile(tile, panel, row, height, column, width); });
    };
    overPanels(ceilDiv(rows, blockRows), tile.columns(), cycles, emitTask);
    return "tile " + tile.text();
  }

  void unpack(Index firstStrip, int strips, const Panel& panel) {
    weights.overRuns({}, [&](Index first, int64_t length, const Vectors&) {
      k.loop(strips, [&](Index s) {
        Vector scale = weights.scale(firstStrip + s, first),
               offset = -weights.zero(firstStrip + s, first);
        weights.overSteps(
            firstStrip + s, 1, first, length, {},
            [&](Index step, const Vectors& w, double gain, Vectors&) {
              (panel.from(step).data + s * lanes).store(fma(w[0], 1 / gain, offset) * scale);
            });
      });
      return Vectors();
    });
  }

  void emitPanelTile(const TileShape& tile, const Panel& panel, Index row, Index height,
                     Index column, int64_t width) {
    Tile sums(k, DType::F32, tile, height, width);
    // A tile whose height is not known repeats its last row.
    std::vector<Pointer> inputs;
    inputs.reserve(sums.rows());
    for (int r = 0; r < sums.rows(); ++r)
      inputs.push_back(rowOfLeft(row + min(height - 1, r)));
    sums = multiplyInto(k, sums, inputs, left.stride(columnAxis), depth, panel);
    for (int r = 0; r < sums.rows(); ++r)
      k.when(r == 0 ? Condition(true) : r < height,
             [&] { store(row + r, column, width, ArrayRef(&sums(r, 0), sums.vectors())); });
  }

  Kernel& k;
  const Epilogue& out;
  const PackedWeights weights;
  const int lanes;
  const int64_t columnAxis;
  const Axes rowAxes;
  const Size rows, columns, depth;
  const View left;
};

} // namespace

std::string schedule(Kernel& k, ScaledMatMulOp op, const Epilogue& out) {
  return ScaledMatMulSchedule(k, op, out).emit();
}

} // namespace wherry
