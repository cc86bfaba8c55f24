// A product on cooperative matrices, which multiply float16 and add in float32, so nothing
// overflows.
//
// A subgroup holds a few matrices of sums. Both operands go through shared memory, which makes a
// convolution's scattered rows regular and fills the edges with zeros, and the next turn's are on
// their way while this one's are multiplied. Which invocation has which element of a matrix is the
// driver's secret, so the sums go through shared memory too, on their way to the layer's maps. For
// a small result the subgroups share one tile, and split the depth.
#include "base/error.h"
#include "compiler/gpu/factors.h"
#include "compiler/gpu/featured.h"
#include "compiler/target/gpu_family.h"

namespace wherry::gpu {
namespace {

/// A subgroup's tile is `rows` by `columns` matrices, and a group has so many `down` and `across`,
/// `split` times over.
struct Plan {
  int64_t rows, columns, down, across, split;

  int64_t subgroups() const { return down * across * split; }
};

/// The largest first. With 32 invocations to a subgroup, its sums take 64 registers.
constexpr Plan kPlans[] = {{2, 4, 4, 2, 1}, {2, 2, 2, 2, 1}, {2, 1, 1, 2, 2},
                           {1, 1, 1, 1, 4}, {1, 1, 1, 1, 2}, {1, 1, 1, 1, 1}};
/// The matrices along the depth that a subgroup multiplies between two barriers.
constexpr int64_t kDeep = 2;
/// The vectors of four that are added to a row in shared memory, so that the rows of a matrix fall
/// in different banks. Vulkan needs their stride to be a multiple of 16 bytes.
constexpr int64_t kSkew = 2;

/// A plan in elements, and in quads: vectors of four.
struct Block : Plan {
  Block(const Plan& plan, const Gpu& gpu)
      : Plan(plan), side(gpu.matrix), group(subgroups() * gpu.subgroup), height(down * rows * side),
        width(across * columns * side), chunk(split * kDeep * side), leftPitch(chunk / 4 + kSkew),
        rightPitch(width / 4 + kSkew), matrixQuads(side * side / 4) {}

  int64_t sharedBytes() const {
    return 8 * (height * leftPitch + chunk * rightPitch) + 16 * subgroups() * matrixQuads;
  }
  Shape grid(const Contraction& c) const {
    return {c.batches, ceilDiv(c.rows, Size(height)), ceilDiv(c.columns, Size(width))};
  }
  std::string text() const {
    return format("{}x{}{}", height, width, split > 1 ? format("/{}", split) : "");
  }

  int64_t side, group, height, width, chunk, leftPitch, rightPitch, matrixQuads;
};

/// Those that fit the device, with the largest that fills it and is not mostly padding first.
std::vector<Block> blocksFor(const Gpu& gpu, const Contraction& c) {
  std::vector<Block> blocks;
  for (const Plan& plan : kPlans)
    if (Block block(plan, gpu);
        block.group <= gpu.groupSize && block.sharedBytes() <= gpu.sharedBytes)
      blocks.push_back(block);
  auto suits = [&](const Block& block) {
    return block.chunk <= 2 * c.depth.estimate() || block.split == 1;
  };
  auto best = llvm::find_if(blocks, [&](const Block& block) {
    bool fills = product(block.grid(c)).estimate() * block.group >= traitsOf(gpu).fullLaunch / 2;
    bool isSnug = 3 * block.height < 4 * c.rows.estimate() + block.side &&
                  3 * block.width < 4 * c.columns.estimate() + block.side;
    return suits(block) &&
           ((fills && isSnug) || block.height * block.width == block.side * block.side);
  });
  if (best != blocks.end())
    std::rotate(blocks.begin(), best, best + 1);
  return blocks;
}

class MatrixProduct {
public:
  MatrixProduct(Kernel& k, const Contraction& c, const Block& block)
      : k_(k), c_(c), b_(block), right_(packedInStrips(k, c, *c.weights, DType::F16)),
        zero_(Vector::constant(k, DType::F32, 4, 0)), chunks_(ceilDiv(c.depth, Size(b_.chunk))),
        lefts_(k.shared(asHalves(zero_), b_.height * b_.leftPitch)),
        rights_(k.shared(asHalves(zero_), b_.chunk * b_.rightPitch)),
        sums_(k.shared(zero_, b_.subgroups() * b_.matrixQuads)) {}

