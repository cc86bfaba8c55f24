// The quantised operators that ONNX Runtime's quantiser and optimisers write. Most are a float
// operator between a dequantize and a quantize, and are imported as just that.
#include "compiler/import/onnx/ops/families.h"
#include "compiler/import/onnx/ops/quantization.h"

namespace wherry::onnx_import {
namespace {

/// Input number `at`, whose scale and zero point are inputs `scaleAt` and `zeroAt`.
Expr realInput(Node& node, size_t at, size_t scaleAt, size_t zeroAt, int64_t axis) {
  Expr x = node.input(at), zero = node.optionalInput(zeroAt);
  Expr scale = perAxis(node.input(scaleAt), x, axis);
  return dequantize(x, scale, zero ? perAxis(zero, x, axis) : zero);
}

/// The same where they follow it, as they nearly always do.
Expr realInput(Node& node, size_t at, int64_t axis = -1) {
  return realInput(node, at, at + 1, at + 2, axis);
}

/// The scale and zero point of a result.
struct Output {
  Output(Node& node, size_t scaleAt, size_t likeInput)
      : scale(node.input(scaleAt).reshape({})), zero(node.optionalInput(scaleAt + 1)),
        type(zero ? zero.type() : node.input(likeInput).type()) {}

  Expr operator()(const Expr& real) const {
    return quantize(real, scale, zero ? zero.reshape({}) : zero, type);
  }

