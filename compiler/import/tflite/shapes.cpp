// The operators that make tensors, ask about a shape or rearrange one.
#include "compiler/import/common/arrays.h"
#include "compiler/import/tflite/operators.h"

namespace wherry::tflite_import {
namespace {

Value importReshape(Node& node) {
  // The shape is an input if that is a vector, and else an option, in which [0] means a scalar.
  if (node.has(1) && node.input(1).rank() == 1)
    return reshapeInferring(node.input(0), node.sizes(1), /*zeroCopies=*/false);
  Dims asked = listOf(node.options<fb::ReshapeOptions>().new_shape());
  if (asked == Dims{0})
    asked.clear();
  return reshapeInferring(node.input(0), {asked.begin(), asked.end()}, /*zeroCopies=*/false);
}

Value importSqueeze(Node& node) {
  Dims axes = listOf(node.options<fb::SqueezeOptions>().squeeze_dims());
  return squeezeAll(node.input(0), normalizeAxes(axes, node.input(0).rank()));
}

Value importExpandDims(Node& node) {
  return node.input(0).unsqueeze(node.axis(1, node.input(0).rank() + 1));
}

Value importTranspose(Node& node) {
  return node.input(0).transpose(normalizeAxes(node.knownIntegers(1), node.input(0).rank()));
}

Value sizesAs(const Node& node, const Shape& sizes) {
  return node.g.convert(node.g.sizes(sizes, {std::ssize(sizes)}), node.result().type());
}

Value importTile(Node& node) {
  Shape repeats = node.counts(1);
  checkLength("its multiples", repeats.size(), node.input(0).rank());
  return tile(node.input(0), repeats);
}

Value importDepthToSpace(Node& node) {
  Size b = extent("block size", node.options<fb::DepthToSpaceOptions>().block_size());
  Shape s = node.ranked(0, 4).shape();
  Size c = divide(node.g, s[3], b * b, "channels");
  return node.input(0)
      .reshape({s[0], s[1], s[2], b, b, c})
      .transpose({0, 1, 3, 2, 4, 5})
      .reshape({s[0], s[1] * b, s[2] * b, c});
}

Value importSpaceToDepth(Node& node) {
  Size b = extent("block size", node.options<fb::SpaceToDepthOptions>().block_size());
  Shape s = node.ranked(0, 4).shape();
  Size h = divide(node.g, s[1], b, "rows"), w = divide(node.g, s[2], b, "columns");
  return node.input(0)
      .reshape({s[0], h, b, w, b, s[3]})
      .transpose({0, 1, 3, 2, 4, 5})
      .reshape({s[0], h, w, s[3] * b * b});
}

/// The blocks along the axes after the first, and what is padded or cropped at each end of those.
std::pair<Dims, Shape> blocksOf(const Node& node) {
  Dims blocks = node.knownIntegers(1);
  if (blocks.empty() || blocks.size() > 2 || blocks.size() >= node.input(0).rank())
    throw Error(format("blocks of {} do not fit its input", toString(blocks)));
  for (int64_t block : blocks)
    extent("block size", block);
  Shape ends = node.counts(2);
  checkLength("its list of ends", ends.size(), 2 * blocks.size());
  return {blocks, ends};
}

/// Each axis in turn gives its place in a block to the batch, as that one's outermost part.
Value importSpaceToBatch(Node& node) {
  auto [blocks, ends] = blocksOf(node);
  Expr x = node.input(0);
  double zero = node.isQuantized() ? node.result().zero() : 0;
  for (int64_t axis = std::ssize(blocks); axis > 0; --axis) {
    x = x.pad(axis, ends[2 * axis - 2], ends[2 * axis - 1], zero);
    Size block = blocks[axis - 1], size = divide(node.g, x.size(axis), block, "positions");
    x = x.reshape(join(join(x.shape(0, axis), {size, block}), x.shape(axis + 1)))
            .moveAxis(axis + 1, 0);
    x = x.reshape(join({block * x.size(1)}, x.shape(2)));
  }
  return x;
}

Value importBatchToSpace(Node& node) {
  auto [blocks, ends] = blocksOf(node);
  Expr x = node.input(0);
  for (int64_t axis = 1; axis <= std::ssize(blocks); ++axis) {
    Size block = blocks[axis - 1], size = x.size(axis) * block;
    x = x.reshape(join({block, divide(node.g, x.size(0), block, "items")}, x.shape(1)))
            .moveAxis(0, axis + 1);
    x = x.reshape(join(join(x.shape(0, axis), {size}), x.shape(axis + 2)));
    Size kept = size - ends[2 * axis - 2] - ends[2 * axis - 1];
    node.g.requireAtLeast(kept, 0, "it crops more than there is");
    x = x.slice(axis, ends[2 * axis - 2], kept);
  }
  return x;
}

Value importBroadcastTo(Node& node) {
  Shape shape = node.counts(1);
  Expr y = node.input(0).broadcast(shape);
  node.g.requireEqual(y.count(), product(shape), "its input is larger than the shape asked for");
  return y;
}

Value importOneHot(Node& node) {
  Expr indices = node.indices(0);
  Shape depth = node.counts(1);
  checkLength("its depth", depth.size(), 1);
  int64_t axis = normalizeAxis(node.options<fb::OneHotOptions>().axis(), indices.rank() + 1);
  Expr classes = iota(node.g, depth[0], indices.type()).along(axis, indices.rank() + 1);
  return select(equal(indices.unsqueeze(axis), classes), node.input(2).reshape({}),
                node.input(3).reshape({}));
}

} // namespace

Operators shapeOperators() {
  return {
      {"BATCH_TO_SPACE_ND", importBatchToSpace},
      {"BROADCAST_ARGS",
       [](Node& node) {
         return sizesAs(node, node.g.broadcastShapes(node.counts(0), node.counts(1)));
       }},
      {"BROADCAST_TO", importBroadcastTo},
      {"DENSIFY", [](Node& node) { return node.input(0); }},
      {"DEPTH_TO_SPACE", importDepthToSpace},
      {"EXPAND_DIMS", importExpandDims},
      {"FILL", [](Node& node) { return node.input(1).reshape({}).broadcast(node.counts(0)); }},
      {"ONE_HOT", importOneHot},
      {"RANGE",
       [](Node& node) { return arange(node.input(0), node.input(1), node.input(2), DType::F32); }},
      {"RANK", [](Node& node) { return node.g.size(node.input(0).rank(), DType::I32); }},
      {"RESHAPE", importReshape},
      {"SHAPE", [](Node& node) { return sizesAs(node, node.input(0).shape()); }},
      {"SPACE_TO_BATCH_ND", importSpaceToBatch},
      {"SPACE_TO_DEPTH", importSpaceToDepth},
      {"SQUEEZE", importSqueeze},
      {"TILE", importTile},
      {"TRANSPOSE", importTranspose},
      {"ZEROS_LIKE", [](Node& node) { return node.input(0).filled(node.input(0).shape(), 0); }},
  };
}

} // namespace wherry::tflite_import
