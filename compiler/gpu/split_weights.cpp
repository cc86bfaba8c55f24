// A phone binds 128 MiB at a time, and a language model's table of tokens may be larger. Such a
// matrix is cut across its rows' length. A lookup then joins the pieces of a row, and a product
// adds up those of its depth, so a table that serves both is still stored once.
#include "compiler/gpu/offload.h"
#include "compiler/gpu/stages.h"
#include "compiler/rewrite/builder/builder.h"

#include <llvm/ADT/TypeSwitch.h>

namespace wherry::gpu {

using namespace graph;

namespace {

/// Vectors and tiles fit a piece whose length is a multiple of this.
constexpr int64_t kGrain = 16;

Tensor pieceOf(const Tensor& whole, int64_t axis, int64_t first, int64_t length) {
  Dims dims = whole.dims(), strides = rowMajorStrides(dims);
  dims[axis] = length;
  return whole.strided(dims, strides, first * strides[axis]);
}

BlockMatrix pieceOf(BlockMatrix matrix, int64_t first, int64_t length) {
  auto cut = [&](Tensor& parameter, int64_t block) {
    if (parameter.count() > 1)
      parameter = pieceOf(parameter, 1, first / block, ceilDiv(length, block));
  };
  cut(matrix.codes, 1);
  for (Tensor* parameter : {&matrix.scales, &matrix.zeros, &matrix.mins})
    cut(*parameter, matrix.block);
  for (Tensor* parameter : {&matrix.superScales, &matrix.superMins})
    cut(*parameter, std::max(matrix.superBlock, matrix.block));
  return matrix;
}

class Splitter {
public:
  Splitter(Operation* op, const Gpu& gpu) : g(op), op(op), reach(reachOf(gpu)) {}

  /// What takes the operation's place, or null.
  Value split(GatherOp gather) {
    Value table = gather.getInput();
    Axes others = otherAxes({int64_t(gather.getAxis())}, rankOf(table));
    std::erase_if(others, [&](int64_t axis) {
      return sizeOf(table, axis) == 1 || sizeOf(gather.getIndices(), axis) != 1;
    });
    if (others.empty())
      return {};
    int64_t axis = others.back();
    return joined(axis, pieces(table, axis, kGrain, [&](int64_t first, int64_t length) {
                    return g.gather(g.constant(pieceOf(*constantOf(table), axis, first, length)),
                                    gather.getIndices(), gather.getAxis());
                  }));
  }

  Value split(MatMulOp product) {
    Value weights = product.getRight();
    int64_t axis = rankOf(weights) - 2;
    return summed(pieces(weights, axis, kGrain, [&](int64_t first, int64_t length) {
      return g.matmul(depthOf(product.getLeft(), first, length),
                      g.constant(pieceOf(*constantOf(weights), axis, first, length)));
    }));
  }

  Value split(ScaledRowsOp rows) {
    Shape shape = shapeOf(rows.getIndices());
    shape.pop_back();
    return joined(rankOf(rows) - 1, blockPieces([&](const BlockMatrix& piece, int64_t) {
                    return g.scaledRows(g.reshape(rows.getIndices(), shape), piece);
                  }));
  }

  Value split(ScaledMatMulOp product) {
    return summed(blockPieces([&](const BlockMatrix& piece, int64_t first) {
      return g.scaledMatmul(depthOf(product.getLeft(), first, piece.depth()), piece,
                            product.getRoundsLeft());
    }));
  }

private:
  /// What `make` gives for each piece of a constant along an axis; none if it is small enough.
  Values pieces(Value x, int64_t axis, int64_t grain, function_ref<Value(int64_t, int64_t)> make) {
    const Tensor* whole = constantOf(x);
    // Both limits leave room for what packing adds.
    if (!whole || std::ssize(whole->bytes()) <= reach / 16 * 15)
      return {};
    int64_t length = whole->dims()[axis];
    int64_t longest = reach / 4 * 3 / (std::ssize(whole->bytes()) / length) / grain * grain;
    if (longest == 0)
      return {};
    int64_t each = roundUp(ceilDiv(length, ceilDiv(length, longest)), grain);
    Values made;
    for (int64_t first = 0; first < length; first += each)
      made.push_back(make(first, std::min(each, length - first)));
    return made;
  }

  Values blockPieces(function_ref<Value(const BlockMatrix&, int64_t)> make) {
    BlockMatrix matrix = BlockMatrix::of(op);
    return pieces(
        op->getOperand(1), 1, std::max(matrix.superBlock, matrix.block),
        [&](int64_t first, int64_t length) { return make(pieceOf(matrix, first, length), first); });
  }

  Value depthOf(Value left, int64_t first, int64_t length) {
    return g.slice(left, rankOf(left) - 1, first, length);
  }

  Value joined(int64_t axis, const Values& all) {
    return all.empty() ? Value() : g.concat(all, axis);
  }

  Value summed(const Values& all) {
    Value sum;
    for (Value part : all)
      sum = sum ? g.add(sum, part) : part;
    return sum;
  }

  Builder g;
  Operation* op;
  int64_t reach;
};

} // namespace

void splitWeights(Graph graph, const Gpu& gpu) {
  bool changed = false;
  for (Operation* op : operationsOf(graph))
    llvm::TypeSwitch<Operation*>(op).Case<GatherOp, MatMulOp, ScaledRowsOp, ScaledMatMulOp>(
        [&](auto reader) {
          Value made = Splitter(op, gpu).split(reader);
          if (made && made.getType() == reader.getType())
            replace(op, made);
          changed |= bool(made);
        });
  if (changed)
    eraseUnused(graph);
}

} // namespace wherry::gpu
