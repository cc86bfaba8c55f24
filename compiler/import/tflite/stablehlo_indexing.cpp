// StableHLO's operators that move elements.
#include "compiler/import/tflite/operators.h"

namespace wherry::tflite_import {
namespace {

/// These operators have their result's shape nowhere but in the result.
Shape resultShape(const Node& node) { return asShape(node.result().dims); }

Value importBroadcastInDim(Node& node) {
  Shape shape = resultShape(node), placed(shape.size(), 1);
  Axes targets = normalizeAxes(
      listOf(node.options<fb::StablehloBroadcastInDimOptions>().broadcast_dimensions()),
      shape.size());
  Expr x = node.ranked(0, std::ssize(targets));
  Axes order = axesBetween(0, x.rank());
  llvm::sort(order, [&](int64_t a, int64_t b) { return targets[a] < targets[b]; });
  for (auto [target, size] : llvm::zip(targets, x.shape()))
    placed[target] = size;
  return x.transpose(order).reshape(placed).broadcast(shape).reshape(shape);
}

Value importConcatenate(Node& node) {
  int64_t axis = node.options<fb::StablehloConcatenateOptions>().dimension();
  return node.g.concat(node.inputsFrom(0), normalizeAxis(axis, node.input(0).rank()));
}

Value importIota(Node& node) {
  Shape shape = resultShape(node);
  int64_t axis =
      normalizeAxis(node.options<fb::StablehloIotaOptions>().iota_dimension(), shape.size());
  return iota(node.g, shape[axis], node.result().type())
      .along(axis, std::ssize(shape))
      .broadcast(shape);
}

/// One size for each axis of `x`, which it must not pass.
Shape sizesWithin(const Expr& x, const Dims& sizes) {
  checkLength("its list of sizes", sizes.size(), x.rank());
  for (auto [size, whole] : llvm::zip(sizes, x.shape()))
    x.g().requireAtLeast(whole, bounded("size", size, 0, kMaxSymbolValue),
                         "its slice reaches past the end");
  return {sizes.begin(), sizes.end()};
}

Value importSlice(Node& node) {
  const auto& options = node.options<fb::StablehloSliceOptions>();
  Expr x = node.input(0);
  Shape starts = sizesWithin(x, listOf(options.start_indices()));
  Shape shape = sizesWithin(x, listOf(options.limit_indices()));
  Dims steps = entriesOf("stride", options.strides(), x.rank(), 1, 1);
  for (auto [size, start, step] : llvm::zip(shape, starts, steps)) {
    node.g.requireAtLeast(size, start, "its slice ends before it starts");
    size = ceilDiv(size - start, step);
  }
  return node.g.slice(x, starts, steps, shape);
}

/// A scalar for each axis of input 0, from input `first` on.
Exprs startsFrom(const Node& node, size_t first) {
  Exprs starts;
  for (int64_t axis = 0; axis < node.input(0).rank(); ++axis)
    starts.push_back(node.indices(first + axis).reshape({}).to(DType::I64));
  return starts;
}

Value importDynamicSlice(Node& node) {
  Expr x = node.input(0);
  Shape sizes =
      sizesWithin(x, listOf(node.options<fb::StablehloDynamicSliceOptions>().slice_sizes()));
  for (auto [axis, start, size] : llvm::enumerate(startsFrom(node, 1), sizes))
    if (size != x.size(axis))
      x = x.take(iota(node.g, size) + clamp(start, 0, x.size(axis) - size), axis);
  return x;
}

Value importPad(Node& node) {
  const auto& options = node.options<fb::StablehloPadOptions>();
  Expr x = node.input(0);
  Dims before = entriesOf("padding", options.edge_padding_low(), x.rank(), -kMaxExtent, 0);
  Dims after = entriesOf("padding", options.edge_padding_high(), x.rank(), -kMaxExtent, 0);
  Dims between = entriesOf("padding", options.interior_padding(), x.rank(), 0, 0);
  for (int64_t axis = 0; axis < x.rank(); ++axis)
    x = spreadOut(x, node.input(1), axis, between[axis] + 1, before[axis], after[axis]);
  return x;
}

Value importDilate(Node& node) {
  Expr x = node.input(0);
  Dims factors = node.knownIntegers(1);
  checkLength("its list of dilations", factors.size(), x.rank());
  for (auto [axis, factor] : llvm::enumerate(factors))
    x = spreadOut(x, node.input(2), axis, extent("dilation", factor), 0, 0);
  return x;
}

/// The windows of input 0 that a gather reads or a scatter writes, one for each index of input 1.
/// The last axes, which every window has whole, move together as rows.
struct Windows {
  /// `starts` are the axes that an index has a coordinate for. A gather moves a window until it
  /// fits, and a scatter leaves out what does not, by giving it the row after the last.
  Windows(const Node& node, int64_t indexAxis, const Dims& starts, const Shape& sizes, bool moves) {
    Expr x = node.input(0), indices = node.indices(1).to(DType::I64);
    Axes axes = normalizeAxes(starts, x.rank());
    if (bounded("index axis", indexAxis, 0, indices.rank()) == indices.rank())
      indices = indices.unsqueeze(indexAxis);
    indices = indices.moveAxis(indexAxis, -1);
    batch = indices.shape(0, -1);
    node.g.requireEqual(indices.size(-1), std::ssize(axes), "an index has the wrong length");
    Size count = product(batch);
    indices = indices.reshape({count, std::ssize(axes)});
    int64_t split = x.rank();
    while (split > 0 && sizes[split - 1] == x.size(split - 1) &&
           !llvm::is_contained(axes, split - 1))
      --split;
    rows = x.reshape({product(x.shape(0, split)), product(x.shape(split))});
    positions = indices.filled({count, 1}, 0);
    for (int64_t axis = 0; axis < split; ++axis) {
      Expr at = iota(node.g, sizes[axis]), before = positions.unsqueeze(2);
      if (auto entry = llvm::find(axes, axis); entry != axes.end()) {
        Expr start = indices.at(1, entry - axes.begin()).along(0, 3);
        at = at + (moves ? clamp(start, 0, x.size(axis) - sizes[axis]) : start);
      }
      Expr next = before * x.size(axis) + at;
      if (!moves)
        next = select((before < 0) | (at < 0) | (at >= x.size(axis)), -1, next);
      positions = next.reshape({count, positions.size(1) * sizes[axis]});
    }
    positions = (moves ? positions : select(positions < 0, rows.size(0), positions)).flat();
  }

