// Convolutions and matrix products.
#include "compiler/import/common/geometry.h"
#include "compiler/import/tflite/operators.h"
#include "compiler/import/tflite/settings.h"
#include "compiler/import/tflite/weights.h"

namespace wherry::tflite_import {
namespace {

/// Sums of products of 16-bit activations need 64 bits, unless their bias says that they do not.
DType sumTypeOf(const Node& node, size_t input, size_t bias) {
  bool narrowBias = node.has(bias) && node.input(bias).type() == DType::I32;
  return node.input(input).type() == DType::I16 && !narrowBias ? DType::I64 : DType::I32;
}

Expr withBias(const Node& node, size_t at, const Expr& sums, int64_t channels) {
  if (!node.has(at))
    return sums;
  if (!isFloat(sums.type()) && isFloat(node.input(at).type()))
    throw Error("its input is quantised, but its bias is not", "quantise the model again");
  Expr bias = isFloat(sums.type()) ? node.real(at) : node.input(at).to(sums.type());
  node.g.requireEqual(bias.count(), sums.size(channels),
                      "its bias needs an entry for each channel");
  return sums + bias.along(channels, sums.rank());
}

/// From sums to the result's steps.
Factors factorsOf(const Node& node, size_t input, const Weights& weights) {
  return weights.factors(node.declared(input).scale(), node.result().scale());
}

/// From the sums of a convolution, channels first, to its result.
Value finishConvolution(const Node& node, size_t input, size_t bias, const Weights& weights,
                        const Expr& sums, fb::Activation activation) {
  Expr y = withBias(node, bias, sums, 1);
  if (isFloat(y.type()))
    return channelsLast(node.stored(clamped(y, activation)));
  Factors factors = factorsOf(node, input, weights);
  return channelsLast(narrowed(rescale(y, factors, 1), node.result(), activation));
}

Geometry slide(Builder& g, const Expr& filter, const Shape& sizes, Dims strides, Dims dilations,
               fb::Padding padding) {
  Dims taps = knownSizes("the filter's size", filter.shape(2));
  for (size_t axis = 0; axis < taps.size(); ++axis) {
    extent("filter's size", taps[axis]);
    extent("stride", strides[axis]);
    extent("dilation", dilations[axis]);
  }
  Geometry geometry({taps, std::move(strides), std::move(dilations), Shape(taps.size(), 0)}, sizes,
                    padding == fb::Padding::SAME);
  geometry.slide(g, /*roundsUp=*/false);
  return geometry;
}

/// Keras pads before a convolution of stride 2. A window that starts earlier needs no such copy.
Expr withoutPadding(const Expr& x, int64_t zero, Window& window) {
  auto pad = x.getDefiningOp<PadOp>();
  if (!pad || scalarOf(pad.getFill()) != zero ||
      x.like(pad.getInput()).shape(0, 2) != x.shape(0, 2))
    return x;
  for (auto [axis, before] : llvm::enumerate(window.before))
    before += pad.getBefore()[axis + 2];
  return x.like(pad.getInput());
}

Expr convolveDynamically(const Expr& x, const Weights& weights, Geometry geometry, int64_t groups,
                         bool asymmetric) {
  Builder& g = x.g();
  DynamicRange range(x, {1, 2, 3}, asymmetric);
  // Padding has to be the zero point, which is known only when the model runs.
  Shape before = std::exchange(geometry.window.before, Shape(2, 0));
  Expr padded = x.like(g.pad(x, x.like(0), join({0, 0}, before), join({0, 0}, geometry.after)));
  Expr sums = x.like(g.conv(range.quantize(padded).to(DType::I32), weights.values, geometry.window,
                            groups, geometry.outputs));
  return weights.unscaled(sums, range, weights.values.sum({1, 2, 3}).along(1, 4), 1);
}

template <typename Options>
Value importConvolution(Node& node) {
  constexpr bool kDepthwise = std::is_same_v<Options, fb::DepthwiseConv2DOptions>;
  const auto& options = node.options<Options>();
  Expr x = channelsFirst(node.ranked(0, 4));
  node.ranked(1, 4);
  DType wide = sumTypeOf(node, 0, 2);
  Weights weights(node, 1, kDepthwise ? 3 : 0, wide);
  weights.values = weights.values.transpose(kDepthwise ? Axes{3, 0, 1, 2} : Axes{0, 3, 1, 2});
  Dims channels = knownSizes("the number of channels", {x.size(1), weights.values.size(1)});
  int64_t groups = channels[0] / std::max<int64_t>(channels[1], 1);
  Geometry geometry =
      slide(node.g, weights.values, x.shape(2), {options.stride_h(), options.stride_w()},
            {options.dilation_h_factor(), options.dilation_w_factor()}, options.padding());
  Expr sums;
  if (isFloat(x.type()) && weights.areIntegers()) {
    bool asymmetric = kDepthwise || groups > 1 || !llvm::all_equal(weights.scales);
    sums = convolveDynamically(x.widened(), weights, geometry, groups, asymmetric);
  } else {
    int64_t zero = isFloat(x.type()) ? 0 : node.declared(0).zero();
    x = withoutPadding(x, zero, geometry.window);
    x = isFloat(x.type()) ? x.widened() : x.to(wide) - zero;
    sums = x.like(node.g.conv(x, weights.values, geometry.window, groups, geometry.outputs));
  }
  return finishConvolution(node, 0, 2, weights, sums, options.fused_activation_function());
}

Expr filterInVolume(const Node& node) {
  node.ranked(1, 5);
  return node.real(1).transpose({4, 3, 0, 1, 2});
}

Geometry slideInVolume(const Node& node, const Expr& filter, const Shape& sizes) {
  const auto& options = node.options<fb::Conv3DOptions>();
  return slide(
      node.g, filter, sizes, {options.stride_d(), options.stride_h(), options.stride_w()},
      {options.dilation_d_factor(), options.dilation_h_factor(), options.dilation_w_factor()},
      options.padding());
}

Value importConv3d(Node& node) {
  const auto& options = node.options<fb::Conv3DOptions>();
  Expr x = channelsFirst(node.ranked(0, 5)).widened();
  Expr filter = filterInVolume(node);
  Geometry geometry = slideInVolume(node, filter, x.shape(2));
  Expr y =
      withBias(node, 2, x.like(node.g.conv(x, filter, geometry.window, 1, geometry.outputs)), 1);
  return channelsLast(node.stored(clamped(y, options.fused_activation_function())));
}

Value importConv3dTranspose(Node& node) {
  const auto& options = node.options<fb::Conv3DOptions>();
  Shape shape = node.counts(0);
  checkLength("its output's shape", shape.size(), 5);
  Expr x = channelsFirst(node.ranked(2, 5)).widened();
  Expr filter = filterInVolume(node);
  Shape outputs{shape[1], shape[2], shape[3]};
  Geometry back = slideInVolume(node, filter, outputs);
  knownSizes("the padding", back.window.before);
  for (auto [size, due] : llvm::zip(x.shape(2), back.outputs))
    node.g.requireEqual(size, due, "its output's shape does not fit its input");
  Expr y = withBias(node, 3, x.like(node.g.convTranspose(x, filter, back.window, 1, outputs)), 1);
  return channelsLast(node.stored(clamped(y, options.fused_activation_function())));
}

/// MediaPipe's, from before TRANSPOSE_CONV had a bias. It has no input for its result's shape.
Value importTransposeConvBias(Node& node) {
  Dims words = wordsOf(node.op, 3), strides{extent("stride", words[2]), extent("stride", words[1])};
  fb::Padding padding = paddingOfWord(words[0]);
  Expr x = channelsFirst(node.ranked(0, 4)).widened();
  node.ranked(1, 4);
  Expr filter = node.real(1).transpose({3, 0, 1, 2});
  Dims from = node.declared(0).dims, to = node.result().dims;
  Shape outputs;
  for (int64_t axis : {1, 2}) {
    int64_t stride = strides[axis - 1];
    Size last = padding == fb::Padding::SAME ? Size(stride) : filter.size(axis + 1);
    // Several sizes lead back to the input's, and the file says which.
    if (from.size() == 4 && to.size() == 4)
      if (int64_t stored = to[axis] - (from[axis] - 1) * stride;
          stored > 0 && std::abs(stored - last.constant()) < stride)
        last = stored;
    outputs.push_back((x.size(axis + 1) - 1) * stride + last);
  }
  Window window = slide(node.g, filter, outputs, strides, {1, 1}, padding).window;
  knownSizes("the padding", window.before);
  Expr y = withBias(node, 2, x.like(node.g.convTranspose(x, filter, window, 1, outputs)), 1);
  return channelsLast(node.stored(y));
}

Value importTransposeConv(Node& node) {
  const auto& options = node.options<fb::TransposeConvOptions>();
  Shape shape = node.counts(0);
  checkLength("its output's shape", shape.size(), 4);
  Expr x = channelsFirst(node.ranked(2, 4)).widened();
  node.ranked(1, 4);
  DType wide = sumTypeOf(node, 2, 3);
  Weights weights(node, 1, 0, wide);
  Expr filter = weights.values.transpose({3, 0, 1, 2});
  // The padding is that of the convolution which leads back from the result.
  Shape outputs{shape[1], shape[2]};
  Window window = slide(node.g, filter, outputs, {options.stride_h(), options.stride_w()}, {1, 1},
                        options.padding())
                      .window;
  knownSizes("the padding", window.before);
  auto spread = [&](const Expr& from) {
    return x.like(node.g.convTranspose(from, filter, window, 1, outputs));
  };
  Expr sums;
  if (isFloat(x.type()) && weights.areIntegers()) {
    DynamicRange range(x, {1, 2, 3}, /*asymmetric=*/true);
    Expr steps = range.quantize(x).to(DType::I32) - std::exchange(range.zero, {}).to(DType::I32);
    sums = weights.unscaled(spread(steps), range, {}, 1);
  } else {
    sums = spread(isFloat(x.type()) ? x : x.to(wide) - node.declared(2).zero());
  }
  return finishConvolution(node, 2, 3, weights, sums, options.fused_activation_function());
}

/// As in LiteRT, each row is first rounded to 256 steps of its own range.
Expr projectByBlocks(const Expr& rows, const BlockMatrix& weights) {
  DynamicRange range(rows, {-1}, /*asymmetric=*/true);
  Expr steps = range.quantize(rows).to(DType::F32) - range.zero;
  return rows.like(rows.g().scaledMatmul(steps, weights, /*roundsLeft=*/false)) * range.scale;
}

Value importFullyConnected(Node& node) {
  const auto& options = node.options<fb::FullyConnectedOptions>();
  if (options.weights_format() != 0)
    throw Error("its weights are shuffled for one old kernel", "convert the model again");
  Size depth = node.ranked(1, 2).size(1), units = node.input(1).size(0);
  Expr x = node.input(0), y;
  Shape shape = x.shape(), rows{divide(node.g, x.count(), depth, "inputs"), depth};
  DType wide = sumTypeOf(node, 0, 2);
  if (isFloat(x.type())) {
    x = x.reshape(rows).widened();
    y = node.declared(1).blocks
            ? projectByBlocks(x, node.blocks(1))
            : Weights(node, 1, 0, wide).project(x, options.asymmetric_quantize_inputs());
    y = node.stored(clamped(withBias(node, 2, y, 1), options.fused_activation_function()));
  } else {
    Weights weights(node, 1, 0, wide);
    Declared result = node.result();
    y = matmul(x.reshape(rows).to(wide) - node.declared(0).zero(), weights.values.moveAxis(0, 1));
    y = withBias(node, 2, y, 1);
    y = node.walk.options.roundOnce
            ? rescaleExactly(y, factorsOf(node, 0, weights), 1, result.type())
            : rescale(y, factorsOf(node, 0, weights), 1);
    y = narrowed(y, result, options.fused_activation_function());
  }
  return options.keep_num_dims() && !shape.empty()
             ? y.reshape(join(Shape(shape.begin(), shape.end() - 1), {units}))
             : y;
}

Value importBatchMatMul(Node& node) {
  const auto& options = node.options<fb::BatchMatMulOptions>();
  if (node.input(0).rank() < 2 || node.input(1).rank() < 2)
    throw Error("its operands need two dimensions or more");
  Expr x = options.adj_x() ? node.input(0).moveAxis(-1, -2) : node.input(0);
  DType wide = sumTypeOf(node, 0, 2);
  Weights weights(node, 1, options.adj_y() ? -2 : -1, wide);
  if (!options.adj_y())
    weights.values = weights.values.moveAxis(-1, -2);
  if (isFloat(x.type()))
    return node.stored(weights.project(x.widened(), options.asymmetric_quantize_inputs()));
  Declared left = node.declared(0), result = node.result();
  Expr sums = matmul(x.to(wide) - left.zero(), weights.values.moveAxis(-1, -2));
  if (result.type() == DType::I32)
    return sums;
  return narrowed(rescale(sums, weights.factors(left.scale(), result.scale()), sums.rank() - 1),
                  result);
}

} // namespace

Results importBlockwise(Node& node) {
  using Code = fb::BuiltinOperator;
  Code code = node.walk.file.codeOf(node.op);
  if (code == Code::FULLY_CONNECTED && isFloat(node.input(0).type()) && node.declared(1).blocks)
    return importFullyConnected(node);
  if (code == Code::EMBEDDING_LOOKUP) {
    node.ranked(1, 2);
    return node.stored({node.g, node.g.scaledRows(node.indices(0), node.blocks(1))});
  }
  if (code != Code::DEQUANTIZE)
    throw Error("it cannot take a tensor that is quantised in blocks",
                "quantise in blocks only the weights of FULLY_CONNECTED and EMBEDDING_LOOKUP, "
                "under float activations");
  BlockMatrix matrix = node.blocks(0);
  Tensor numbers(DType::F64, node.known(0).dims());
  for (int64_t row = 0; row < matrix.rows(); ++row)
    matrix.decodeRow(row, numbers.data<double>() + row * matrix.depth());
  return node.stored({node.g, node.g.constant(numbers.converted(DType::F32))});
}

Operators productOperators() {
  return {
      {"BATCH_MATMUL", importBatchMatMul},
      {"CONV_2D", importConvolution<fb::Conv2DOptions>},
      {"CONV_3D", importConv3d},
      {"CONV_3D_TRANSPOSE", importConv3dTranspose},
      {.name = "Convolution2DTransposeBias", .import = importTransposeConvBias, .custom = true},
      {"DEPTHWISE_CONV_2D", importConvolution<fb::DepthwiseConv2DOptions>},
      {"FULLY_CONNECTED", importFullyConnected},
      {"TRANSPOSE_CONV", importTransposeConv},
  };
}

} // namespace wherry::tflite_import
