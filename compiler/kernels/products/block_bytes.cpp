// A block matrix by activations that are rounded to int8 in blocks. Codes are multiplied as
// integers over a run, whose sum then takes both operands' scales and joins a total of floats. Zero
// points and mins are taken off with the run's sum of activations, which came with them.
//
// A panel has a record for each run and strip, in the order in which a tile reads them: the codes
// as the instruction takes them, and then the scales and offsets.
#include "compiler/kernels/products/block_weights.h"

#include "compiler/emit/alignment.h"
#include "compiler/isa/order.h"
#include "compiler/isa/stream.h"

#include <bit>

namespace wherry {
namespace {

using enum DType;
using graph::RoundedBlock;

constexpr int kSteps = RoundedBlock::kSteps;
/// Codes that are split become two digits of this many bits.
constexpr int kDigitBits = 4;

/// How one of the instruction set's kernels takes one matrix's codes.
struct Plan : BlockKernel {
  /// `centres` is whether unpacking is rare enough to spend an instruction on the zero point.
  Plan(const BlockKernel& kernel, const PackedBlocks& packed, bool centres)
      : BlockKernel(kernel), run(packed.run()) {
    int largest = packed.largestCode();
    std::optional<double> shared = packed.sharedZero();
    if (signedCodes && largest > 127)
      centre = 128;
    else if (signedCodes && centres && shared && *shared == std::clamp(int(*shared), 0, 128))
      centre = int(*shared);
    zero = shared ? std::optional(*shared - centre) : std::nullopt;
    auto stepsBelowOverflow = [&](int code) {
      return group *
             std::bit_floor(unsigned(INT16_MAX / (narrowProducts * RoundedBlock::kLargest * code)));
    };
    span = run;
    if (narrowProducts == 0)
      return;
    digits = !signedCodes && largest > 63 ? 2 : 1;
    int most = digits == 2 ? (1 << kDigitBits) - 1 : std::max(largest - centre, centre);
    span = std::min<int>(run, stepsBelowOverflow(most));
  }

  bool squares() const { return group == 8; }
  /// The vectors that one group of a strip's codes makes.
  int parts() const { return squares() ? 2 : digits; }

  int run;
  int centre = 0; ///< What is taken from each code.
  int digits = 1;
  int span; ///< The steps after which sums are widened.
  /// What remains of a zero point that all share. Without one, each run has offsets.
  std::optional<double> zero;
};

/// What a tile needs of one RoundedBlock's worth of its strips, each by strip and step. A grid is a
/// scale and perhaps an offset; on a wide unit it is for one lane. Each is asked for once.
struct Weights {
  function_ref<Vectors(int, int)> codes;
  function_ref<std::pair<Vector, Vector>(int, int, Index lane)> grid;
  /// If it is given, a strip's sums start as these.
  function_ref<Vectors()> zeros = {};
};

/// One RoundedBlock of each of a tile's rows.
class Activations {
public:
  Activations(Kernel& k, const Plan& plan, ArrayRef<Pointer> rows, Index block, int lanes)
      : plan(plan), lanes(k.isa().wide ? 1 : lanes), byLane(k.processor().multiplyByLane) {
    for (const Pointer& row : rows)
      starts.push_back(row + block * RoundedBlock::kBytes);
    // Loads that are side by side become one instruction.
    for (int row = 0; held() && row < std::ssize(rows); ++row)
      for (int byte = 0; byte < RoundedBlock::kBytes; byte += kRegisterBytes)
        whole(row, byte);
  }

  /// The next block of each row.
  Activations(const Plan& plan, llvm::MutableArrayRef<Stream> rows, int lanes)
      : plan(plan), lanes(lanes), byLane(true), starts(rows.size()) {
    for (auto [row, stream] : llvm::enumerate(rows))
      for (auto [at, bytes] :
           llvm::enumerate(stream.take(I8, RoundedBlock::kBytes / kRegisterBytes)))
        loaded[{row, at}] = bytes;
  }

  /// Whether they stay in registers. Strips then take turns, and need few registers for their sums.
  bool held() const { return byLane && plan.narrowProducts == 0 && starts.size() > 1; }

