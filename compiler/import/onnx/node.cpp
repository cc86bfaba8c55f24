#include "compiler/import/onnx/node.h"

#include "io/onnx_tensor.h"

#include <onnx/onnx-ml.pb.h>

namespace wherry::onnx_import {

using Attribute = onnx::AttributeProto;

namespace {

[[noreturn]] void failUnknown(const std::string& what) {
  throw Error(
      format("{} must be known while compiling", what),
      "fix the model's sizes with --dim or --shape, or export it with that value as a constant");
}

} // namespace

Node::Node(Builder& builder, const onnx::NodeProto& proto, int64_t opset, std::vector<Value> inputs,
           const Path& folder)
    : g(builder), proto_(proto), opset_(opset), inputs_(std::move(inputs)), folder_(folder) {}

Value Node::input(size_t at) const {
  if (!optionalInput(at))
    throw Error(format("input {} is missing", at));
  return inputs_[at];
}

Value Node::input(size_t at, int leastRank) const {
  if (rankOf(input(at)) < leastRank)
    throw Error(format("input {} has the shape {}, but needs at least {} dimensions", at,
                       toString(shapeOf(input(at))), leastRank));
  return input(at);
}

std::vector<Value> Node::inputs() const {
  for (size_t at = 0; at < std::max<size_t>(inputs_.size(), 1); ++at)
    input(at);
  return inputs_;
}

size_t Node::outputCount() const { return proto_.output_size(); }
bool Node::wantsOutput(size_t at) const { return at < outputCount() && !proto_.output(at).empty(); }

Shape Node::sizes(size_t at) const {
  if (isFloat(dtypeOf(input(at))))
    throw Error(format("input {} is {}, but must hold integers", at, nameOf(dtypeOf(input(at)))));
  if (std::optional<Shape> sizes = sizesOf(input(at)))
    return *sizes;
  Dims values = known(at).toIntegers();
  return {values.begin(), values.end()};
}

Dims Node::knownIntegers(size_t at) const {
  return knownSizes(format("input {}", at).c_str(), sizes(at));
}

const Tensor& Node::known(size_t at) const {
  if (const Tensor* tensor = constantOf(input(at)))
    return *tensor;
  failUnknown(format("input {}", at));
}

bool Node::has(const char* name) const {
  return llvm::any_of(proto_.attribute(),
                      [&](const Attribute& attribute) { return attribute.name() == name; });
}

const Attribute* Node::find(const char* name, int type, bool required) {
  read_.insert(name);
  for (const Attribute& attribute : proto_.attribute()) {
    if (attribute.name() != name)
      continue;
    if (attribute.has_type() && attribute.type() != type)
      throw Error(format("the attribute '{}' has the wrong type", name));
    return &attribute;
  }
  if (required)
    throw Error(format("the attribute '{}' is missing", name));
  return nullptr;
}

int64_t Node::integer(const char* name, std::optional<int64_t> fallback) {
  const Attribute* attribute = find(name, Attribute::INT, !fallback);
  return attribute ? attribute->i() : *fallback;
}

double Node::real(const char* name, std::optional<double> fallback) {
  const Attribute* attribute = find(name, Attribute::FLOAT, !fallback);
  return attribute ? attribute->f() : *fallback;
}

std::string Node::text(const char* name, std::optional<std::string> fallback) {
  const Attribute* attribute = find(name, Attribute::STRING, !fallback);
  return attribute ? attribute->s() : *fallback;
}

Dims Node::integers(const char* name, std::optional<Dims> fallback) {
  const Attribute* attribute = find(name, Attribute::INTS, !fallback);
  return attribute ? Dims(attribute->ints().begin(), attribute->ints().end()) : *fallback;
}

std::vector<double> Node::reals(const char* name) {
  const auto& values = find(name, Attribute::FLOATS, true)->floats();
  return {values.begin(), values.end()};
}

Tensor Node::tensor(const char* name) {
  return decodeTensor(find(name, Attribute::TENSOR, true)->t(), folder_);
}

DType Node::type(const char* name, std::optional<DType> fallback) {
  if (fallback && !has(name))
    return *fallback;
  if (std::optional<DType> type = dtypeNumbered(integer(name)))
    return *type;
  throw Error(format("the element type numbered {} is not supported", integer(name)));
}

std::string Node::choice(const char* name, std::initializer_list<const char*> choices) {
  std::string chosen = text(name, *choices.begin());
  // Some exporters write an empty string for the default.
  if (!chosen.empty() && !llvm::is_contained(choices, chosen))
    throw Error(format("{}={} is not supported", name, quote(chosen)));
  return chosen.empty() ? *choices.begin() : chosen;
}

void Node::ignore(const char* name) { read_.insert(name); }

int64_t Node::axis(const char* name, std::optional<int64_t> fallback, Value x) {
  return normalizeAxis(integer(name, fallback), rankOf(x));
}

std::optional<Shape> Node::list(const char* name, int64_t since, size_t at) {
  if (opset_ >= since)
    return optionalInput(at) ? std::optional(sizes(at)) : std::nullopt;
  Dims values = integers(name, Dims());
  return has(name) ? std::optional(Shape(values.begin(), values.end())) : std::nullopt;
}

std::optional<Axes> Node::axes(int64_t since, size_t at, size_t rank) {
  std::optional<Shape> axes = list("axes", since, at);
  return axes ? std::optional(normalizeAxes(knownSizes("the axes", *axes), rank)) : std::nullopt;
}

void Node::checkAllUsed(size_t results) const {
  for (const Attribute& attribute : proto_.attribute())
    if (!read_.contains(attribute.name()))
      throw Error(format("the attribute {} is not supported", quote(attribute.name())));
  for (size_t at = results; at < outputCount(); ++at)
    if (wantsOutput(at))
      throw Error(format("output {} is not supported", at));
}

int64_t normalizeAxis(int64_t axis, size_t rank) {
  int64_t count = rank;
  if (axis < -count || axis >= count)
    throw Error(format("there is no axis {} in a tensor of {} dimensions", axis, rank));
  return axis < 0 ? axis + count : axis;
}

Axes normalizeAxes(const Dims& axes, size_t rank) {
  Axes normal;
  for (int64_t axis : axes) {
    if (llvm::is_contained(normal, normalizeAxis(axis, rank)))
      throw Error(format("the axes {} repeat one", toString(axes)));
    normal.push_back(normalizeAxis(axis, rank));
  }
  return normal;
}

void checkLength(const char* what, size_t length, size_t due) {
  if (length != due)
    throw Error(format("{} has {} entries, but needs {}", what, length, due));
}

Dims knownSizes(const char* what, const Shape& sizes) {
  if (!isStatic(sizes))
    failUnknown(format("{} ({})", what, toString(sizes)));
  return evaluate(sizes);
}

Value alongAxis(Builder& g, Value vector, int64_t axis, size_t rank) {
  Shape shape(rank, 1);
  shape[axis] = countOf(vector);
  return g.reshape(vector, shape);
}

} // namespace wherry::onnx_import