  void emit() {
    Indices block = k_.unflatten(b_.grid(c_), k_.group(product(b_.grid(c_)), b_.group));
    batch_ = block[0];
    blockRow_ = block[1] * b_.height;
    blockColumn_ = block[2] * b_.width;
    subgroup_ = k_.local() / k_.gpu().subgroup;
    Indices place = k_.unflatten({b_.down, b_.across, b_.split}, subgroup_);
    tileRow_ = place[0] * (b_.rows * b_.side);
    tileColumn_ = place[1] * (b_.columns * b_.side);
    member_ = place[2];

    Size turns = chunks_ * c_.taps;
    k_.spend(turns + 8 * b_.rows * b_.columns * b_.matrixQuads / k_.gpu().subgroup,
             turns * (b_.height * b_.width * b_.chunk / b_.group));
    stage(fetch(0));
    Vectors tile(b_.rows * b_.columns, matrix(Op::ZeroMatrix, DType::F32));
    Index end = k_.size(turns);
    tile = k_.loop(0, end, 1, tile, [&](Index turn, Vectors sums) {
      std::vector<Quad> next = fetch(min(turn + 1, end - 1));
      sums = multiply(std::move(sums));
      k_.barrier();
      stage(next);
      return sums;
    });
    forEachRow(k_, tile, 1, [&](Index number, ArrayRef<Vector> sums) { finish(number, sums[0]); });
  }

private:
  /// On its way to shared memory.
  struct Quad {
    int array;
    Index slot;
    Vector value;
    Condition isOwn, isPresent;
  };

  Vector matrix(Op op, DType type, mlir::ValueRange operands = {}, int array = 0,
                int64_t pitch = 0) {
    auto square = mlir::VectorType::get({b_.side, b_.side}, vectorType(k_, type, 1));
    return {k_, k_.intrinsic(op, square, operands, array, static_cast<int>(pitch)), type};
  }

  /// Has the group share out a grid, whose last axis goes to neighbours.
  void shareOut(const Shape& grid, function_ref<void(const Indices&, Condition)> body) {
    int64_t count = product(grid).constant();
    for (int64_t first = 0; first < count; first += b_.group) {
      Index number = k_.local() + first;
      bool whole = first + b_.group <= count;
      body(k_.unflatten(grid, whole ? number : number % count), whole ? true : number < count);
    }
  }

  /// Rows and columns beyond the last read that one, and are never stored.
  std::vector<Quad> fetch(Index turn) {
    Indices at = k_.unflatten({c_.taps, chunks_}, turn);
    Index tap = at[0], first = at[1] * b_.chunk;
    auto isInside = [&](Index step) -> Condition {
      return exactDiv(c_.depth, b_.chunk) ? true : first + step < k_.size(c_.depth);
    };
    std::vector<Quad> quads;
    shareOut({b_.height, b_.chunk / 4}, [&](const Indices& slot, Condition isOwn) {
      Run run = c_.row(batch_, min(blockRow_ + slot[0], k_.size(c_.rows) - 1))(tap);
      Condition present = run.present & isInside(slot[1] * 4);
      Index offset = select(present, run.offset + first + slot[1] * 4, k_.size(c_.left.start));
      quads.push_back({lefts_, slot[0] * b_.leftPitch + slot[1],
                       k_.loadUnwidened(c_.left, offset, c_.leftDepthAxis, 4), isOwn, present});
    });
    // Neighbours read along a strip of the weights, which is four quads wide.
    int64_t inStrip = std::min<int64_t>(b_.width / 4, 4);
    shareOut(
        {b_.width / 4 / inStrip, b_.chunk, inStrip}, [&](const Indices& slot, Condition isOwn) {
          Index quad = slot[0] * inStrip + slot[2];
          Index column = min(blockColumn_ + quad * 4, (c_.columns.constant() - 1) / 4 * 4);
          Condition present = isInside(slot[1]);
          quads.push_back({rights_, slot[1] * b_.rightPitch + quad,
                           right_(batch_, tap, column, 4)({select(present, first + slot[1], 0)}),
                           isOwn, present});
        });
    return quads;
  }

