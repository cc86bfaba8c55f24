// Constants, and the operators that ask about a shape or rearrange one.
#include "compiler/import/common/arrays.h"
#include "compiler/import/onnx/operators.h"

namespace wherry::onnx_import {
namespace {

Value importConstant(Node& node) {
  Builder& g = node.g;
  if (node.has("value_float"))
    return g.scalar(DType::F32, node.real("value_float"));
  if (node.has("value_int"))
    return g.size(node.integer("value_int"));
  if (node.has("value_floats")) {
    std::vector<double> values = node.reals("value_floats");
    return g.constant(Tensor::fromDoubles(DType::F32, {int64_t(values.size())}, values));
  }
  if (node.has("value_ints")) {
    Dims values = node.integers("value_ints");
    return g.constant(Tensor::fromIntegers(DType::I64, {int64_t(values.size())}, values));
  }
  return g.constant(node.tensor(node.has("sparse_value") ? "sparse_value" : "value"));
}

Value importConstantOfShape(Node& node) {
  Value fill = node.has("value") ? node.g.constant(node.tensor("value").reshaped({}))
                                 : node.g.scalar(DType::F32, 0);
  return node.g.broadcast(fill, node.counts(0));
}

Value importRange(Node& node) {
  node.ignore("stash_type");
  return arange(node.input(0), node.input(1), node.input(2));
}

Value importShape(Node& node) {
  int64_t rank = rankOf(node.input(0));
  auto clamped = [&](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  Shape sizes = pick(shapeOf(node.input(0)), axesBetween(clamped(node.integer("start", 0)),
                                                         clamped(node.integer("end", rank))));
  return node.g.sizes(sizes, {int64_t(sizes.size())});
}

Value importReshape(Node& node) {
  return reshapeInferring(node.input(0), node.sizes(1), !node.flag("allowzero"));
}

Value importFlatten(Node& node) {
  Shape shape = shapeOf(node.input(0));
  int64_t axis = node.integer("axis", 1);
  axis = axis == shape.size() ? axis : normalizeAxis(axis, shape.size());
  return node.g.reshape(node.input(0), {product(std::span(shape).first(axis)),
                                        product(std::span(shape).subspan(axis))});
}

Value importSqueeze(Node& node) {
  Expr x = node.input(0);
  if (Axes axes = node.axes(13, 1, x.rank()).value_or(Axes()); !axes.empty())
    return squeezeAll(x, axes);
  // squeezes.h says what becomes of a symbolic size that is 1.
  Shape shape = x.shape();
  std::erase(shape, Size(1));
  return x.reshape(shape);
}

Value importUnsqueeze(Node& node) {
  Value x = node.input(0);
  std::optional<Dims> listed = node.knownList("axes", 13, 1);
  if (!listed)
    throw Error("its axes are missing");
  size_t rank = rankOf(x) + listed->size();
  Shape shape(rank, 1);
  for (auto [axis, size] : llvm::zip(otherAxes(normalizeAxes(*listed, rank), rank), shapeOf(x)))
    shape[axis] = size;
  return node.g.reshape(x, shape);
}

Value importTranspose(Node& node) {
  Axes reversed = axesBetween(0, rankOf(node.input(0)));
  std::reverse(reversed.begin(), reversed.end());
  return node.g.transpose(node.input(0), node.integers("perm", reversed));
}

Value importTile(Node& node) {
  Shape repeats = node.counts(1);
  checkLength("repeats", repeats.size(), node.input(0).rank());
  return tile(node.input(0), repeats);
}

/// The block size, and the sizes of an image.
std::pair<Size, Shape> blockAndImage(Node& node) {
  checkLength("the input's shape", rankOf(node.input(0)), 4);
  if (node.integer("blocksize") < 1)
    throw Error("its block size is not positive");
  return {node.integer("blocksize"), shapeOf(node.input(0))};
}

Value importDepthToSpace(Node& node) {
  Builder& g = node.g;
  auto [b, s] = blockAndImage(node);
  Size c = floorDiv(s[1], b * b);
  Value blocks =
      node.choice("mode", {"DCR", "CRD"}) == "DCR"
          ? g.transpose(g.reshape(node.input(0), {s[0], b, b, c, s[2], s[3]}), {0, 3, 4, 1, 5, 2})
          : g.transpose(g.reshape(node.input(0), {s[0], c, b, b, s[2], s[3]}), {0, 1, 4, 2, 5, 3});
  return g.reshape(blocks, {s[0], c, s[2] * b, s[3] * b});
}

Value importSpaceToDepth(Node& node) {
  Builder& g = node.g;
  auto [b, s] = blockAndImage(node);
  Size h = floorDiv(s[2], b), w = floorDiv(s[3], b);
  Axes order = node.choice("mode", {"DCR", "CRD"}) == "DCR" ? Axes{0, 3, 5, 1, 2, 4}
                                                            : Axes{0, 1, 3, 5, 2, 4};
  return g.reshape(g.transpose(g.reshape(node.input(0), {s[0], s[1], h, b, w, b}), order),
                   {s[0], s[1] * b * b, h, w});
}

} // namespace

Operators shapeOperators() {
  return {
      {"Constant", importConstant},
      {"ConstantOfShape", importConstantOfShape},
      {"DepthToSpace", importDepthToSpace},
      {"Expand", [](Node& node) { return node.g.broadcast(node.input(0), node.counts(1)); }},
      {"Flatten", importFlatten},
      {"Identity", [](Node& node) { return node.anyInput(0) ? node.anyInput(0) : node.input(0); }},
      {"Range", importRange},
      {"Reshape", importReshape},
      {"Shape", importShape},
      {"Size", [](Node& node) { return node.g.size(countOf(node.input(0))); }},
      {"SpaceToDepth", importSpaceToDepth},
      {"Squeeze", importSqueeze},
      {"Tile", importTile},
      {"Transpose", importTranspose},
      {"Unsqueeze", importUnsqueeze},
  };
}

} // namespace wherry::onnx_import