  Shape batch;
  Expr rows, positions;
};

/// The axes of a result or of updates: first those of the batch, and then the window's, `inside`.
Axes batchFirst(const Dims& inside, size_t rank) {
  Axes axes = normalizeAxes(inside, rank);
  return join(otherAxes(axes, rank), axes);
}

Value importGather(Node& node) {
  const auto& options = node.options<fb::StablehloGatherOptions>();
  Expr x = node.input(0);
  Shape sizes = sizesWithin(x, listOf(options.slice_sizes()));
  Windows windows(node, options.index_vector_dim(), listOf(options.start_index_map()), sizes,
                  /*moves=*/true);
  Axes kept = otherAxes(normalizeAxes(listOf(options.collapsed_slice_dims()), x.rank()), x.rank());
  checkLength("its list of offset axes", listOf(options.offset_dims()).size(), kept.size());
  Expr y = windows.rows.take(windows.positions, 0).reshape(join(windows.batch, pick(sizes, kept)));
  return y.transpose(inverse(batchFirst(listOf(options.offset_dims()), y.rank())));
}

Value importScatter(Node& node) {
  const auto& options = node.options<fb::StablehloScatterOptions>();
  checkLength("its list of inputs", node.inputs.size(), 3);
  Expr x = node.input(0), updates = node.input(2);
  Dims inside = listOf(options.update_window_dims());
  updates = updates.transpose(batchFirst(inside, updates.rank()));
  Axes kept = otherAxes(normalizeAxes(listOf(options.inserted_window_dims()), x.rank()), x.rank());
  checkLength("its list of window axes", inside.size(), kept.size());
  Shape sizes(x.rank(), 1);
  for (auto [axis, size] : llvm::zip(kept, updates.shape(updates.rank() - std::ssize(kept))))
    sizes[axis] = size;
  Windows windows(node, options.index_vector_dim(), listOf(options.scatter_dims_to_operand_dims()),
                  sizes, /*moves=*/false);
  const fb::SubGraph& body = node.walk.file.subgraph(node.walk.file.calleesOf(node.op)[0]);
  Dims arguments = listOf(body.inputs());
  std::optional<Fn> fn = foldOfBody(node);
  if (!fn && (arguments.size() != 2 || listOf(body.outputs()) != Dims{arguments[1]}))
    throw Error("it can only replace, add, multiply, or take the least or the largest",
                "compute the updates before the scatter");
  Shape shape = windows.rows.shape();
  return windows.rows.pad(0, 0, 1)
      .scatter(windows.positions.unsqueeze(1),
               updates.reshape({windows.positions.count(), shape[1]}), 0, fn)
      .slice(0, 0, shape[0])
      .reshape(x.shape());
}

} // namespace

Dims entriesOf(const char* what, const flatbuffers::Vector<int64_t>* list, size_t count,
               int64_t low, int64_t usual) {
  Dims entries = listOf(list).empty() ? Dims(count, usual) : listOf(list);
  checkLength(what, entries.size(), count);
  for (int64_t entry : entries)
    bounded(what, entry, low, kMaxExtent);
  return entries;
}

Expr spreadOut(const Expr& x, const Expr& fill, int64_t axis, int64_t factor, int64_t before,
               int64_t after) {
  auto padded = [&](const Expr& y, int64_t along, int64_t first, int64_t last) {
    Shape starts(y.rank(), 0), ends(y.rank(), 0);
    starts[along] = std::max<int64_t>(first, 0);
    ends[along] = std::max<int64_t>(last, 0);
    return y.like(y.g().pad(y, fill, starts, ends));
  };
  Shape shape = x.shape();
  shape[axis] *= factor;
  Size length = factor == 1 ? shape[axis] : max(shape[axis] - (factor - 1), 0);
  Expr y =
      padded(x.unsqueeze(axis + 1), axis + 1, 0, factor - 1).reshape(shape).slice(axis, 0, length);
  x.g().requireAtLeast(length + before + after, 0, "it crops more than there is");
  return padded(y, axis, before, after)
      .slice(axis, std::max<int64_t>(-before, 0), length + before + after);
}

Operators stableHloIndexingOperators() {
  return {
      {"DILATE", importDilate},
      {"STABLEHLO_BROADCAST_IN_DIM", importBroadcastInDim},
      {"STABLEHLO_CONCATENATE", importConcatenate},
      {"STABLEHLO_DYNAMIC_SLICE", importDynamicSlice},
      {"STABLEHLO_DYNAMIC_UPDATE_SLICE",
       [](Node& node) {
         return updatedSlice(node.input(0), node.ranked(1, node.input(0).rank()),
                             startsFrom(node, 2));
       }},
      {"STABLEHLO_GATHER", importGather},
      {"STABLEHLO_IOTA", importIota},
      {"STABLEHLO_PAD", importPad},
      {"STABLEHLO_RESHAPE", [](Node& node) { return node.input(0).reshape(resultShape(node)); }},
      {"STABLEHLO_SCATTER", importScatter},
      {"STABLEHLO_SLICE", importSlice},
      {"STABLEHLO_TRANSPOSE",
       [](Node& node) {
         return node.input(0).transpose(
             listOf(node.options<fb::StablehloTransposeOptions>().permutation()));
       }},
  };
}

} // namespace wherry::tflite_import