  Expr scale, zero;
  DType type;
};

/// What the default domain's operator `name` gives for `inputs` and the node's attributes.
Expr asOperator(Node& node, const char* name, const Values& inputs, int64_t opset = 13) {
  return {node.g, onnx_import::asOperator(node, "", name, inputs, opset)[0]};
}

/// Runs `work`, which takes channels first, on `x`, which may have them last.
Expr byChannels(const Expr& x, bool last, llvm::function_ref<Expr(const Expr&)> work) {
  return last ? work(x.moveAxis(-1, 1)).moveAxis(1, -1) : work(x);
}

auto unary(const char* name) {
  return [name](Node& node) {
    Output output(node, 3, 0);
    return output(asOperator(node, name, {realInput(node, 0)}));
  };
}

auto binary(Fn fn) {
  return [fn](Node& node) {
    Expr left = realInput(node, 0);
    return Output(node, 6, 0)(left.map(fn, realInput(node, 3)));
  };
}

auto pool(const char* name) {
  return [name](Node& node) {
    Output output(node, 3, 0);
    node.input(0, 3);
    return output(byChannels(realInput(node, 0), node.flag("channels_last"),
                             [&](const Expr& x) { return asOperator(node, name, {x}); }));
  };
}

Value importNhwcMaxPool(Node& node) {
  return byChannels(node.input(0, 3), /*last=*/true,
                    [&](const Expr& x) { return asOperator(node, "MaxPool", {x}); });
}

Value importConv(Node& node) {
  return byChannels(node.input(0, 3), node.flag("channels_last"), [&](const Expr& x) {
    Values inputs{x};
    for (size_t at = 1; at < node.inputCount(); ++at)
      inputs.push_back(node.anyInput(at));
    return asOperator(node, "QLinearConv", inputs);
  });
}

Value importSoftmax(Node& node) {
  Output output(node, 3, 0);
  Expr x = realInput(node, 0);
  // Its axis is the last by default, whichever opset gives that a meaning.
  if (!node.has("axis"))
    node.ignore("opset");
  return output(asOperator(node, "Softmax", {x}, node.has("axis") ? node.integer("opset") : 13));
}

Value importConcat(Node& node) {
  Output output(node, 0, 2);
  Values parts;
  for (size_t at = 2; at < node.inputCount(); at += 3)
    parts.push_back(realInput(node, at));
  return output(asOperator(node, "Concat", parts));
}

Value importWhere(Node& node) {
  Expr ifTrue = realInput(node, 1), ifFalse = realInput(node, 4);
  return Output(node, 7, 1)(select(node.input(0), ifTrue, ifFalse));
}

Value importGemm(Node& node) {
  Expr a = realInput(node, 0), b = realInput(node, 3, node.flag("transB") ? 0 : 1);
  Values inputs{a, b};
  if (Expr bias = node.optionalInput(6)) {
    Expr scale = node.input(1).reshape({}) * node.input(4).flat() * node.real("alpha", 1);
    inputs.push_back(dequantize(bias, scale, {}));
  }
  std::optional<Output> output;
  if (node.optionalInput(7))
    output.emplace(node, 7, 0);
  Expr real = asOperator(node, "Gemm", inputs);
  return output ? (*output)(real) : real;
}

Expr withBias(Node& node, const Expr& x, size_t at) {
  return node.optionalInput(at) ? x + node.input(at).to(x.type()) : x;
}

Value importDynamicQuantizeMatMul(Node& node) {
  Exprs a = quantizeDynamically(node.input(0, 1));
  node.input(1, 1);
  return withBias(node, matmul(dequantize(a[0], a[1], a[2]), realInput(node, 1)), 4);
}

Value importMatMulIntegerToFloat(Node& node) {
  node.input(0, 1);
  node.input(1, 1);
  Expr a = realInput(node, 0, 2, 4, -2), b = realInput(node, 1, 3, 5, -1);
  return withBias(node, matmul(a, b), 6).to(node.input(2).type());
}

Results importAttention(Node& node) {
  return onnx_import::asOperator(node, kMicrosoft, "Attention",
                                 {realInput(node, 0, 3, 6, -1), realInput(node, 1, 4, 7, -1),
                                  node.input(2), node.anyInput(5), node.anyInput(8)},
                                 1);
}

Results importEmbedLayerNormalization(Node& node) {
  Values inputs{node.input(0), node.anyInput(1)};
  for (size_t at = 2; at < 7; ++at)
    inputs.push_back(node.optionalInput(at) ? realInput(node, at, at + 6, at + 11, -1) : Expr());
  inputs.push_back(node.anyInput(7));
  return onnx_import::asOperator(node, kMicrosoft, "EmbedLayerNormalization", inputs, 1);
}

/// What the codes of bitsandbytes' FP4 and NF4 stand for.
constexpr float kFourBitFloats[2][16] = {
    {0, 1.0F / 192, 2.0F / 3, 1, 1.0F / 3, 0.5, 1.0F / 6, 0.25, -0.0F, -1.0F / 192, -2.0F / 3, -1,
     -1.0F / 3, -0.5, -1.0F / 6, -0.25},
    {-1, -0.6961928F, -0.52507305F, -0.3949175F, -0.28444138F, -0.18477343F, -0.091050036F, 0,
     0.0795803F, 0.1609302F, 0.2461123F, 0.33791524F, 0.44070983F, 0.562617F, 0.72295684F, 1}};

// Its blocks run on from row to row, and the high half of a byte comes first.
Value importMatMulBnb4(Node& node) {
  node.ignore("training_mode");
  node.integerIn("transB", 1, 1, 1);
  int64_t block = node.positive("block_size"), kind = node.integerIn("quant_type", 0, 1);
  Dims dims{node.positive("N"), node.positive("K")};
  int64_t count = checkedByteSize(DType::U8, dims);
  Tensor codes = unpackRows(node.known(1), 1, roundUp(count, int64_t{2}), 4, "weights");
  std::vector<double> scales = node.known(2).toDoubles();
  checkLength("absmax", scales.size(), ceilDiv(count, block));
  Tensor weights(node.input(0).type(), dims);
  for (int64_t at = 0; at < count; ++at)
    weights.setDouble(at, kFourBitFloats[kind][codes.data<uint8_t>()[at ^ 1]] * scales[at / block]);
  Expr right(node.g, node.g.constant(weights));
  return matmul(node.input(0, 1), right.moveAxis(0, 1));
}

int64_t bitsOf(Node& node) {
  int64_t bits = node.integer("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8)
    throw Error(format("bits={} is not supported", bits), "quantise to 2, 4 or 8 bits");
  return bits;
}

/// The order of the rows in which each block of GPTQ's `g_idx` is in one piece.
Value orderOfGroups(Node& node, int64_t depth, int64_t block) {
  Dims groups = node.knownIntegers(4), order = axesBetween(0, depth);
  groups.resize(std::min<size_t>(groups.size(), depth));
  checkLength("g_idx", groups.size(), depth);
  llvm::stable_sort(order, [&](int64_t a, int64_t b) { return groups[a] < groups[b]; });
  for (int64_t at = 0; at < depth; ++at)
    if (groups[order[at]] != at / block)
      throw Error(format("the groups of g_idx must have {} rows each", block));
  return node.g.constant(Tensor::fromIntegers(DType::I32, {depth}, order));
}

Value importMatMulNBits(Node& node) {
  Builder& g = node.g;
  // Levels 2 and 3 allow 16-bit floats, and get float32.
  bool allowsBytes = node.integer("accuracy_level", 0) == 4;
  node.integerIn("weight_prepacked", 0, 0, 0);
  int64_t depth = node.positive("K"), columns = node.positive("N"), bits = bitsOf(node);
  int64_t block = node.positive("block_size"), blocks = ceilDiv(depth, block);
  Expr x = node.input(0, 1);
  g.requireEqual(x.size(-1), depth,
                 format("K is {}, but input 0 is {}", depth, toString(x.shape())));
  auto perBlock = [&](size_t at) {
    return *constantOf(g.reshape(g.constant(node.known(at)), {columns, blocks}));
  };
  BlockMatrix weights{.codes = unpackRows(node.known(1), columns, depth, bits, "weights"),
                      .block = block,
                      .scales = perBlock(2),
                      .zeros = BlockMatrix::shared(1 << (bits - 1))};
  if (node.optionalInput(3))
    weights.zeros = isFloat(node.known(3).type())
                        ? perBlock(3)
                        : unpackRows(node.known(3), columns, blocks, bits, "zero points");
  if (node.optionalInput(4)) {
    Value order = orderOfGroups(node, depth, block);
    x = x.take(order, -1);
    weights.codes = *constantOf(g.take(g.constant(weights.codes), order, 1));
  }
  Expr y = x.like(g.scaledMatmul(
      g.withRank(x.to(x.type() == DType::F64 ? DType::F32 : x.type()), 2), weights, allowsBytes));
  return withBias(node, y.reshape(join(x.shape(0, -1), {columns})).to(x.type()), 5);
}

Value importGatherBlockQuantized(Node& node) {
  Builder& g = node.g;
  Expr table = node.input(0, 1), zero = node.optionalInput(3);
  int64_t axis = node.axis("quantize_axis", 1, table), bits = bitsOf(node);
  int64_t block = node.positive("block_size", 128);
  bool packed = !node.isSubByte(0);
  // Bytes hold several numbers along the last axis, and so do their zero points.
  auto unpacked = [&](size_t at, int64_t count) {
    Dims dims = knownSizes("the table's shape", node.input(at, 1).shape());
    int64_t rows = node.known(at).count() / std::max<int64_t>(dims.back(), 1);
    dims.back() = count;
    return Expr(
        g, g.constant(unpackRows(node.known(at), rows, count, bits, "numbers").reshaped(dims)));
  };
  if (packed)
    table = unpacked(0, node.known(0).dims().back() * 8 / bits);
  Shape blocks = table.shape();
  blocks[axis] = ceilDiv(blocks[axis], block);
  Expr scale = node.shaped(2, blocks);
  if (zero)
    zero = (packed ? unpacked(3, blocks.back().constant()) : zero).reshape(blocks);
  else if (packed)
    zero = table.like(double(1 << (bits - 1)));
  int64_t gathered = node.axis("gather_axis", 0, table);
  // A language model's embeddings, which may be the weights of its last product too.
  if (table.rank() == 2 && axis == 1 && gathered == 0 && table.count() != 0 && constantOf(table) &&
      constantOf(scale) && (!zero || constantOf(zero))) {
    BlockMatrix rows{.codes = *constantOf(table), .block = block, .scales = *constantOf(scale)};
    if (zero)
      rows.zeros = scalarOf(zero) ? BlockMatrix::shared(*scalarOf(zero)) : *constantOf(zero);
    return g.convert(g.scaledRows(node.input(1), rows), scale.type());
  }
  return dequantizeBlocks(table, scale, zero, axis, block)
      .take(node.input(1), gathered)
      .to(scale.type());
}

} // namespace

Tensor unpackRows(const Tensor& packed, int64_t rows, int64_t count, int64_t bits,
                  const char* what) {
  int64_t bytes = packed.count() / std::max<int64_t>(rows, 1);
  if (packed.type() != DType::U8 || bytes * rows != packed.count() || bytes * 8 < count * bits)
    throw Error(
        format("its {} are {} {}, but must be uint8 that holds {} rows of {} numbers of {} bits",
               what, nameOf(packed.type()), toString(packed.dims()), rows, count, bits));
  Tensor numbers(DType::U8, {rows, count});
  for (int64_t row = 0; row < rows; ++row) {
    const uint8_t* from = packed.data<uint8_t>() + row * bytes;
    uint8_t* to = numbers.data<uint8_t>() + row * count;
    for (int64_t at = 0; at < count; ++at)
      to[at] = (from[at * bits / 8] >> (at * bits % 8)) & ((1 << bits) - 1);
  }
  return numbers;
}

Operators microsoftQuantizedOperators() {
  return {
      {.name = "DequantizeLinear",
       .import = importDequantizeLinear,
       .domain = kMicrosoft,
       .takesSubBytes = true},
      {"DynamicQuantizeMatMul", importDynamicQuantizeMatMul, kMicrosoft},
      {.name = "GatherBlockQuantized",
       .import = importGatherBlockQuantized,
       .domain = kMicrosoft,
       .note = "The table is a constant.",
       .takesSubBytes = true},
      {"MatMulBnb4", importMatMulBnb4, kMicrosoft,
       "Constant weights, which the module holds as floats."},
      {"MatMulInteger16",
       [](Node& node) {
         return matmul(node.input(0, 1).to(DType::I32), node.input(1, 1).to(DType::I32))
             .to(isSignedInteger(node.input(0).type()) || isSignedInteger(node.input(1).type())
                     ? DType::I32
                     : DType::U32);
       },
       kMicrosoft},
      {"MatMulIntegerToFloat", importMatMulIntegerToFloat, kMicrosoft},
      {"MatMulNBits", importMatMulNBits, kMicrosoft, "Constant weights of 2, 4 or 8 bits."},
      {"NhwcMaxPool", importNhwcMaxPool, kMicrosoft},
      {"QAttention", importAttention, kMicrosoft,
       "No shared cache buffer, built-in rotation, or mask of four dimensions."},
      {"QEmbedLayerNormalization", importEmbedLayerNormalization, kMicrosoft},
      {"QGemm", importGemm, kMicrosoft},
      {"QLinearAdd", binary(Fn::Add), kMicrosoft},
      {"QLinearAveragePool", pool("AveragePool"), kMicrosoft},
      {"QLinearConcat", importConcat, kMicrosoft},
      {"QLinearConv", importConv, kMicrosoft},
      {"QLinearGlobalAveragePool", pool("GlobalAveragePool"), kMicrosoft},
      {"QLinearLeakyRelu", unary("LeakyRelu"), kMicrosoft},
      {"QLinearMul", binary(Fn::Mul), kMicrosoft},
      {"QLinearSigmoid", unary("Sigmoid"), kMicrosoft},
      {"QLinearSoftmax", importSoftmax, kMicrosoft},
      {"QLinearWhere", importWhere, kMicrosoft},
      {"QuantizeLinear", importQuantizeLinear, kMicrosoft},
  };
}

} // namespace wherry::onnx_import