  void stage(const std::vector<Quad>& quads) {
    for (const Quad& it : quads)
      k_.when(it.isOwn, [&] {
        k_.storeShared(it.array, it.slot, select(it.isPresent, it.value, asHalves(zero_)));
      });
    k_.barrier();
  }

  Vectors multiply(Vectors tile) {
    auto load = [&](Op op, int array, int64_t pitch, Index row, Index quad) {
      return matrix(op, DType::F16, (row * pitch + quad).value(k_), array, pitch).value();
    };
    for (int64_t deep = 0; deep < kDeep; ++deep) {
      Index step = (member_ * kDeep + deep) * b_.side;
      auto lefts = llvm::map_to_vector(llvm::seq(b_.rows), [&](int64_t row) {
        return load(Op::LoadLeftMatrix, lefts_, b_.leftPitch, tileRow_ + row * b_.side, step / 4);
      });
      for (int64_t column = 0; column < b_.columns; ++column) {
        Value right = load(Op::LoadRightMatrix, rights_, b_.rightPitch, step,
                           (tileColumn_ + column * b_.side) / 4);
        for (auto [row, left] : llvm::enumerate(lefts)) {
          Vector& sums = tile[row * b_.columns + column];
          sums = matrix(Op::MultiplyMatrices, DType::F32, {left, right, sums.value()});
        }
      }
    }
    return tile;
  }

  /// The subgroups that split a tile add up one of its matrices between them, and store it.
  void finish(Index number, Vector sums) {
    int64_t inRow = b_.side / 4, team = b_.split * k_.gpu().subgroup;
    k_.intrinsic(Op::StoreMatrix, {}, {(subgroup_ * b_.matrixQuads).value(k_), sums.value()}, sums_,
                 static_cast<int>(inRow));
    k_.barrier();
    k_.loop(k_.local() % team, b_.matrixQuads, team, [&](Index quad) {
      Index first = (subgroup_ - member_) * b_.matrixQuads + quad;
      Vector total = k_.loadShared(sums_, first);
      for (int64_t member = 1; member < b_.split; ++member)
        total = total + k_.loadShared(sums_, first + member * b_.matrixQuads);
      store(blockRow_ + tileRow_ + number / b_.columns * b_.side + quad / inRow,
            blockColumn_ + tileColumn_ + number % b_.columns * b_.side + quad % inRow * 4, total);
    });
    k_.barrier();
  }

  void store(Index row, Index first, Vector quad) {
    Vectors pieces{quad};
    if (k_.lanesFor(c_.columns) == 1)
      pieces = {quad.lane(0), quad.lane(1), quad.lane(2), quad.lane(3)};
    forEachRow(k_, pieces, 1, [&](Index piece, ArrayRef<Vector> value) {
      auto [at, exists] = c_.place(batch_, row);
      at[c_.columnAxis] = at[c_.columnAxis] + first + piece;
      Point point{at, c_.columnAxis, value[0].lanes()};
      k_.when(exists & (row < k_.size(c_.rows)) & (first + piece < k_.size(c_.columns)),
              [&] { c_.store ? c_.store(point, value[0]) : k_.store(point, value[0]); });
    });
  }

  Kernel& k_;
  const Contraction& c_;
  Block b_;
  RightOperand right_;
  Vector zero_;
  Size chunks_;
  /// The shared arrays.
  int lefts_, rights_, sums_;
  Index batch_, blockRow_, blockColumn_;
  /// Where this subgroup's tile is in the block, and which of those that split it this one is.
  Index subgroup_, tileRow_, tileColumn_, member_;
};

} // namespace

std::optional<std::string> scheduleMatrices(Kernel& k, const Contraction& c) {
  const Gpu& gpu = k.gpu();
  // A matrix that is mostly padding gains nothing.
  auto isShort = [&](const Size& size) { return Size(gpu.matrix / 2).isAtLeast(size); };
  if (!gpu.matrix || !gpu.subgroup || !isOfHalves(k, c) || isShort(c.rows) || isShort(c.columns) ||
      isShort(c.depth))
    return std::nullopt;
  std::vector<Block> blocks = blocksFor(gpu, c);
  if (blocks.empty() || !choosesHalves(k, "matrices"))
    return std::nullopt;
  Block block = k.choices().pick("block", blocks, std::mem_fn(&Block::text));
  MatrixProduct(k, c, block).emit();
  return block.text() + " matrices";
}

} // namespace wherry::gpu