  /// With squares, of this row and the next.
  Vector group(int row, int step) {
    if (plan.scalarLeft)
      return at(row, step).as(I32).load();
    if (!byLane)
      return repeated(at(row, step).load(plan.group), lanes);
    int member = step % kRegisterBytes / plan.group;
    if (!plan.squares())
      return reinterpret(reinterpret(whole(row, step), I32).lane(member).broadcast(lanes), I8);
    Vector upper = reinterpret(whole(row, step), I64),
           lower = reinterpret(whole(row + 1, step), I64);
    return reinterpret(pickLanes(upper, lower, {member, 2 + member}), I8);
  }

  /// The scale, and the sum of the run that starts at `first` if the plan needs it: times the zero
  /// point negated, if that is shared.
  std::pair<Vector, Vector> scaleAndSum(int row, int first) {
    Vector scale = field(row, RoundedBlock::Scale);
    if (plan.zero == 0)
      return {scale, {}};
    Vector sum = field(row, plan.run == kSteps ? RoundedBlock::Sum
                            : first == 0       ? RoundedBlock::FirstHalfSum
                                               : RoundedBlock::SecondHalfSum);
    return {scale, plan.zero ? (byLane ? sum : settled(sum)) * -*plan.zero : sum};
  }

private:
  Vector field(int row, int which) {
    if (!byLane)
      return (at(row, kSteps).as(F32) + which).load().broadcast(lanes);
    Vector upper = reinterpret(whole(row, kSteps), F32);
    if (!plan.squares())
      return upper.lane(which).broadcast(lanes);
    return pickLanes(upper, reinterpret(whole(row + 1, kSteps), F32),
                     {which, which, 4 + which, 4 + which});
  }

  static constexpr int kRegisterBytes = 16;

  Pointer at(int row, int byte) const {
    return starts[std::min<int>(row, starts.size() - 1)] + byte;
  }

  Vector whole(int row, int byte) {
    Vector& value = loaded[{std::min<int>(row, starts.size() - 1), byte / kRegisterBytes}];
    if (!value)
      value = at(row, byte / kRegisterBytes * kRegisterBytes).load(kRegisterBytes);
    return value;
  }

  const Plan& plan;
  const int lanes;
  const bool byLane;
  std::vector<Pointer> starts;
  std::map<std::pair<int, int>, Vector> loaded;
};

class BlocksByBytes final : public BlockWeights {
public:
  BlocksByBytes(Kernel& k, graph::ScaledMatMulOp op)
      : BlockWeights(k, op, stripWidthForBytes(k)),
        blocks(ceilDiv(packed.depth(), RoundedBlock::kSteps)),
        few(k.isa().blockKernels.back(), packed, /*centres=*/false),
        many(k.isa().blockKernels.front(), packed, /*centres=*/true) {}

  TileShape directTile(const Size& all) const override {
    int rows = all.isConstant() ? std::min<int64_t>(all.constant(), few.rows)
               : hasPanels()    ? 1
                                : few.rows;
    return {rows, std::max<int>(few.vectorsOfOneRow / ceilDiv(rows, 2), 1), lanes};
  }

  Tile multiplyInto(const Tile& tile, ArrayRef<Pointer> rows, Index, Index column) const override {
    Index first = column / lanes;
    Vectors zeros(tile.values.size(), Vector::constant(k, k.isa().wide ? I32 : F32, lanes, 0));
    return tile.with(k.loop(0, blocks, 1, zeros, [&](Index block, const Vectors& totals) {
      prefetchNext(first, tile.vectors(), block, blocks);
      auto codes = [&](int strip, int step) {
        return codesOf(few, first + strip, {block, kSteps, step});
      };
      auto grid = [&](int strip, int step, Index lane) {
        return gridOf(few, {first + strip, lane, k.isa().wide ? 1 : lanes}, {block, kSteps, step});
      };
      return addBlock(few, tile.with(totals), {k, few, rows, block, lanes}, {codes, grid});
    }));
  }

  /// On a wide unit, unpacking is nothing beside the scaling.
  bool hasPanels() const override { return !k.isa().wide; }

