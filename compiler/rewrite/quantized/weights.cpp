// Weight-only quantisation. A product of floats with dequantised constants becomes a scaled_matmul,
// and rows are taken from a table of embeddings before they are dequantised, not after.
#include "compiler/rewrite/quantized/steps.h"

#include "compiler/reference/primitives.h"

namespace wherry::graph {
namespace {

/// A smaller table is not worth the code that unpacks it.
constexpr int64_t kLeastPacked = 1 << 10;

std::optional<Affine> constantBytes(Value x) {
  std::optional<Affine> w = dequantized(x);
  bool known = w && constantOf(w->values) && constantOf(w->scale) && constantOf(w->zero);
  return known && isNarrow(w->values) && byteWidth(dtypeOf(w->values)) == 1 ? w : std::nullopt;
}

/// Steps back over a view or conversion of type `Op` that `accept` takes.
template <typename Op>
bool peel(Value& x, llvm::function_ref<bool(Op)> accept) {
  x = beforeFloatCasts(x);
  auto op = x.getDefiningOp<Op>();
  if (!op || !accept(op))
    return false;
  x = beforeFloatCasts(op.getInput());
  return true;
}

bool onlyTrims(SliceOp slice) {
  size_t rank = rankOf(slice);
  return slice.getStarts() == Shape(rank, 0) && slice.getSteps().vec() == Dims(rank, 1);
}

/// The right operand of a product as [blocks, rows of a block, columns], perhaps with spare rows.
std::optional<Affine> blocksOf(Builder& g, Value right) {
  Shape matrix = Expr(g, right).shape(-2);
  peel<ReshapeOp>(right, [&](ReshapeOp op) { return shapeOf(op.getInput()) == matrix; });
  if (std::optional<Affine> w = constantBytes(right)) {
    for (Value* part : {&w->values, &w->scale, &w->zero})
      *part = g.reshape(*part, join({1}, Expr(g, *part).shape(-2)));
    return w;
  }
  bool turned = peel<TransposeOp>(right, [](TransposeOp op) { return rankOf(op) == 2; });
  peel<SliceOp>(right, onlyTrims);
  bool merged = rankOf(right) == 2 && peel<ReshapeOp>(right, [&](ReshapeOp op) {
                  return rankOf(op.getInput()) == 3 && sizeOf(op, !turned) == matrix[1] &&
                         sizeOf(op.getInput(), turned ? 0 : 2) == matrix[1];
                });
  std::optional<Affine> w = merged ? constantBytes(right) : std::nullopt;
  if (w && turned)
    for (Value* part : {&w->values, &w->scale, &w->zero})
      *part = g.transpose(*part, {1, 2, 0});
  return w;
}

Value asScaledMatmul(MatMulOp op) {
  Builder g(op);
  Expr right(g, op.getRight());
  if (!isFloat(right.type()) || right.type() == DType::F64 || product(right.shape(0, -2)) != 1 ||
      right.count() == 0)
    return nullptr;
  std::optional<Affine> w = blocksOf(g, right);
  if (!w || sizeOf(w->scale, 1) != 1 || sizeOf(w->zero, 1) != 1)
    return nullptr;
  Dims dims = evaluate(shapeOf(w->values));
  int64_t depth = right.size(-2).constant();
  auto perBlock = [&](Value parameter) {
    Tensor all = reference::broadcast(*constantOf(parameter), {dims[0], 1, dims[2]});
    return all.strided({dims[2], ceilDiv(depth, dims[1])}, {1, dims[2]});
  };
  BlockMatrix weights{.codes = constantOf(w->values)->strided({dims[2], depth}, {1, dims[2]}),
                      .block = dims[1],
                      .scales = perBlock(w->scale),
                      .zeros = perBlock(w->zero)};
  return g.scaledMatmul(op.getLeft(), weights, /*roundsLeft=*/false);
}

/// Whether `gather` takes whole rows along the first axis.
bool takesRows(GatherOp gather) {
  return gather.getAxis() == 0 && countOf(gather.getIndices()) == sizeOf(gather.getIndices(), 0);
}

/// Rows of a table that has a scale for each block of a row.
Value rowsOfBlocks(GatherOp gather) {
  Builder g(gather);
  Value table = gather.getInput();
  if (!takesRows(gather))
    return nullptr;
  peel<SliceOp>(
      table, [](SliceOp op) { return onlyTrims(op) && sizeOf(op, 0) == sizeOf(op.getInput(), 0); });
  Shape padded = shapeOf(table);
  peel<ReshapeOp>(table, [](ReshapeOp op) {
    return rankOf(op.getInput()) > 0 && sizeOf(op, 0) == sizeOf(op.getInput(), 0);
  });
  std::optional<Affine> w = constantBytes(table);
  if (!w)
    return nullptr;
  Expr rows = Expr(g, gather.getIndices()).along(0, rankOf(table));
  auto taken = [&](Value part) { return sizeOf(part, 0) == 1 ? part : g.gather(part, rows, 0); };
  Value real = g.dequantize(g.gather(w->values, rows, 0), taken(w->scale), taken(w->zero));
  padded[0] = rows.count();
  real = g.reshape(g.convert(real, dtypeOf(gather)), padded);
  return g.slice(real, Shape(padded.size(), 0), Dims(padded.size(), 1), shapeOf(gather));
}

/// Rows of bytes whose values fit four bits. The second half of a row goes in the high bits of the
/// first, so that each half unpacks as whole vectors.
Value rowsOfNibbles(GatherOp gather) {
  const Tensor* table = constantOf(gather.getInput());
  if (!table || table->count() < kLeastPacked || !isNarrow(table->type()) || !takesRows(gather))
    return nullptr;
  int64_t rows = table->dims()[0], width = table->count() / rows, half = ceilDiv(width, int64_t{2});
  int64_t low = INT64_MAX, high = INT64_MIN;
  for (int64_t at = 0; at < table->count(); ++at) {
    low = std::min(low, table->getInteger(at));
    high = std::max(high, table->getInteger(at));
  }
  if (high - low > 15 || width < 2)
    return nullptr;
  Tensor packed(DType::U8, {rows, 1, half});
  for (int64_t row = 0; row < rows; ++row)
    for (int64_t at = 0; at < width; ++at)
      packed.data<uint8_t>()[row * half + at % half] |= (table->getInteger(row * width + at) - low)
                                                        << (at < half ? 0 : 4);
  Builder g(gather);
  Expr bytes = Expr(g, g.constant(packed)).gather(Expr(g, gather.getIndices()).along(0, 3), 0);
  Expr nibbles = (bytes >> (iota(g, 2, DType::U8) * 4).along(1, 3)) & 15;
  return (nibbles.to(table->type()) + double(low))
      .reshape({bytes.size(0), 2 * half})
      .slice(1, 0, width)
      .reshape(shapeOf(gather));
}

template <typename Op>
void rewriteEach(Graph graph, Value (*rewrite)(Op)) {
  for (Op op : operationsOf<Op>(graph))
    if (Value value = op->use_empty() ? nullptr : rewrite(op))
      bypass(op, value);
}

} // namespace

void keepWeightsPacked(Graph graph) {
  rewriteEach(graph, asScaledMatmul);
  rewriteEach(graph, rowsOfBlocks);
  rewriteEach(graph, rowsOfNibbles);
  eraseUnused(graph);
}

} // namespace wherry::graph
