// Changing bytes at random seldom leaves a model that parses, and then never reaches an operator's
// importer. So most mutations here change one part of the parsed model.
#include "base/tensor.h"

#include <onnx/onnx-ml.pb.h>

#include <cmath>
#include <cstring>
#include <random>

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t room);

namespace {

constexpr int64_t kEdges[] = {17,        65537,     INT32_MAX,       INT32_MIN,       1LL << 32,
                              INT64_MAX, INT64_MIN, (1LL << 62) + 1, -(1LL << 62) - 1};
constexpr float kReals[] = {0, -1, 0.5, 3, 1e-30F, 1e30F, -1e30F, INFINITY, NAN};

class Mutator {
public:
  explicit Mutator(unsigned seed) : random_(seed) {}

  int below(size_t count) { return static_cast<int>(random_() % count); }

  void change(onnx::GraphProto& graph) {
    switch (below(4)) {
    case 0: return changeOne(*graph.mutable_input());
    case 1: return changeOne(*graph.mutable_initializer());
    default:
      if (graph.node_size() > 0)
        change(*graph.mutable_node(below(graph.node_size())), graph);
    }
  }

private:
  template <typename Item>
  void changeOne(google::protobuf::RepeatedPtrField<Item>& items) {
    if (!items.empty())
      change(items[below(items.size())]);
  }

  /// Shortens or lengthens the list, or changes an item.
  template <typename List>
  void changeList(List& list) {
    if (list.empty() || below(6) == 0)
      change(*list.Add());
    else if (below(5) == 0)
      list.RemoveLast();
    else
      change(list[below(list.size())]);
  }

  void change(int64_t& x) { x = below(4) ? below(9) - 3 : kEdges[below(std::size(kEdges))]; }
  void change(float& x) { x = kReals[below(std::size(kReals))]; }

  template <typename Number>
  Number fresh() {
    Number number = 0;
    change(number);
    return number;
  }

  void change(onnx::TensorShapeProto::Dimension& dimension) {
    if (below(3) == 0)
      dimension.set_dim_param(below(2) ? "n" : "m");
    else
      dimension.set_dim_value(fresh<int64_t>());
  }

  void change(onnx::ValueInfoProto& input) {
    onnx::TypeProto::Tensor& type = *input.mutable_type()->mutable_tensor_type();
    if (below(5) == 0)
      type.set_elem_type(below(17));
    else
      changeList(*type.mutable_shape()->mutable_dim());
  }

  template <typename Number>
  void changeElement(std::string& bytes) {
    auto number = fresh<Number>();
    if (size_t count = bytes.size() / sizeof number)
      std::memcpy(&bytes[below(count) * sizeof number], &number, sizeof number);
  }

  void change(onnx::TensorProto& tensor) {
    if (below(2) && tensor.data_type() == onnx::TensorProto::FLOAT)
      return changeElement<float>(*tensor.mutable_raw_data());
    if (below(2))
      return changeElement<int64_t>(*tensor.mutable_raw_data());
    if (below(4) == 0)
      tensor.set_data_type(below(17));
    else
      changeList(*tensor.mutable_dims());
    // The data is made to fit, where that leaves it small.
    std::optional<wherry::DType> type = wherry::dtypeNumbered(tensor.data_type());
    double bytes = type ? byteWidth(*type) : -1;
    for (int64_t size : tensor.dims())
      bytes *= static_cast<double>(size);
    if (bytes >= 0 && bytes <= 4096)
      tensor.mutable_raw_data()->resize(static_cast<size_t>(bytes));
  }

  void change(onnx::AttributeProto& attribute) {
    switch (attribute.type()) {
    case onnx::AttributeProto::INT: return attribute.set_i(fresh<int64_t>());
    case onnx::AttributeProto::FLOAT: return attribute.set_f(fresh<float>());
    case onnx::AttributeProto::INTS: return changeList(*attribute.mutable_ints());
    case onnx::AttributeProto::FLOATS: return changeList(*attribute.mutable_floats());
    case onnx::AttributeProto::TENSOR: return change(*attribute.mutable_t());
    case onnx::AttributeProto::GRAPH: return change(*attribute.mutable_g());
    default: return;
    }
  }

  void change(onnx::NodeProto& node, const onnx::GraphProto& graph) {
    auto& names = below(4) ? *node.mutable_input() : *node.mutable_output();
    const auto& others = graph.node(below(graph.node_size())).input();
    std::string name = others.empty() || below(4) == 0 ? "" : others[below(others.size())];
    switch (below(8)) {
    case 0: *names.Add() = name; break;
    case 1:
      if (!names.empty())
        names[below(names.size())] = name;
      break;
    case 2:
      if (!names.empty())
        names.RemoveLast();
      break;
    case 3:
      if (node.attribute_size() > 0)
        node.mutable_attribute()->DeleteSubrange(below(node.attribute_size()), 1);
      break;
    default: changeOne(*node.mutable_attribute());
    }
  }

  std::mt19937 random_;
};

} // namespace

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t room, unsigned seed) {
  Mutator mutator(seed);
  onnx::ModelProto model;
  if (mutator.below(8) == 0 || !model.ParseFromArray(data, static_cast<int>(size)))
    return LLVMFuzzerMutate(data, size, room);
  if (mutator.below(16) == 0 && model.opset_import_size() > 0)
    model.mutable_opset_import(0)->set_version(7 + mutator.below(20));
  else
    mutator.change(*model.mutable_graph());
  return model.SerializeToArray(data, static_cast<int>(room)) ? model.ByteSizeLong() : size;
}