  TileShape panelTile(int64_t) const override {
    TileShape best{many.rows, int(ceilDiv(many.vectors, many.digits)), lanes};
    return k.choices().pick("tile",
                            std::vector{best,
                                        {best.rows + 2, best.vectors, lanes},
                                        {best.rows, best.vectors + 1, lanes},
                                        {best.rows + 2, std::max(best.vectors - 1, 1), lanes}},
                            [](const TileShape& tile) { return tile.text(); });
  }

  int64_t rowsOfAnUnpacking() const override {
    return std::clamp<int64_t>(k.processor().l2Bytes / 2 / (blocks * RoundedBlock::kBytes), 128,
                               256);
  }

  Panel unpack(Index column, int64_t width, const TileShape& tile) const override {
    int64_t strips = ceilDiv(width, int64_t{lanes}), stride = strips * recordBytes();
    Panel panel{k.scratch(U8, blocks * runs() * tile.vectors * recordBytes()), stride, stride};
    k.loop(strips, [&](Index number) {
      Index strip = column / lanes + number;
      k.loop(blocks, [&](Index block) {
        auto record = [&](int step) { return recordOf(panel, block, step, number); };
        for (int step = 0; step < kSteps; step += many.group)
          for (auto [part, codes] : llvm::enumerate(codesOf(many, strip, {block, kSteps, step})))
            codesIn(record(step), step, part).store(codes);
        for (int step = 0; step < kSteps; step += many.run) {
          auto [scale, offset] = gridOf(many, packed.strip(strip), {block, kSteps, step});
          gridIn(record(step)).store(scale);
          if (offset)
            (gridIn(record(step)) + lanes).store(offset);
        }
      });
    });
    return panel;
  }

  Tile multiplyInto(const Tile& tile, ArrayRef<Pointer> rows, Index,
                    const Panel& panel) const override {
    if (Stream::existsOn(k.processor()) && many.narrowProducts == 0 && !many.squares() &&
        rows.size() > 1 && rows.size() <= Stream::kMost)
      return tile.with(multiplyStreams(tile, rows, panel));
    Tile sums(k, F32, {tile.rows(), tile.vectors(), lanes},
              roundUp(tile.rows(), 1 + many.squares()), tile.vectors() * lanes);
    sums.values = k.loop(0, blocks, 1, sums.values, [&](Index block, const Vectors& totals) {
      auto codes = [&](int strip, int step) {
        Vectors parts;
        for (int part = 0; part < many.parts(); ++part)
          parts.push_back(
              codesIn(recordOf(panel, block, step, strip), step, part).load(partBytes()));
        return parts;
      };
      auto grid = [&](int strip, int step, Index) {
        Pointer scales = gridIn(recordOf(panel, block, step, strip));
        return std::pair{scales.load(lanes), many.zero ? Vector() : (scales + lanes).load(lanes)};
      };
      return addBlock(many, sums.with(totals), {k, many, rows, block, lanes}, {codes, grid});
    });
    Vectors totals = (many.squares() ? unfoldSquares(sums) : sums).values;
    totals.resize(tile.values.size());
    return tile.with(totals);
  }

  double cycles(int64_t rows) const override {
    return double(rows + 4) * 6 * double(blocks) * double(columns) / lanes;
  }

  std::string text() const override { return packed.text() + " by int8"; }

private:
  // ---- A panel's records

  int partBytes() const { return lanes * std::min(many.group, 4); }
  int runs() const { return kSteps / many.run; }
  int64_t codeBytes() const { return int64_t{many.run} * lanes * many.digits; }
  int64_t gridBytes() const { return int64_t{lanes} * byteWidth(F32) * (many.zero ? 1 : 2); }
  int64_t recordBytes() const { return codeBytes() + gridBytes(); }

  Pointer recordOf(const Panel& panel, Index block, int step, Index strip) const {
    return panel.from(block * runs() + step / many.run).data + strip * recordBytes();
  }

  Pointer codesIn(const Pointer& record, int step, int64_t part) const {
    Index byte = (step % many.run / many.group * many.parts() + part) * partBytes();
    return (record + byte).as(many.signedCodes ? I8 : U8);
  }

  Pointer gridIn(const Pointer& record) const { return (record + codeBytes()).as(F32); }

  // ---- From the packed weights

