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
  return {g, g.quantize(y, y.like(tensor.scale()), g.scalar(tensor.type(), tensor.zero()))};
}

Expr Node::centred(size_t at, DType type) const {
  Declared tensor = declared(at);
  Expr x = input(at).to(type);
  return x -
         (tensor.isQuantized() ? perChannel(x, tensor.axis, tensor.zeros) : x.like(tensor.zero()));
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

void Node::assign(size_t at, const Expr& next) const {
  Expr old = input(at);
  std::optional<size_t> variable = walk.variables.ofTensor(subgraph_, op.inputs()->Get(at));
  if (!variable)
    throw Error(format("input {} must be a variable tensor", at), kDamaged);
  walk.state[*variable] = next.reshape(old.shape()).to(old.type());
}

int64_t extent(const char* what, int64_t value) {
  if (value < 1 || value > kMaxExtent)
    throw Error(format("its {} is {}, but must be from 1 to {}", what, value, kMaxExtent));
  return value;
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
