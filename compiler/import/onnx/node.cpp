#include "compiler/import/onnx/node.h"

#include "io/onnx_tensor.h"

#include <onnx/onnx-ml.pb.h>

namespace wherry::onnx_import {

using Attribute = onnx::AttributeProto;

namespace {

void checkIntegers(Value input, size_t at) {
  if (isFloat(dtypeOf(input)))
    throw Error(format("input {} is {}, but must hold integers", at, nameOf(dtypeOf(input))));
}

} // namespace

void checkTensors(const Values& values, const Aggregates& aggregates) {
  if (llvm::any_of(values, [&](Value value) { return aggregates.contains(value); }))
    throw Error("a graph gives a sequence or an empty optional, where only tensors can pass",
                "export the model with tensors there: stack or concatenate the list");
}

Node::Node(Builder& builder, const onnx::NodeProto& proto, int64_t opset, Values inputs,
           const Path& file, SubgraphImporter importSubgraph, Aggregates& aggregates)
    : Operands(builder), proto_(proto), opset_(opset), inputs_(std::move(inputs)), file_(file),
      importSubgraph_(importSubgraph), aggregates_(aggregates) {}

Expr Node::input(size_t at) const {
  if (isAbsent(at))
    throw Error(format("input {} is missing", at));
  if (isSequence(at))
    throw Error(format("input {} is a sequence, but must be a tensor", at),
                "export the model with tensors there: stack or concatenate the list");
  return {g, inputs_[at]};
}

Expr Node::input(size_t at, int leastRank) const {
  if (rankOf(input(at)) < leastRank)
    throw Error(format("input {} has the shape {}, but needs at least {} dimensions", at,
                       toString(shapeOf(input(at))), leastRank));
  return input(at);
}

Expr Node::indices(size_t at, int leastRank) const {
  checkIntegers(input(at), at);
  return input(at, leastRank).to(DType::I64);
}

Expr Node::optionalShaped(size_t at, const Shape& shape) const {
  return anyInput(at) ? shaped(at, shape) : Expr();
}

void Node::refuseInputsFrom(size_t first) const {
  for (size_t at = first; at < inputs_.size(); ++at)
    if (inputs_[at])
      throw Error(format("input {} is not supported", at));
}

bool Node::isAbsent(size_t at) const {
  return !anyInput(at) || (aggregates_.contains(anyInput(at)) && !isSequence(at));
}

Exprs Node::sequence(size_t at) const {
  if (std::optional<Exprs> items = aggregates_.lookup(anyInput(at)))
    return *items;
  throw Error(format("input {} must be a sequence", at));
}

Value Node::makeAggregate(std::optional<Exprs> items) {
  Value handle = g.constant(Tensor());
  aggregates_[handle] = std::move(items);
  return handle;
}

std::vector<Value> Node::inputs() const {
  for (size_t at = 0; at < std::max<size_t>(inputs_.size(), 1); ++at)
    input(at);
  return inputs_;
}

size_t Node::outputCount() const { return proto_.output_size(); }
bool Node::wantsOutput(size_t at) const { return at < outputCount() && !proto_.output(at).empty(); }

Shape Node::sizes(size_t at, Range range) const {
  checkIntegers(input(at), at);
  if (const Tensor* tensor = constantOf(input(at))) {
    Dims values = tensor->toIntegers();
    return {values.begin(), values.end()};
  }
  if (!isStatic(shapeOf(input(at))))
    failUnknown(format("the length of input {}", at), input(at));
  return g.measure(input(at), range);
}

Size Node::count(size_t at) const {
  return asCounts(g.measure(input(at).reshape({}).to(DType::I64)))[0];
}

Dims Node::knownIntegers(size_t at) const {
  checkIntegers(input(at), at);
  return known(at).toIntegers();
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

int64_t Node::integerIn(const char* name, int64_t low, int64_t high,
                        std::optional<int64_t> fallback) {
  int64_t value = integer(name, fallback);
  if (value < low || value > high)
    throw Error(low == high
                    ? format("{}={} is not supported", name, value)
                    : format("{} is {}, but must be from {} to {}", name, value, low, high));
  return value;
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

Dims Node::extents(const char* name, size_t count, int64_t least, std::optional<Dims> fallback) {
  Dims values = integers(name, std::move(fallback));
  checkLength(name, values.size(), count);
  if (llvm::any_of(values, [&](int64_t value) { return value < least || value > kMaxExtent; }))
    throw Error(format("{} is {}, but each must be from {} to {}", name, toString(values), least,
                       kMaxExtent));
  return values;
}

std::vector<double> Node::reals(const char* name) {
  const Attribute* attribute = find(name, Attribute::FLOATS, false);
  if (!attribute)
    return {};
  return {attribute->floats().begin(), attribute->floats().end()};
}

std::vector<std::string> Node::texts(const char* name) {
  const Attribute* attribute = find(name, Attribute::STRINGS, false);
  if (!attribute)
    return {};
  return {attribute->strings().begin(), attribute->strings().end()};
}

Tensor Node::tensor(const char* name) {
  if (std::string_view(name).starts_with("sparse"))
    return decodeSparse(find(name, Attribute::SPARSE_TENSOR, true)->sparse_tensor(), file_);
  return decodeTensor(find(name, Attribute::TENSOR, true)->t(), file_);
}

Values Node::inlined(const char* name, const Values& arguments) {
  return importSubgraph_(find(name, Attribute::GRAPH, true)->g(), arguments);
}

Values Node::subgraph(const char* name, const Values& arguments) {
  Values results = inlined(name, arguments);
  checkTensors(results, aggregates_);
  return results;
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

std::optional<Dims> Node::knownList(const char* name, int64_t since, size_t at) {
  if (opset_ >= since)
    return optionalInput(at) ? std::optional(knownIntegers(at)) : std::nullopt;
  return has(name) ? std::optional(integers(name)) : std::nullopt;
}

std::optional<Axes> Node::axes(int64_t since, size_t at, size_t rank) {
  std::optional<Dims> axes = knownList("axes", since, at);
  return axes ? std::optional(normalizeAxes(*axes, rank)) : std::nullopt;
}

void Node::checkAllUsed(size_t results) const {
  for (const Attribute& attribute : proto_.attribute())
    if (!read_.contains(attribute.name()))
      throw Error(format("the attribute {} is not supported", quote(attribute.name())));
  for (size_t at = results; at < outputCount(); ++at)
    if (wantsOutput(at))
      throw Error(format("output {} is not supported", at));
}

Tensor decodeSparse(const onnx::SparseTensorProto& sparse, const Path& file) {
  Tensor values = decodeTensor(sparse.values(), file);
  Tensor dense(values.type(), {sparse.dims().begin(), sparse.dims().end()});
  Dims indices = decodeTensor(sparse.indices(), file).toIntegers();
  // Each value has either one index into the flat tensor, or one for each axis.
  Dims sizes = indices.size() == values.count() ? Dims{dense.count()} : dense.dims();
  checkLength("a sparse tensor's list of indices", indices.size(), values.count() * sizes.size());
  size_t width = byteWidth(values.type());
  for (int64_t at = 0; at < values.count(); ++at) {
    int64_t position = 0;
    for (auto [axis, size] : llvm::enumerate(sizes)) {
      int64_t index = indices[at * sizes.size() + axis];
      if (index < 0 || index >= size)
        throw Error("an index of a sparse tensor is out of range");
      position = position * size + index;
    }
    std::copy_n(values.data<char>() + at * width, width, dense.data<char>() + position * width);
  }
  return dense;
}

} // namespace wherry::onnx_import