  /// Words of four codes, less the centre.
  Vector wordsOf(const Plan& plan, Index strip, const DepthStep& step) const {
    if (plan.pick && !packed.table().empty()) {
      Dims table = packed.table().vec();
      for (int64_t& code : table)
        code = uint8_t(code - plan.centre);
      return reinterpret(plan.pick(table, reinterpret(packed.group(packed.strip(strip), step), U8)),
                         U32);
    }
    Vector words = packed.codesOfGroup(packed.strip(strip), step);
    return plan.centre == 0 ? words : reinterpret(reinterpret(words, U8) - plan.centre, U32);
  }

  /// The parts of the group that starts at `step`.
  Vectors codesOf(const Plan& plan, Index strip, const DepthStep& step) const {
    int member = step.offset % 4;
    Vector words = wordsOf(plan, strip, step + -member);
    if (plan.group == 1)
      return {(words >> 8 * member).convert(I8)};
    Vectors parts{words};
    if (plan.squares()) {
      Vector later = wordsOf(plan, strip, step + 4);
      parts = {pickLanes(words, later, {0, 4, 1, 5}), pickLanes(words, later, {2, 6, 3, 7})};
    } else if (plan.digits == 2) {
      Vector mask = words.likeInteger(0x0f0f0f0f);
      parts = {words & mask, (words >> kDigitBits) & mask};
    }
    for (Vector& part : parts)
      part = reinterpret(part, plan.signedCodes ? I8 : U8);
    return parts;
  }

  std::pair<Vector, Vector> gridOf(const Plan& plan, const PackedBlocks::Columns& columns,
                                   const DepthStep& step) const {
    PackedBlocks::Grid grid = packed.gridOf(columns, step, plan.centre);
    return {grid.scale, plan.zero ? Vector() : grid.offset()};
  }

  // ---- The micro-kernel

  /// The arithmetic keeps the vector pipes full, so even the zeros that sums start as are loaded.
  Vectors multiplyStreams(const Tile& tile, ArrayRef<Pointer> rows, const Panel& panel) const {
    Stream zeros(k, k.constant(Tensor(I32, {Stream::kMost, lanes})));
    size_t count = tile.values.size();
    Vectors carried = tile.values;
    for (const Pointer& start : join<Pointer>(rows.vec(), {panel.data}))
      carried.push_back(Stream(k, start).position());
    carried = k.loop(0, blocks, 1, carried, [&](Index, Vectors old) {
      std::vector<Stream> streams(old.begin() + count, old.end());
      Stream& records = streams.back();
      Vectors ahead;
      auto codes = [&](int, int step) {
        int place = step / many.group % Stream::kMost;
        if (place == 0)
          ahead = records.take(I8, Stream::kMost);
        return Vectors{ahead[place]};
      };
      auto grid = [&](int, int, Index) {
        Vectors both = records.take(F32, many.zero ? 1 : 2);
        return std::pair{both[0], many.zero ? Vector() : both[1]};
      };
      old.resize(count);
      Vectors next =
          addBlock(many, tile.with(old), {many, llvm::MutableArrayRef(streams).drop_back(), lanes},
                   {codes, grid, [&] { return zeros.peek(I32, tile.rows()); }});
      for (const Stream& stream : streams)
        next.push_back(stream.position());
      return next;
    });
    carried.resize(count);
    return carried;
  }

  Vectors addBlock(const Plan& plan, Tile totals, Activations left, const Weights& right) const {
    int together = left.held() ? 1 : totals.vectors();
    for (int first = 0; first < kSteps; first += plan.run) {
      for (int strip = 0; strip < totals.vectors(); strip += together) {
        Vectors sums = sumRun(plan, totals.rows(), strip, together, first, left, right);
        if (k.isa().wide) {
          addScaledOneByOne(plan, totals.values, sums, left, right, first);
          continue;
        }
        auto grids = llvm::map_to_vector(llvm::seq(together),
                                         [&](int s) { return right.grid(strip + s, first, 0); });
        for (int r = 0; r < totals.rows(); ++r) {
          int part = plan.squares() ? r % 2 : 0;
          std::pair ofRow = left.scaleAndSum(r - part, first);
          for (int s = 0; s < together; ++s)
            totals(r, strip + s) = settled(addScaled(
                plan, totals(r, strip + s), sums[r * together + s], ofRow, grids[s], part));
        }
      }
    }
    return totals.values;
  }

