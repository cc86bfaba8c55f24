// The operators that pick, join or surround parts of tensors.
#include "compiler/import/common/arrays.h"
#include "compiler/import/common/orders.h"
#include "compiler/import/tflite/integer.h"
#include "compiler/import/tflite/operators.h"
#include "compiler/import/tflite/settings.h"

namespace wherry::tflite_import {
namespace {

Exprs partsOf(const Node& node) {
  Exprs parts{requantized(node, 0)};
  for (size_t at = 1; at < node.inputs.size(); ++at)
    parts.push_back(requantized(node, at));
  return parts;
}

Value importConcatenation(Node& node) {
  const auto& options = node.options<fb::ConcatenationOptions>();
  if (options.fused_activation_function() != fb::Activation::NONE)
    throw Error("it cannot have an activation built in");
  int rank = node.input(0).rank();
  int64_t axis = normalizeAxis(options.axis(), rank);
  if (llvm::none_of(node.inputs, isChannelsLastView) || rank < 3)
    return concat(partsOf(node), axis);
  for (auto [at, x] : llvm::enumerate(node.inputs))
    x = channelsFirst(node.ranked(at, rank));
  return channelsLast(concat(partsOf(node), axis == 0 ? 0 : axis == rank - 1 ? 1 : axis + 1));
}

Value importPack(Node& node) {
  int64_t axis = node.options<fb::PackOptions>().axis();
  return stack(partsOf(node), normalizeAxis(axis, node.input(0).rank() + 1));
}

Results importUnpack(Node& node) {
  Expr x = node.input(0);
  int64_t axis = normalizeAxis(node.options<fb::UnpackOptions>().axis(), x.rank());
  Values items = split(x, axis, Shape(node.resultCount(), 1));
  for (Value& item : items)
    item = x.like(item).squeeze(axis);
  return items;
}

Results importSplit(Node& node) {
  Expr x = node.input(1);
  int64_t axis = node.axis(0, x.rank()), count = node.resultCount();
  return split(x, axis, Shape(count, divide(node.g, x.size(axis), count, "positions")));
}

Results importSplitV(Node& node) {
  Expr x = node.input(0);
  int64_t axis = node.axis(2, x.rank());
  Shape lengths = node.sizes(1);
  Size rest = x.size(axis) - 1;
  for (const Size& length : lengths)
    rest = rest - length;
  if (auto open = llvm::find(lengths, Size(-1)); open != lengths.end())
    *open = rest;
  return split(x, axis, lengths);
}

/// As 1 or 0.
Size isNegative(const Size& size) { return min(max(-size, 0), 1); }

Value importSlice(Node& node) {
  Expr x = node.input(0);
  Shape starts = node.counts(1), lengths = node.sizes(2);
  checkLength("its list of starts", starts.size(), x.rank());
  checkLength("its list of sizes", lengths.size(), x.rank());
  for (auto [start, length, size] : llvm::zip(starts, lengths, x.shape())) {
    length = node.g.abbreviate(max(length, 0) + isNegative(length) * max(size - start, 0));
    node.g.requireAtLeast(size, start + length, "its slice reaches past the end");
  }
  return node.g.slice(x, starts, Dims(x.rank(), 1), lengths);
}

/// Each has a bit for each entry of a slice.
struct Masks {
  int64_t begin, end, ellipsis, newAxis, shrinkAxis;
};

/// With `offset`, an end counts from its begin.
Value stridedSlice(Node& node, const Masks& masks, bool offset) {
  Shape begins = node.sizes(1), ends = node.sizes(2);
  Dims steps = node.knownIntegers(3);
  checkLength("its list of ends", ends.size(), begins.size());
  checkLength("its list of strides", steps.size(), begins.size());
  auto has = [](int64_t mask, size_t entry) {
    return entry < 32 && (static_cast<uint32_t>(mask) >> entry & 1);
  };
  Expr x = node.input(0);
  int64_t axis = 0;
  for (size_t entry = 0; entry < begins.size(); ++entry) {
    if (has(masks.ellipsis, entry)) {
      int64_t after = 0;
      for (size_t later = entry + 1; later < begins.size(); ++later)
        after += !has(masks.newAxis, later);
      axis = std::max(axis, x.rank() - after);
      continue;
    }
    if (has(masks.newAxis, entry)) {
      x = x.unsqueeze(axis++);
      continue;
    }
    Size size = x.size(normalizeAxis(axis, x.rank()));
    Size far = steps[entry] > 0 ? INT64_MAX >> 8 : INT64_MIN >> 8;
    bool fromEdge = has(masks.begin, entry);
    Size begin = !fromEdge ? begins[entry] : steps[entry] > 0 ? 0 : -1;
    if (has(masks.shrinkAxis, entry)) {
      begin = node.g.abbreviate(begin + size * isNegative(begin));
      node.g.requireAtLeast(min(begin, size - 1 - begin), 0, "its index is out of range");
      x = x.at(axis, begin);
      continue;
    }
    Size end = has(masks.end, entry) ? far : ends[entry];
    if (offset && !has(masks.end, entry))
      end += begin + size * isNegative(begin);
    x = x.like(sliceBetween(x, {axis++}, {begin}, {end}, {steps[entry]}));
  }
  return x;
}

Value importStridedSlice(Node& node) {
  const auto& options = node.options<fb::StridedSliceOptions>();
  return stridedSlice(node,
                      {options.begin_mask(), options.end_mask(), options.ellipsis_mask(),
                       options.new_axis_mask(), options.shrink_axis_mask()},
                      options.offset());
}

Value importFlexSlice(Node& node) {
  Settings settings(node.op);
  auto mask = [&](const char* name) { return settings.integer(name, INT32_MIN, UINT32_MAX, 0); };
  return stridedSlice(node,
                      {mask("begin_mask"), mask("end_mask"), mask("ellipsis_mask"),
                       mask("new_axis_mask"), mask("shrink_axis_mask")},
                      /*offset=*/false);
}

/// What goes before and after each axis.
std::pair<Shape, Shape> paddingOf(const Node& node) {
  Shape ends = node.counts(1), before, after;
  checkLength("its padding", ends.size(), 2 * node.input(0).rank());
  for (auto [at, end] : llvm::enumerate(ends))
    (at % 2 == 0 ? before : after).push_back(end);
  return {before, after};
}

Value importPad(Node& node) {
  auto [before, after] = paddingOf(node);
  Expr x = node.input(0);
  Value fill = node.has(2) ? node.input(2) : x.like(node.isQuantized() ? node.result().zero() : 0);
  if (x.rank() != 4)
    return node.g.pad(x, fill, before, after);
  // A convolution that follows can then take the padding over.
  Axes order{0, 3, 1, 2};
  return channelsLast(
      x.like(node.g.pad(channelsFirst(x), fill, pick(before, order), pick(after, order))));
}

Value importMirrorPad(Node& node) {
  auto [before, after] = paddingOf(node);
  bool repeatsEdge = node.options<fb::MirrorPadOptions>().mode() != 0;
  Expr x = node.input(0);
  for (int64_t axis = 0; axis < x.rank(); ++axis)
    if (before[axis] + after[axis] != 0)
      x = x.take(sourcesOfPadding(node.g, repeatsEdge ? "symmetric" : "reflect", x.size(axis),
                                  before[axis], after[axis]),
                 axis);
  return x;
}

Value importReverse(Node& node) {
  Expr x = node.input(0);
  for (int64_t axis : normalizeAxes(node.knownIntegers(1), x.rank()))
    x = x.reversed(axis);
  return x;
}

Value importGather(Node& node) {
  const auto& options = node.options<fb::GatherOptions>();
  Expr x = node.input(0), indices = node.indices(1);
  int64_t axis = normalizeAxis(options.axis(), x.rank()), shared = options.batch_dims();
  shared += shared < 0 ? indices.rank() : 0;
  if (shared == 0)
    return x.take(indices, axis);
  if (shared < 0 || shared > std::min(axis, indices.rank()))
    throw Error(format("it cannot have {} batch dimensions", options.batch_dims()));
  Size batch = product(x.shape(0, shared));
  return x
      .reshape({batch, product(x.shape(shared, axis)), x.size(axis), product(x.shape(axis + 1))})
      .gather(indices.reshape({batch, 1, product(indices.shape(shared)), 1}), 2)
      .reshape(join(join(x.shape(0, axis), indices.shape(shared)), x.shape(axis + 1)));
}

/// How many coordinates each index of input `at` has, for a tensor of `rank`.
int64_t tupleLength(const Node& node, size_t at, int64_t rank) {
  Expr indices = node.indices(at);
  Size length = indices.size(normalizeAxis(-1, indices.rank()));
  if (knownSizes("the length of an index", {length})[0] > rank)
    throw Error(format("its indices have {} coordinates, for {} axes", length.constant(), rank));
  return length.constant();
}

Value importGatherNd(Node& node) {
  int64_t length = tupleLength(node, 1, node.input(0).rank());
  return gatherTuples(node.input(0), node.indices(1).to(DType::I64), 0, length);
}

Value importScatterNd(Node& node) {
  Shape shape = node.counts(2);
  auto split = shape.begin() + tupleLength(node, 0, std::ssize(shape));
  Shape outer(shape.begin(), split), inner(split, shape.end());
  Expr positions = positionsOfTuples(node.indices(0).to(DType::I64), outer);
  Expr updates = node.shaped(1, join(positions.shape(), inner));
  return updates.filled({product(outer), product(inner)}, 0)
      .scatter(positions.along(0, 2), updates.reshape({positions.count(), product(inner)}), 0,
               updates.type() == DType::Bool ? Fn::Max : Fn::Add)
      .reshape(shape);
}

/// Only the rows that are looked up are turned into floats.
Value importEmbeddingLookup(Node& node) {
  Expr table = node.input(1), ids = node.indices(0);
  Expr rows = table.take(ids, normalizeAxis(0, table.rank()));
  Declared tensor = node.declared(1);
  if (!tensor.isQuantized() || !isFloat(node.result().type()))
    return rows;
  if (tensor.axis != 0)
    throw Error("its table needs one scale for each row", "quantise the model again");
  Expr scales = perChannel(table, 0, DType::F32, tensor.scales);
  if (tensor.stored == fb::TensorType::UINT4) {
    Expr zeros = perChannel(table, 0, tensor.zeros).to(DType::I8);
    rows = rows.to(DType::I8) - (zeros.rank() > 0 ? zeros.take(ids, 0) : zeros);
  }
  rows = rows.like(node.g.bitcast(rows, byteWidth(rows.type()) == 1 ? DType::I8 : rows.type()));
  return node.stored(rows.to(DType::F32) * (scales.rank() > 0 ? scales.take(ids, 0) : scales));
}

Value importDynamicUpdateSlice(Node& node) {
  Exprs starts;
  node.shaped(2, {node.input(0).rank()});
  for (int64_t axis = 0; axis < node.input(0).rank(); ++axis)
    starts.push_back(node.indices(2).at(0, axis));
  return updatedSlice(node.input(0), node.ranked(1, node.input(0).rank()), starts);
}

Value importReverseSequence(Node& node) {
  const auto& options = node.options<fb::ReverseSequenceOptions>();
  Expr x = node.input(0);
  Axes axes = normalizeAxes({options.seq_dim(), options.batch_dim()}, x.rank());
  node.shaped(1, {x.size(axes[1])});
  return reversedUpTo(x, node.indices(1), axes[0], axes[1]);
}

Expr withDiagonal(const Expr& matrices, const Expr& diagonal) {
  Builder& g = matrices.g();
  Expr on = equal(iota(g, matrices.size(-2), DType::I32).along(0, 2),
                  iota(g, matrices.size(-1), DType::I32));
  return select(on, diagonal.fitted(-1, matrices.size(-2)).unsqueeze(-1), matrices);
}

Value importMatrixDiag(Node& node) {
  Expr x = node.input(0);
  Size size = x.size(normalizeAxis(-1, x.rank()));
  return withDiagonal(x.filled(join(x.shape(), {size}), 0), x);
}

Value importMatrixSetDiag(Node& node) {
  Expr x = node.input(0);
  normalizeAxis(-2, x.rank());
  Size length = min(x.size(-2), x.size(-1));
  return withDiagonal(x, node.shaped(1, join(x.shape(0, -2), {length})));
}

Value importWhere(Node& node) {
  Expr mask = node.input(0).to(DType::Bool);
  normalizeAxis(0, mask.rank());
  return stack(coordinatesOf(positionsOf(mask.flat()), mask.shape()), 1);
}

} // namespace

Expr updatedSlice(const Expr& x, const Expr& update, const Exprs& starts) {
  if (x.rank() == 0)
    return update;
  Exprs coordinates;
  Axes partial;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (x.size(axis) != update.size(axis))
      partial.push_back(axis);
    x.g().requireAtLeast(x.size(axis), update.size(axis), "its update is larger than its input");
    Expr start = starts[axis].to(DType::I64);
    coordinates.push_back(iota(x.g(), update.size(axis)).along(axis, x.rank()) +
                          clamp(start, 0, x.size(axis) - update.size(axis)));
  }
  if (partial.size() == 1)
    return x.scatter(coordinates[partial[0]], update, partial[0]);
  return x.flat()
      .scatter(flatPositions(coordinates, x.shape()).flat(), update.flat(), 0)
      .reshape(x.shape());
}

Operators indexingOperators() {
  return {
      {"CONCATENATION", importConcatenation},
      {"DYNAMIC_UPDATE_SLICE", importDynamicUpdateSlice},
      {"EMBEDDING_LOOKUP", importEmbeddingLookup},
      {"FlexStridedSlice", importFlexSlice, /*custom=*/true},
      {"GATHER", importGather},
      {"GATHER_ND", importGatherNd},
      {"MATRIX_DIAG", importMatrixDiag},
      {"MATRIX_SET_DIAG", importMatrixSetDiag},
      {"MIRROR_PAD", importMirrorPad},
      {"PACK", importPack},
      {"PAD", importPad},
      {"PADV2", importPad},
      {"REVERSE_SEQUENCE", importReverseSequence},
      {"REVERSE_V2", importReverse},
      {"SCATTER_ND", importScatterNd},
      {"SLICE", importSlice},
      {"SPLIT", importSplit},
      {"SPLIT_V", importSplitV},
      {"STRIDED_SLICE", importStridedSlice},
      {"UNPACK", importUnpack},
      {"WHERE", importWhere},
  };
}

} // namespace wherry::tflite_import
