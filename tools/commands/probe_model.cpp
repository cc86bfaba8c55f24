#include "tools/commands/probe_model.h"

#include <onnx/onnx-ml.pb.h>

namespace wherry {
namespace {

// Enough to fill vector registers, and little enough for a board with 16 KB of memory.
constexpr int kRows = 8, kDepth = 16, kColumns = 32;

float inputAt(int row, int depth) { return (row * 5 + depth * 3) % 7 - 3; }
float weightAt(int depth, int column) { return (depth * 7 + column) % 11 - 5; }

void declare(onnx::ValueInfoProto& value, const char* name, const Dims& dims) {
  value.set_name(name);
  onnx::TypeProto::Tensor& type = *value.mutable_type()->mutable_tensor_type();
  type.set_elem_type(onnx::TensorProto::FLOAT);
  for (int64_t dim : dims)
    type.mutable_shape()->add_dim()->set_dim_value(dim);
}

std::string writeOnnx() {
  onnx::ModelProto model;
  model.set_ir_version(8);
  model.add_opset_import()->set_version(17);
  onnx::GraphProto& graph = *model.mutable_graph();
  graph.set_name("probe");
  declare(*graph.add_input(), "x", {kRows, kDepth});
  declare(*graph.add_output(), "y", {kRows, kColumns});

  onnx::TensorProto& weights = *graph.add_initializer();
  weights.set_name("weights");
  weights.set_data_type(onnx::TensorProto::FLOAT);
  weights.add_dims(kDepth);
  weights.add_dims(kColumns);
  for (int at = 0; at < kDepth * kColumns; ++at)
    weights.add_float_data(weightAt(at / kColumns, at % kColumns));

  onnx::NodeProto& node = *graph.add_node();
  node.set_op_type("MatMul");
  node.add_input("x");
  node.add_input("weights");
  node.add_output("y");
  return model.SerializeAsString();
}

} // namespace

ProbeModel makeProbeModel() {
  ProbeModel probe = {writeOnnx(), Tensor(DType::F32, {kRows, kDepth}),
                      Tensor(DType::F32, {kRows, kColumns})};
  for (int row = 0; row < kRows; ++row)
    for (int depth = 0; depth < kDepth; ++depth) {
      probe.input.data<float>()[row * kDepth + depth] = inputAt(row, depth);
      for (int column = 0; column < kColumns; ++column)
        probe.expected.data<float>()[row * kColumns + column] +=
            inputAt(row, depth) * weightAt(depth, column);
    }
  return probe;
}

} // namespace wherry