  /// For one strip, whose totals are the bits of floats.
  void addScaledOneByOne(const Plan& plan, Vectors& totals, const Vectors& sums, Activations& left,
                         const Weights& right, int first) const {
    int rows = std::ssize(totals);
    withStack(k, I32, 2 * rows * lanes, [&](const Pointer& room) {
      auto sumsOf = [&](int row) { return room + 2 * row * lanes; };
      for (int r = 0; r < rows; ++r) {
        sumsOf(r).store(sums[r]);
        (sumsOf(r) + lanes).store(totals[r]);
      }
      auto ofRows =
          llvm::map_to_vector(llvm::seq(rows), [&](int r) { return left.scaleAndSum(r, first); });
      k.loop(lanes, [&](Index lane) {
        std::pair grid = right.grid(0, first, lane);
        for (int r = 0; r < rows; ++r) {
          Pointer sum = sumsOf(r) + lane, total = (sum + lanes).as(F32);
          total.store(addScaled(plan, total.load(), sum.load(), ofRows[r], grid, 0));
        }
      });
      for (int r = 0; r < rows; ++r)
        totals[r] = (sumsOf(r) + lanes).load(lanes);
    });
  }

  /// The int32 sums [row, strip] of the run that starts at `first`. With squares, an even row's
  /// hold both rows of half the columns, and the next row's the rest.
  static Vectors sumRun(const Plan& plan, int rows, int strip, int strips, int first,
                        Activations& left, const Weights& right) {
    Vectors sums(rows * strips);
    for (int start = first; start < first + plan.run; start += plan.span) {
      Vectors partial = right.zeros ? right.zeros() : Vectors(sums.size() * plan.digits);
      Vectors ahead;
      for (int step = start; step < start + plan.span; step += plan.group) {
        std::vector<Vectors> codes(strips);
        for (int s = 0; s < strips; ++s)
          codes[s] = ahead.empty() ? right.codes(strip + s, step) : ahead;
        // Two registers of codes are loaded together.
        bool pairs = left.held() && plan.parts() == 1 && ahead.empty();
        ahead = pairs ? right.codes(strip, step + plan.group) : Vectors();
        for (int r = 0; r < rows; r += 1 + plan.squares()) {
          Vector x = left.group(r, step);
          for (int s = 0; s < strips; ++s) {
            for (auto [part, w] : llvm::enumerate(codes[s])) {
              Vector& sum = partial[(r + part * (plan.squares() ? 1 : rows)) * strips + s];
              sum = settled(plan.accumulate(sum, x, w));
            }
          }
        }
      }
      for (auto [at, sum] : llvm::enumerate(partial)) {
        Vector wide =
            plan.narrowProducts ? plan.widen(sum, at < sums.size() ? 1 : 1 << kDigitBits) : sum;
        Vector& whole = sums[at % sums.size()];
        whole = whole ? settled(whole + wide) : wide;
      }
    }
    return sums;
  }

  /// `part` is which half of the columns a square has.
  static Vector addScaled(const Plan& plan, Vector total, Vector sum,
                          std::pair<Vector, Vector> ofRow, std::pair<Vector, Vector> grid,
                          int part) {
    auto [step, inputs] = ofRow;
    auto [scale, offset] = grid;
    auto byColumn = [&](Vector x) {
      return plan.squares() ? pickLanes(x, x, {2 * part, 2 * part + 1, 2 * part, 2 * part + 1}) : x;
    };
    Vector products = sum.convert(F32);
    if (offset)
      return fma(products * step, byColumn(scale), fma(inputs, byColumn(offset), total));
    return fma(inputs ? fma(products, step, inputs) : products * step, byColumn(scale), total);
  }

  const int64_t blocks;
  /// For weights as they are packed, and for a panel.
  const Plan few, many;
};

} // namespace

int stripWidthForBytes(const Kernel& k) {
  return std::max((k.isa().wide ? k.isa().wide->lanes : k.processor().vectorBytes) / 4, 1);
}

std::unique_ptr<BlockWeights> blocksByBytes(Kernel& k, graph::ScaledMatMulOp op) {
  return std::make_unique<BlocksByBytes>(k, op);
}

} // namespace wherry
