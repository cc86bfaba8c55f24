// Activations are int8 with a zero point, weights are symmetric int8 with a scale for each output
// channel, and biases are int32 on the grid of the sums.
#include "base/error.h"
#include "quantize/steps.h"

#include <algorithm>
#include <cmath>

namespace wherry::quantize {
namespace {

constexpr double kWeightSteps = 127, kBiasSteps = 1 << 30;
/// Keeps the scale of a channel that is all zeros, or nearly, among the others.
constexpr double kLeastShare = 0x1p-20;

/// The channel of each element of a tensor, along `axis`.
struct Channels {
  Channels(const Tensor& tensor, std::optional<int> axis)
      : count(axis ? tensor.dims()[*axis] : 1),
        stride(axis ? rowMajorStrides(tensor.dims())[*axis] : 1) {}
  int64_t of(int64_t at) const { return at / stride % count; }

  int64_t count, stride;
};

class Writer {
public:
  Writer(Draft& draft, const Grids& grids) : draft_(draft), grids_(grids) {}

  /// Appends a quantize of `from` on the grid of `tensor`, and gives its result.
  std::string quantize(const std::string& tensor, const std::string& from, std::string to = "") {
    to = to.empty() ? draft_.freshName(tensor + "/int8") : to;
    draft_.addNode("QuantizeLinear", withGrid(tensor, from), to);
    return to;
  }

  std::string dequantize(const std::string& tensor, const std::string& from, std::string to = "") {
    to = to.empty() ? draft_.freshName(tensor + "/rounded") : to;
    draft_.addNode("DequantizeLinear", withGrid(tensor, from), to);
    return to;
  }

  /// Says what the bytes of an input or output stand for, in the way that ONNX has for it.
  void annotate(const std::string& tensor) {
    onnx::TensorAnnotation& annotation = *draft_.graph().add_quantization_annotation();
    annotation.set_tensor_name(tensor);
    for (auto [key, at] : {std::pair("SCALE_TENSOR", 1), std::pair("ZERO_POINT_TENSOR", 2)}) {
      onnx::StringStringEntryProto& entry = *annotation.add_quant_parameter_tensor_names();
      entry.set_key(key);
      entry.set_value(withGrid(tensor, tensor)[at]);
    }
  }

  /// Makes `node` read rounded data and weights.
  void roundInputs(Node& node, Role role) {
    if (role == Role::Weighted)
      roundWeights(node);
    for (int at = 0; at < dataInputsOf(node); ++at) {
      std::string name = node.input(at);
      if (!grids_.contains(name))
        continue;
      if (!rounded.contains(name))
        rounded[name] = dequantize(name, quantize(name, name));
      node.set_input(at, rounded[name]);
    }
  }

  /// The names under which tensors can be read on their grids.
  std::map<std::string, std::string> rounded;

private:
  Names withGrid(const std::string& tensor, const std::string& from) {
    Names& names = gridNames_[tensor];
    if (names.empty()) {
      const Grid& grid = grids_.at(tensor);
      names = {
          draft_.addConstant(tensor + "/scale",
                             Tensor::fromDoubles(DType::F32, {}, std::vector<double>{grid.scale})),
          draft_.addConstant(tensor + "/zero",
                             Tensor::fromIntegers(DType::I8, {}, Dims{grid.zero}))};
    }
    return {from, names[0], names[1]};
  }

  /// Appends a dequantize of `values` rounded to `type`, and gives its result.
  std::string addRounded(const std::string& name, const Tensor& values, DType type,
                         const std::vector<double>& scales, std::optional<int> axis) {
    Channels channels(values, axis);
    Dims dims = axis ? Dims{channels.count} : Dims{};
    Tensor scale = Tensor::fromDoubles(DType::F32, dims, scales), integers(type, values.dims());
    for (int64_t at = 0; at < values.count(); ++at)
      integers.setDouble(at,
                         std::nearbyint(values.getDouble(at) / scale.getDouble(channels.of(at))));
    std::string result = draft_.freshName(name + "/rounded");
    Names inputs{draft_.addConstant(format("{}/{}", name, nameOf(type)), integers),
                 draft_.addConstant(name + "/scale", scale),
                 draft_.addConstant(name + "/zero", Tensor(type, dims))};
    Node& node = draft_.addNode("DequantizeLinear", inputs, result);
    if (axis)
      setAttribute(node, "axis", *axis);
    return result;
  }

  static std::vector<double> scalesOf(const Node& node, const Tensor& weights,
                                      std::optional<int> axis) {
    Channels channels(weights, axis);
    std::vector<double> scales(channels.count);
    double largest = 0;
    for (int64_t at = 0; at < weights.count(); ++at) {
      double scale = std::abs(weights.getDouble(at)) / kWeightSteps;
      if (!std::isfinite(scale))
        throw Error(format("node {} has weights that are not finite", quote(node.name())),
                    "train or export the model again, or leave that layer out with --keep-float");
      scales[channels.of(at)] = std::max(scales[channels.of(at)], scale);
      largest = std::max(largest, scale);
    }
    for (double& scale : scales)
      scale = std::max({scale, largest * kLeastShare, 1e-18});
    return scales;
  }

