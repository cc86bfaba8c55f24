// What has to be folded before weights are rounded, since afterwards it cannot be.
#include "driver/compiler.h"
#include "quantize/plan.h"
#include "quantize/prepare.h"

#include <algorithm>
#include <cmath>

namespace wherry::quantize {
namespace {

/// y = x * factor + shift, with one of each for every channel.
struct ChannelMap {
  std::vector<double> factor, shift;
};

/// A constant as one value for each of the `channels` along axis 1 of a tensor of `rank`.
std::optional<std::vector<double>> perChannel(const std::optional<Tensor>& constant, int rank,
                                              int64_t channels) {
  if (!constant || constant->rank() > rank)
    return std::nullopt;
  if (constant->count() == 1)
    return std::vector(channels, constant->getDouble(0));
  int axis = 1 - (rank - constant->rank());
  bool fits = axis >= 0 && constant->count() == channels && constant->dims()[axis] == channels;
  return fits ? std::optional(constant->toDoubles()) : std::nullopt;
}

std::optional<ChannelMap> ofBatchNormalization(const Draft& draft, const Node& node,
                                               int64_t channels) {
  std::vector<std::vector<double>> given;
  for (int at = 1; at <= 4; ++at)
    if (auto values = perChannel(draft.floats(inputOf(node, at)), 2, channels))
      given.push_back(*values);
  if (given.size() != 4 || integerAttribute(node, "training_mode", 0) != 0)
    return std::nullopt;
  ChannelMap map{given[0], given[1]};
  for (int64_t c = 0; c < channels; ++c) {
    map.factor[c] /= std::sqrt(given[3][c] + realAttribute(node, "epsilon", 1e-5));
    map.shift[c] -= given[2][c] * map.factor[c];
  }
  return map;
}

/// What `node` does to `x`, if it only scales and shifts each channel.
std::optional<ChannelMap> channelMapOf(const Draft& draft, const Node& node, const std::string& x,
                                       int rank, int64_t channels) {
  std::string_view op = operatorOf(node);
  if (op == "BatchNormalization" && node.output_size() == 1)
    return ofBatchNormalization(draft, node, channels);
  if (op != "Add" && op != "Mul")
    return std::nullopt;
  auto values = perChannel(draft.floats(inputOf(node, inputOf(node, 0) == x)), rank, channels);
  if (!values)
    return std::nullopt;
  return op == "Add" ? ChannelMap{std::vector(channels, 1.0), *values}
                     : ChannelMap{*values, std::vector(channels, 0.0)};
}

/// Gives `node` the result of `next`, its only reader, if it can.
bool absorb(Draft& draft, Node& node, Node& next) {
  std::string_view op = operatorOf(node);
  bool hasBias = op == "Conv" || op == "ConvTranspose" ||
                 (op == "Gemm" && realAttribute(node, "beta", 1) == 1);
  std::optional<Tensor> weights = hasBias ? draft.floats(inputOf(node, 1)) : std::nullopt;
  std::optional<int> axis = weights ? channelAxisOf(node, *weights) : std::nullopt;
  if (!axis)
    return false;
  int64_t channels = weights->dims()[*axis], stride = rowMajorStrides(weights->dims())[*axis];
  auto bias = inputOf(node, 2).empty() ? std::vector(channels, 0.0)
                                       : perChannel(draft.floats(node.input(2)), 2, channels);
  auto map = channelMapOf(draft, next, node.output(0), weights->rank(), channels);
  auto isFinite = [](double x) { return std::isfinite(x); };
  if (!bias || !map || !std::ranges::all_of(map->factor, isFinite) ||
      !std::ranges::all_of(map->shift, isFinite))
    return false;
  for (int64_t at = 0; at < weights->count(); ++at)
    weights->data<float>()[at] *= map->factor[at / stride % channels];
  for (int64_t c = 0; c < channels; ++c)
    (*bias)[c] = (*bias)[c] * map->factor[c] + map->shift[c];
  node.set_input(1, draft.addConstant(node.name() + "/weights", *weights));
  node.mutable_input()->DeleteSubrange(2, node.input_size() - 2);
  node.add_input(
      draft.addConstant(node.name() + "/bias", Tensor::fromDoubles(DType::F32, {channels}, *bias)));
  node.set_output(0, next.output(0));
  next.clear_output();
  return true;
}

} // namespace

void foldWeights(Draft& draft) {
  std::set<std::string> derived, wanted;
  for (const Node& node : draft.graph().node()) {
    bool known = true;
    forEachRead(node, [&](const std::string& name) {
      known &= draft.isConstant(name) || derived.contains(name);
    });
    if (known && node.output_size() == 1)
      derived.insert(node.output(0));
    for (const std::string& input : node.input())
      if (!known && dataInputsOf(node) > 0 && derived.contains(input))
        wanted.insert(input);
  }
  if (wanted.empty())
    return;
  Names names(wanted.begin(), wanted.end());
  Draft constants = draft;
  constants.graph().clear_input();
  constants.setOutputs(names);
  TemporaryFolder folder;
  writeFileAtomically(folder.path() / "constants.onnx", constants.serialized());
  auto values = driver::judge(folder.path() / "constants.onnx", {}, {}).outputs;
  for (size_t at = 0; at < names.size(); ++at)
    draft.setConstant(names[at], values.at(at).value);
  draft.eraseUnused();
}

void foldShapes(Draft& draft, const Samples& samples) {
  auto isFixed = [](const onnx::ValueInfoProto& input) {
    const auto& type = input.type().tensor_type();
    return type.has_shape() &&
           std::ranges::all_of(type.shape().dim(), [](auto& x) { return x.dim_value() > 0; });
  };
  auto isShape = [](const Node& x) { return operatorOf(x) == "Shape" && x.attribute().empty(); };
  std::set<std::string> measured;
  for (const Node& node : draft.graph().node())
    if (isShape(node))
      measured.insert(node.input(0));
  if (measured.empty() || !std::ranges::all_of(draft.graph().input(), isFixed) ||
      !samples.largest().frozen.empty() || !samples.largest().shapes.empty())
    return;
  Types types = samples.describe(draft, {measured.begin(), measured.end()});
  Draft folded = draft;
  for (const Node& node : draft.graph().node()) {
    if (!isShape(node) || !isStatic(types.at(node.input(0)).shape))
      continue;
    Dims dims = evaluate(types.at(node.input(0)).shape);
    folded.setConstant(node.output(0), Tensor::fromIntegers(DType::I64, {std::ssize(dims)}, dims));
  }
  folded.eraseUnused();
  foldWeights(folded);
  if (folded.model.ByteSizeLong() < draft.model.ByteSizeLong())
    draft = std::move(folded);
}

void foldChannelScales(Draft& draft) {
  std::map<std::string, std::vector<int>> readers = draft.readers();
  for (Node& node : *draft.graph().mutable_node()) {
    for (bool more = node.output_size() == 1; more;) {
      const std::vector<int>& next = readers[node.output(0)];
      more = next.size() == 1 && next[0] >= 0 &&
             absorb(draft, node, *draft.graph().mutable_node(next[0]));
    }
  }
  draft.eraseUnused();
}

} // namespace wherry::quantize
