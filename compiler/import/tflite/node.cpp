#include "compiler/import/tflite/node.h"

#include <cmath>

namespace wherry::tflite_import {

Node::Node(Walk& walk, int64_t subgraph, const fb::Operator& op, Values inputs)
    : Operands(walk.g), walk(walk), op(op), inputs(std::move(inputs)), subgraph_(subgraph) {}

Expr Node::input(size_t at) const {
  if (!has(at))
    throw Error(format("input {} is missing", at), kDamaged);
  return {g, inputs[at]};
}

Values Node::inputsFrom(size_t first) const {
  Values values;
  for (size_t at = first; at < inputs.size(); ++at)
    values.push_back(input(at));
  return values;
}

Expr Node::typed(size_t at, DType type) const {
  if (input(at).type() != type)
    throw Error(
        format("input {} is {}, but must be {}", at, nameOf(input(at).type()), nameOf(type)));
  return input(at);
}

Expr Node::indices(size_t at) const {
  Expr x = input(at);
  if (isFloat(x.type()) || x.type() == DType::Bool)
    throw Error(format("input {} is {}, but must hold integers", at, nameOf(x.type())));
  return x.to(byteWidth(x.type()) > 4 ? DType::I64 : DType::I32);
}

Declared Node::tensorAt(const flatbuffers::Vector<int32_t>* list, size_t at,
                        const char* role) const {
  if (!list || at >= list->size() || list->Get(at) < 0)
    throw Error(format("{} {} is missing", role, at), kDamaged);
  return walk.file.declared(walk.file.subgraph(subgraph_), list->Get(at));
}

Declared Node::declared(size_t at) const { return tensorAt(op.inputs(), at, "input"); }
Declared Node::result(size_t at) const { return tensorAt(op.outputs(), at, "output"); }
Declared Node::intermediate(size_t at) const {
  return tensorAt(op.intermediates(), at, "intermediate");
}

Expr Node::real(size_t at) const {
  Expr x = input(at);
  Declared tensor = declared(at);
  if (!tensor.isQuantized())
    return x.widened();
  if (constantOf(x) || tensor.scales.size() > 1)
    return centred(at).to(DType::F32) * perChannel(x, tensor.axis, DType::F32, tensor.scales);
  return {g, g.dequantize(x, g.scalar(DType::F32, tensor.scale()), x.like(tensor.zero()))};
}

Expr Node::stored(const Expr& y) const {
  Declared tensor = result();
  if (!tensor.isQuantized())
    return isFloat(y.type()) && isFloat(tensor.type()) ? y.to(tensor.type()) : y;
  if (y.type() != DType::F32)
    throw Error("its result is quantised, but its operand is not");
  Expr q(g, g.quantize(y, y.like(tensor.scale()), g.scalar(tensor.type(), tensor.zero())));
  return tensor.bits() < 8 ? clamp(q, tensor.range().low, tensor.range().high) : q;
}

Expr Node::centred(size_t at, DType type) const {
  Declared tensor = declared(at);
  Expr x = input(at).to(type);
  return x -
         (tensor.isQuantized() ? perChannel(x, tensor.axis, tensor.zeros) : x.like(tensor.zero()));
}

BlockMatrix Node::blocks(size_t at) const {
  Declared tensor = declared(at);
  const Tensor& codes = known(at);
  if (!tensor.blocks || codes.count() == 0 || codes.rank() == 0 || byteWidth(codes.type()) != 1 ||
      codes.type() == DType::Bool)
    throw Error(format("tensor {} cannot be quantised in blocks", quote(tensor.name)), kDamaged);
  Dims shape = listOf(tensor.blocks->block_shape());
  if (shape.size() > 1 &&
      llvm::any_of(llvm::drop_end(shape), [](int64_t size) { return size != 1; }))
    throw Error(format("tensor {} has blocks of {}", quote(tensor.name), toString(shape)),
                "quantise the model with blocks along the last axis only");
  int64_t block = extent("block size", shape.empty() ? tensor.blocks->block_size() : shape.back());
  int64_t depth = codes.dims().back(), rows = codes.count() / depth, count = ceilDiv(depth, block);
  auto perBlock = [&](int64_t number, const char* what) {
    std::optional<Tensor> data = walk.file.data(walk.file.subgraph(subgraph_), number);
    if (!data || data->count() != rows * count)
      throw Error(format("tensor {} needs {} {}, one for each block", quote(tensor.name),
                         rows * count, what),
                  kDamaged);
    return data->reshaped({rows, count});
  };
  BlockMatrix matrix{.codes = codes.reshaped({rows, depth}),
                     .block = block,
                     .scales = perBlock(tensor.blocks->scales(), "scales")};
  if (tensor.blocks->zero_points() >= 0)
    matrix.zeros = perBlock(tensor.blocks->zero_points(), "zero points");
  return matrix;
}

Shape Node::sizes(size_t at) const {
  Expr x = indices(at);
  if (const Tensor* tensor = constantOf(x)) {
    Shape sizes;
    for (int64_t value : tensor->toIntegers())
      sizes.emplace_back(std::clamp(value, -kMaxSymbolValue, kMaxSymbolValue));
    return sizes;
  }
  return g.measure(x);
}

Dims Node::knownIntegers(size_t at) const {
  indices(at);
  return known(at).toIntegers();
}

int64_t Node::axis(size_t at, size_t rank) const {
  Dims axes = knownIntegers(at);
  checkLength("its axis", axes.size(), 1);
  return normalizeAxis(axes[0], rank);
}

bool Node::isVariable(size_t at) const {
  return has(at) && walk.variables.ofTensor(subgraph_, op.inputs()->Get(at));
}

void Node::assign(size_t at, const Expr& next) const {
  Expr old = input(at);
  std::optional<size_t> variable = walk.variables.ofTensor(subgraph_, op.inputs()->Get(at));
  if (!variable)
    throw Error(format("input {} must be a variable tensor", at), kDamaged);
  walk.state[*variable] = next.reshape(old.shape()).to(old.type());
}

Expr Node::kept(size_t at) const {
  std::vector<size_t> own = walk.variables.privateTo(subgraph_, op);
  if (at >= own.size() || !walk.state[own[at]])
    throw Error("it keeps state, and so cannot give a variable its first value");
  return {g, walk.state[own[at]]};
}

void Node::keep(size_t at, const Expr& next) const {
  Expr old = kept(at);
  walk.state[walk.variables.privateTo(subgraph_, op)[at]] =
      next.reshape(old.shape()).to(old.type());
}

int64_t bounded(const char* what, int64_t value, int64_t low, int64_t high) {
  if (value < low || value > high)
    throw Error(format("its {} is {}, but must be from {} to {}", what, value, low, high));
  return value;
}

int64_t extent(const char* what, int64_t value) { return bounded(what, value, 1, kMaxExtent); }

Shape asShape(const Dims& dims) {
  checkedByteSize(DType::U8, dims);
  return {dims.begin(), dims.end()};
}

Expr constantVector(Builder& g, const Dims& values, DType type) {
  return {g, g.constant(Tensor::fromIntegers(type, {std::ssize(values)}, values))};
}

Expr channelsFirst(const Expr& x) { return x.moveAxis(-1, 1); }
Expr channelsLast(const Expr& x) { return x.moveAxis(1, -1); }

bool isChannelsLastView(Value x) {
  auto view = x.getDefiningOp<TransposeOp>();
  return view && rankOf(x) > 2 && view.getOrder().vec() == join(otherAxes({1}, rankOf(x)), Axes{1});
}

Expr perChannel(const Expr& beside, int64_t axis, DType type, const std::vector<double>& values) {
  Builder& g = beside.g();
  if (!values.empty() && llvm::all_equal(values))
    return {g, g.scalar(type, values[0])};
  if (axis >= beside.rank() || beside.size(axis) != std::ssize(values))
    throw Error(format("{} scales do not fit a tensor of shape {}", values.size(),
                       toString(beside.shape())));
  return Expr(g, g.constant(Tensor::fromDoubles(type, {std::ssize(values)}, values)))
      .along(axis, beside.rank());
}

Expr perChannel(const Expr& beside, int64_t axis, const Dims& values) {
  if (!values.empty() && llvm::all_equal(values))
    return beside.like(Size(values[0]));
  // Not every int64 is a double, so only the shape is taken from the other form.
  Shape shape = perChannel(beside, axis, DType::F64, {values.begin(), values.end()}).shape();
  Tensor numbers = Tensor::fromIntegers(beside.type(), {std::ssize(values)}, values);
  return beside.like(beside.g().constant(numbers)).reshape(shape);
}

std::pair<double, double> boundsOf(fb::Activation activation) {
  switch (activation) {
  case fb::Activation::NONE: return {-INFINITY, INFINITY};
  case fb::Activation::RELU: return {0, INFINITY};
  case fb::Activation::RELU_N1_TO_1: return {-1, 1};
  case fb::Activation::RELU6: return {0, 6};
  default:
    throw Error(format("it cannot have activation {} built in", static_cast<int>(activation)),
                "apply the activation as an operator of its own");
  }
}

Expr clamped(const Expr& x, fb::Activation activation) {
  auto [low, high] = boundsOf(activation);
  Expr y = std::isfinite(low) ? max(x, low) : x;
  return std::isfinite(high) ? min(y, high) : y;
}

Expr activated(const Expr& x, fb::Activation activation) {
  return activation == fb::Activation::TANH ? tanh(x) : clamped(x, activation);
}

Expr roundAway(const Expr& x) {
  // Adding a half would carry the float just below a half over it.
  Expr nearest = roundEven(x);
  return select(equal(abs(x - nearest), 0.5), x + select(x < 0, x.like(-0.5), 0.5), nearest);
}

} // namespace wherry::tflite_import