  /// A bias that is just added to each channel's sum.
  std::optional<Tensor> plainBias(const Node& node, size_t channels) const {
    std::optional<Tensor> bias = draft_.floats(inputOf(node, 2));
    bool plain = bias && bias->rank() == 1 && bias->count() == channels &&
                 grids_.contains(node.input(0)) && realAttribute(node, "alpha", 1) == 1 &&
                 realAttribute(node, "beta", 1) == 1;
    return plain ? bias : std::nullopt;
  }

  void roundWeights(Node& node) {
    for (int at : {0, 1}) {
      std::string name = inputOf(node, at);
      std::optional<Tensor> weights = draft_.floats(name);
      if (!weights)
        continue;
      std::optional<int> axis = at == 1 ? channelAxisOf(node, *weights) : std::nullopt;
      std::vector<double> scales = scalesOf(node, *weights, axis);
      std::optional<Tensor> bias = axis ? plainBias(node, scales.size()) : std::nullopt;
      if (bias) {
        double input = grids_.at(node.input(0)).scale;
        std::vector<double> ofSums;
        for (size_t c = 0; c < scales.size(); ++c) {
          scales[c] = float(std::max(scales[c], std::abs(bias->getDouble(c)) / input / kBiasSteps));
          ofSums.push_back(scales[c] * input);
        }
        node.set_input(2, addRounded(node.input(2), *bias, DType::I32, ofSums, 0));
      }
      std::string& shared = weights_[{name, axis, scales}];
      shared = shared.empty() ? addRounded(name, *weights, DType::I8, scales, axis) : shared;
      node.set_input(at, shared);
    }
  }

  Draft& draft_;
  const Grids& grids_;
  std::map<std::string, Names> gridNames_;
  std::map<std::tuple<std::string, std::optional<int>, std::vector<double>>, std::string> weights_;
};

/// Makes those of `values` that have grids int8, and gives their names.
std::set<std::string> makeInt8(google::protobuf::RepeatedPtrField<onnx::ValueInfoProto>& values,
                               const Grids& grids) {
  std::set<std::string> names;
  for (onnx::ValueInfoProto& value : values) {
    if (!grids.contains(value.name()))
      continue;
    value.mutable_type()->mutable_tensor_type()->set_elem_type(onnx::TensorProto::INT8);
    names.insert(value.name());
  }
  return names;
}

} // namespace

void writeQdq(Draft& draft, const Plan& plan, const Grids& grids, bool integerIo) {
  Writer writer(draft, grids);
  Nodes nodes = draft.takeNodes();
  // A tensor's name goes to its rounded floats, so that all read those, or at an edge to its bytes.
  std::map<std::string, std::string> edges;
  std::set<std::string> outputs;
  if (integerIo) {
    for (const std::string& input : makeInt8(*draft.graph().mutable_input(), grids))
      edges[input] = writer.rounded[input] = writer.dequantize(input, input);
    outputs = makeInt8(*draft.graph().mutable_output(), grids);
  }
  for (int at = 0; at < nodes.size(); ++at) {
    Role role = plan.roles[at];
    if (role != Role::Float)
      writer.roundInputs(nodes[at], role);
    renameReads(nodes[at], edges);
    Node& node = *draft.graph().add_node() = std::move(nodes[at]);
    for (std::string& output : *node.mutable_output()) {
      bool isEdge = outputs.contains(output);
      if (!grids.contains(output) || (role == Role::Float && !isEdge))
        continue;
      std::string name = std::exchange(output, draft.freshName(output + "/exact"));
      std::string bytes = writer.quantize(name, output, isEdge ? name : "");
      writer.rounded[name] = writer.dequantize(name, bytes, isEdge ? "" : name);
      if (isEdge)
        edges[name] = writer.rounded[name];
    }
  }
  for (const auto& [name, _] : edges)
    writer.annotate(name);
  draft.eraseUnused();
}

std::vector<IsolatedLayer> writeIsolatedLayers(Draft& draft, const Plan& plan, const Grids& grids) {
  Writer writer(draft, grids);
  std::vector<IsolatedLayer> layers;
  // The layers that go on to a bias or a clamp, by their exact results so far.
  std::map<std::string, IsolatedLayer> unfinished;
  Nodes nodes = draft.takeNodes();
  for (int at = 0; at < nodes.size(); ++at) {
    Node copy = *draft.graph().add_node() = std::move(nodes[at]);
    if (plan.roles[at] != Role::Weighted && plan.roles[at] != Role::Computes)
      continue;
    IsolatedLayer layer{copy.name(), copy.op_type()};
    for (std::string& input : *copy.mutable_input()) {
      if (auto found = unfinished.find(input); found != unfinished.end()) {
        layer = found->second;
        input = layer.rounded;
      }
    }
    writer.roundInputs(copy, plan.roles[at]);
    layer.exact = copy.output(0);
    layer.rounded = draft.freshName(layer.exact + "/isolated");
    copy.set_output(0, layer.rounded);
    *draft.graph().add_node() = std::move(copy);
    if (!grids.contains(layer.exact)) {
      unfinished[layer.exact] = layer;
      continue;
    }
    layer.rounded = writer.dequantize(layer.exact, writer.quantize(layer.exact, layer.rounded));
    layers.push_back(layer);
  }
  return layers;
}

} // namespace wherry::quantize
