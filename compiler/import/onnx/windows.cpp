// Convolutions and pools, in any number of spatial dimensions.
#include "compiler/import/onnx/operators.h"

namespace wherry::onnx_import {
namespace {

/// No stride, dilation, padding or window is larger, which keeps their products from overflowing.
constexpr int64_t kMaxExtent = 1 << 20;

Dims perAxis(Node& node, const char* name, size_t count, int64_t least,
             std::optional<Dims> fallback) {
  Dims values = node.integers(name, std::move(fallback));
  checkLength(name, values.size(), count);
  if (llvm::any_of(values, [&](int64_t value) { return value < least || value > kMaxExtent; }))
    throw Error(format("{} is {}, but each must be from {} to {}", name, toString(values), least,
                       kMaxExtent));
  return values;
}

struct Geometry {
  Window window;
  Shape after, inputs, outputs;
  std::string autoPad;

  /// Reads the attributes that all these operators share.
  Geometry(Node& node, Value x, Value filter)
      : inputs(pick(shapeOf(x), axesBetween(2, rankOf(x)))) {
    size_t rank = inputs.size();
    std::optional<Dims> taps;
    if (filter)
      taps = knownSizes("the filter's size", pick(shapeOf(filter), axesBetween(2, rankOf(filter))));
    window = {perAxis(node, "kernel_shape", rank, 1, taps),
              perAxis(node, "strides", rank, 1, Dims(rank, 1)),
              perAxis(node, "dilations", rank, 1, Dims(rank, 1))};
    if (taps && *taps != window.taps)
      throw Error(format("kernel_shape is {}, but the filter is {}", toString(window.taps),
                         toString(shapeOf(filter))));
    autoPad = node.choice("auto_pad", {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"});
    Dims pads = perAxis(node, "pads", 2 * rank, 0, Dims(2 * rank, 0));
    if (autoPad != "NOTSET")
      pads.assign(2 * rank, 0);
    window.before.assign(pads.begin(), pads.begin() + rank);
    after.assign(pads.begin() + rank, pads.end());
  }

  bool padsToSame() const { return autoPad.starts_with("SAME"); }

  void splitPadding(size_t axis, const Size& total) {
    window.before[axis] = autoPad == "SAME_UPPER" ? floorDiv(total, 2) : total - floorDiv(total, 2);
    after[axis] = total - window.before[axis];
  }

  /// Works out the sizes of the result of sliding the window over the input.
  void slide(Builder& g, bool roundsUp) {
    for (auto [axis, size] : llvm::enumerate(inputs)) {
      Size stride = window.strides[axis];
      if (padsToSame()) {
        outputs.push_back(ceilDiv(size, stride));
        splitPadding(axis, max((outputs.back() - 1) * stride + window.span(axis) - size, 0));
        continue;
      }
      Size room = size + window.before[axis] + after[axis] - window.span(axis);
      // A window that rounding up adds must still start inside the input or the padding before it.
      outputs.push_back(
          roundsUp ? min(ceilDiv(room, stride) + 1, ceilDiv(size + window.before[axis], stride))
                   : floorDiv(room, stride) + 1);
      g.requireAtLeast(
          outputs.back(), 1,
          format("a window of {} does not fit in {}", toString(window.taps), toString(inputs)));
    }
  }
};

Value withBias(Node& node, Value y) {
  Value bias = node.optionalInput(2);
  return bias ? node.g.add(y, alongAxis(node.g, bias, 1, rankOf(y))) : y;
}

Value importConv(Node& node) {
  Value x = node.input(0, 3), filter = node.input(1, 3);
  Geometry geometry(node, x, filter);
  geometry.slide(node.g, /*roundsUp=*/false);
  return withBias(
      node, node.g.conv(x, filter, geometry.window, node.integer("group", 1), geometry.outputs));
}

Value importConvTranspose(Node& node) {
  Value x = node.input(0, 3), filter = node.input(1, 3);
  Geometry geometry(node, x, filter);
  Window& window = geometry.window;
  size_t rank = window.rank();
  Dims extra = perAxis(node, "output_padding", rank, 0, Dims(rank, 0)),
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
  return withBias(
      node, node.g.convTranspose(x, filter, window, node.integer("group", 1), geometry.outputs));
}

Geometry poolGeometry(Node& node) {
  Geometry geometry(node, node.input(0, 3), nullptr);
  geometry.slide(node.g, node.flag("ceil_mode"));
  return geometry;
}

Value importMaxPool(Node& node) {
  // It concerns the indices only.
  node.ignore("storage_order");
  Geometry geometry = poolGeometry(node);
  return node.g.pool(Fn::Max, node.input(0), geometry.window, geometry.outputs);
}

Value importAveragePool(Node& node) {
  Builder& g = node.g;
  Value x = node.input(0);
  Geometry geometry = poolGeometry(node);
  Value sums = g.pool(Fn::Add, x, geometry.window, geometry.outputs);

  // Pooling ones counts the taps. What a window overhangs by rounding up never counts.
  Window window = geometry.window;
  Shape counted = join({1, 1}, geometry.inputs);
  if (node.flag("count_include_pad"))
    for (size_t axis = 0; axis < window.rank(); ++axis)
      counted[2 + axis] += std::exchange(window.before[axis], 0) + geometry.after[axis];
  if (window.staysInside(counted, shapeOf(sums)))
    return g.map(Fn::Div, sums, window.tapCount());
  return g.div(sums, g.pool(Fn::Add, g.broadcast(g.scalar(dtypeOf(x), 1), counted), window,
                            geometry.outputs));
}

} // namespace

Operators windowOperators() {
  return {
      {"AveragePool", importAveragePool},
      {"Conv", importConv},
      {"ConvTranspose", importConvTranspose},
      {"MaxPool", importMaxPool},
  };
}

} // namespace wherry::onnx_import
