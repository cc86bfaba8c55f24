// Convolutions, in any number of spatial dimensions.
#include "compiler/import/onnx/operators.h"
#include "compiler/import/onnx/ops/activations.h"

namespace wherry::onnx_import {
namespace {

Expr withBias(const Expr& y, const Expr& bias) {
  if (!bias)
    return y;
  y.g().requireEqual(bias.count(), y.size(1), "its bias needs an entry for each channel");
  return y + bias.along(1, y.rank());
}

Value importConvTranspose(Node& node) {
  Expr x = node.input(0, 3), filter = node.ranked(1, x.rank());
  Geometry geometry = geometryOf(node, x, filter);
  Window& window = geometry.window;
  size_t rank = window.rank();
  Dims extra = node.extents("output_padding", rank, 0, Dims(rank, 0)),
       asked = node.integers("output_shape", Dims());
  if (asked.size() == rank + 2)
    asked.erase(asked.begin(), asked.begin() + 2);
  if (!asked.empty())
    checkLength("output_shape", asked.size(), rank);
  for (auto [axis, size] : llvm::enumerate(geometry.inputs)) {
    Size full = (size - 1) * window.strides[axis] + window.span(axis) + extra[axis];
    Size output = !asked.empty()          ? asked[axis]
                  : geometry.padsToSame() ? size * window.strides[axis]
                                          : full - window.before[axis] - geometry.after[axis];
    if (!asked.empty() || geometry.padsToSame())
      geometry.splitPadding(axis, max(full - output, 0));
    node.g.requireAtLeast(output, 0, "its padding is larger than its result");
    geometry.outputs.push_back(output);
  }
  knownSizes("the padding", window.before);
  Value y = node.g.convTranspose(x, filter, window, node.integer("group", 1), geometry.outputs);
  return withBias(x.like(y), node.optionalInput(2));
}

Results importCausalConvWithState(Node& node) {
  Expr x = node.ranked(0, 3);
  int64_t taps = knownSizes("the filter's size", {node.ranked(1, 3).size(2)})[0];
  int64_t channels = knownSizes("the number of channels", {node.input(1).size(0)})[0];
  if (taps < 1)
    throw Error("its filter is empty");
  Window window{{taps}, {1}, {node.integerIn("dilation", 1, kMaxExtent, 1)}, {0}};
  Shape history{x.size(0), channels, window.span(0) - 1};
  Expr all = concat({node.optionalInput(3) ? node.shaped(3, history) : x.filled(history, 0), x}, 2);
  Expr filter = node.shaped(1, {channels, 1, taps}).widened(), bias = node.optionalInput(2);
  Expr y = x.like(node.g.conv(all.widened(), filter, window, channels, {x.size(2)}));
  y = withBias(y, bias ? bias.widened() : bias);
  y = node.choice("activation", {"none", "silu", "swish"}) == "none" ? y : swish(y);
  return Values{y.to(x.type()), all.slice(2, x.size(2), history[2])};
}

} // namespace

Geometry geometryOf(Node& node, const Expr& x, const Expr& filter) {
  size_t rank = x.rank() - 2;
  std::optional<Dims> taps;
  if (filter)
    taps = knownSizes("the filter's size", filter.shape(2));
  Geometry geometry({node.extents("kernel_shape", rank, 1, taps),
                     node.extents("strides", rank, 1, Dims(rank, 1)),
                     node.extents("dilations", rank, 1, Dims(rank, 1))},
                    x.shape(2), /*same=*/false);
  if (taps && *taps != geometry.window.taps)
    throw Error(format("kernel_shape is {}, but the filter is {}", toString(geometry.window.taps),
                       toString(filter.shape())));
  geometry.autoPad = node.choice("auto_pad", {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"});
  Dims pads = node.extents("pads", 2 * rank, 0, Dims(2 * rank, 0));
  if (geometry.autoPad != "NOTSET")
    pads.assign(2 * rank, 0);
  geometry.window.before.assign(pads.begin(), pads.begin() + rank);
  geometry.after.assign(pads.begin() + rank, pads.end());
  return geometry;
}

Expr convolve(Node& node, const Expr& x, const Expr& filter, const Expr& bias) {
  checkLength("the filter's shape", filter.rank(), x.rank());
  Geometry geometry = geometryOf(node, x, filter);
  geometry.slide(node.g, /*roundsUp=*/false);
  Value y = node.g.conv(x, filter, geometry.window, node.integer("group", 1), geometry.outputs);
  return withBias(x.like(y), bias);
}

Operators convolutionOperators() {
  return {
      {"CausalConvWithState", importCausalConvWithState},
      {"Conv",
       [](Node& node) {
         return convolve(node, node.input(0, 3), node.input(1, 3), node.optionalInput(2));
       }},
      {"ConvTranspose", importConvTranspose},
  };
}

} // namespace wherry::onnx_import
