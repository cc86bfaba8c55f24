// The quantised model is the float one, with QuantizeLinear and DequantizeLinear wherever a value
// is rounded. Weights are symmetric with a scale for each row, and the bias of an int8 layer is
// int32 on the grid of its sums. What is added has short names, as names are much of a small
// model's file.
#include "driver/progress.h"
#include "quantize/job.h"
#include "quantize/prepare.h"

#include <algorithm>

namespace wherry::quantize {
namespace {

using enum LayerForm;

constexpr double kBiasSteps = 1 << 30;

Tensor floatsOf(const Dims& dims, const std::vector<float>& values) {
  return Tensor::fromBytes(DType::F32, dims, std::as_bytes(std::span(values)));
}

/// The older the opset, the more runtimes read it.
bool needsWideOpset(const Plan& plan, const Choices& choices) {
  for (size_t at = 0; at < choices.size(); ++at)
    if (choices[at].bits == 16 || choices[at].form == Int16 ||
        (choices[at].form == Weights4 && plan.sites[at].table.empty()))
      return true;
  return false;
}

} // namespace

class Writer::Pass {
public:
  Pass(Writer& writer, const Choices& choices)
      : draft(writer.job_.draft), writer_(writer), job_(writer.job_), plan_(job_.plan),
        choices_(choices) {
    if (needsWideOpset(plan_, choices))
      upgradeOpset(draft, kWideOpset);
    Nodes nodes = draft.takeNodes();
    makeEdgesIntegers();
    for (Node& node : nodes)
      write(node);
    draft.eraseUnused();
  }

  Draft draft;

private:
  /// What a product reads.
  struct Operand {
    std::string name;
    float scale = 1;
    /// What its values leave out, and the weights' scales or a product after must put back.
    float factor = 1;
    std::string rowScales;
  };

  int bitsOf(const std::string& tensor) const {
    auto found = plan_.siteOf.find(tensor);
    return found == plan_.siteOf.end() ? 0 : choices_[found->second].bits;
  }

  const HeldGrid& gridOf(const std::string& tensor, int bits) const {
    size_t at = plan_.siteOf.at(tensor);
    return job_.statistics[at].gridOf(bits, choices_[at].extent);
  }

  std::string scalar(double value, DType type = DType::F32) {
    std::string& name = scalars_[{value, type}];
    return name =
               name.empty() ? draft.addScalar(type == DType::F32 ? "s" : "z", value, type) : name;
  }

  /// ONNX Runtime is fast on x86 only with unsigned bytes; microcontrollers' are signed by custom.
  Names withGrid(const std::string& from, const Grid& grid) {
    bool flips = grid.type == DType::I8 && !job_.prices.integersThroughout;
    return {from, scalar(grid.scale),
            flips ? scalar(grid.zero - INT8_MIN, DType::U8) : scalar(grid.zero, grid.type)};
  }

  std::string convert(const char* op, const std::string& from, const Grid& grid,
                      const std::string& to) {
    return draft.addNode(op, withGrid(from, grid), to).output(0);
  }

  /// The Clip is of floats on the grid, as ONNX Runtime has none of int16.
  std::string realsOf(const std::string& integers, const HeldGrid& grid, const std::string& to) {
    if (!grid.held)
      return convert("DequantizeLinear", integers, grid, to);
    Names inputs{convert("DequantizeLinear", integers, grid, draft.freshName("r")),
                 scalar(grid.held->low), scalar(grid.held->high)};
    return draft.addNode("Clip", inputs, to).output(0);
  }

  std::string round(const std::string& from, const HeldGrid& grid) {
    std::string integers = convert("QuantizeLinear", from, grid, draft.freshName("q"));
    return realsOf(integers, grid, draft.freshName("r"));
  }

  /// Gives the ends their types, and says what their integers stand for in ONNX's way.
  void makeEdgesIntegers() {
    for (const auto& [name, grid] : edgesOf(job_, choices_)) {
      onnx::GraphProto& graph = draft.graph();
      for (auto* values : {graph.mutable_input(), graph.mutable_output()})
        for (onnx::ValueInfoProto& value : *values)
          if (value.name() == name)
            value.mutable_type()->mutable_tensor_type()->set_elem_type(int(grid.type));
      onnx::TensorAnnotation& annotation = *graph.add_quantization_annotation();
      annotation.set_tensor_name(name);
      for (auto [key, at] : {std::pair("SCALE_TENSOR", 1), std::pair("ZERO_POINT_TENSOR", 2)}) {
        onnx::StringStringEntryProto& entry = *annotation.add_quant_parameter_tensor_names();
        entry.set_key(key);
        entry.set_value(withGrid(name, grid)[at]);
      }
      edges_.insert(name);
    }
    for (const onnx::ValueInfoProto& input : job_.draft.graph().input())
      if (const std::string& name = input.name(); edges_.contains(name))
        stored_[name] = renamed_[name] =
            convert("DequantizeLinear", name, gridOf(name, bitsOf(name)), draft.freshName("r"));
  }

  /// The tensor as the nodes of integers read it.
  std::string stored(const std::string& tensor) {
    if (bitsOf(tensor) > 0 && !stored_.contains(tensor))
      stored_[tensor] = round(tensor, gridOf(tensor, bitsOf(tensor)));
    return bitsOf(tensor) > 0 ? stored_[tensor] : tensor;
  }

  std::string reduceRows(const char* op, const std::string& x) {
    Dims last{-1};
    std::string result = draft.compute(op, {x}, "end");
    if (draft.opset() >= 18) {
      draft.lastNode().add_input(
          draft.addConstant("last", Tensor::fromIntegers(DType::I64, {1}, last)));
    } else {
      onnx::AttributeProto& axes = *draft.lastNode().add_attribute();
      axes.set_name("axes");
      axes.set_type(onnx::AttributeProto::INTS);
      axes.add_ints(last[0]);
    }
    return result;
  }

  /// Each row gets a scale of its own. With DynamicQuantizeLinear's one for all, a token with
  /// outliers would cost the others their precision, and a result would depend on its batch.
  Operand roundByRows(const std::string& x, int zero) {
    constexpr double kLeastScale = 1e-30;
    auto scaleFor = [&](const char* op, double steps) {
      return draft.compute("Mul", {reduceRows(op, x), scalar(1 / steps)}, "step");
    };
    Names needs{scaleFor("ReduceMax", UINT8_MAX - zero), scaleFor("ReduceMin", -zero),
                scalar(kLeastScale)};
    std::string scales = draft.compute("Max", needs, "step");
    std::string steps =
        draft.compute("Mul", {x, draft.compute("Reciprocal", {scales}, "step")}, "x");
    return {.name = round(steps, {{1, zero + INT8_MIN}}), .rowScales = scales};
  }

  Operand makeOperand(const std::string& tensor) {
    size_t at = plan_.siteOf.at(tensor);
    const Choice& choice = choices_[at];
    if (choice.form == Dynamic)
      return roundByRows(tensor, job_.statistics[at].rows.zero());
    int bits = choice.form == Int8 ? 8 : choice.form == Int16 ? 16 : 0;
    const HeldGrid& grid = gridOf(tensor, bits);
    if (bits == 0 || bits == choice.bits)
      return {stored(tensor), grid.scale};
    const std::string& smoothing = plan_.sites[at].smoothing;
    if (smoothing.empty())
      return {round(stored(tensor), grid), grid.scale};
    // The product that smooths can as well divide by the scale.
    Tensor factors = *draft.floats(smoothing);
    scaleChannels(factors, 0, std::vector<float>(factors.count(), 1 / grid.scale));
    draft.setConstant(smoothing, factors);
    return {round(tensor, {{1, grid.zero, grid.type}}), grid.scale, grid.scale};
  }

  const RoundedWeights& roundedWeights(size_t at, Reach reach, const std::vector<float>& least) {
    std::tuple key(at, reach, !least.empty());
    if (!writer_.rounded_.contains(key)) {
      Step step(format("rounding the weights of {}", quote(plan_.products[at].node)));
      writer_.rounded_[key] = job_.weightsOf(at).round(reach, least);
    }
    return writer_.rounded_[key];
  }

  std::string dequantize(const std::string& codes, const std::string& name, const Tensor& scales,
                         std::optional<int> axis) {
    std::string result =
        draft.compute("DequantizeLinear", {codes, draft.addConstant(name + "/scale", scales)}, "w");
    if (axis)
      setAttribute(draft.lastNode(), "axis", *axis);
    return result;
  }

  std::string addBytes(const std::string& name, const Tensor& codes,
                       const std::vector<float>& scales, std::optional<int> axis) {
    Dims dims = axis ? Dims{std::ssize(scales)} : Dims{};
    std::string result =
        dequantize(draft.addConstant(name + "/int8", codes), name, floatsOf(dims, scales), axis);
    // If ONNX Runtime is asked for exact sums, it fails unless each layer has these to itself.
    draft.lastNode().add_input(draft.addConstant("z", Tensor(DType::I8, dims)));
    return result;
  }

  /// Where a matrix product reads a DequantizeLinear directly, ONNX Runtime rounds the other
  /// operand to 8 bits, which is just what the layer cannot bear. A Reshape between them prevents
  /// that.
  std::string addBytesForWideInput(const std::string& name, const Tensor& codes,
                                   const std::vector<float>& scales, int axis) {
    const Dims& dims = codes.dims();
    std::string stack = addBytes(name, codes.reshaped({1, dims[0], dims[1]}), scales, axis + 1);
    return draft.compute(
        "Reshape", {stack, draft.addConstant("shape", Tensor::fromIntegers(DType::I64, {2}, dims))},
        "w");
  }

  std::string addWeights(const Product& product, const std::string& name, const Choice& choice,
                         const Tensor& codes, const std::vector<float>& scales) {
    Reach reach = reachOf(product, choice);
    std::string& result = weights_[{name, product.axis, reach, scales}];
    int64_t rows = product.layout.rows;
    if (!result.empty())
      return result;
    if (reach == Reach::Full && product.axis && codes.rank() == 2)
      return result = addBytesForWideInput(name, codes, scales, *product.axis);
    if (reach != Reach::Nibbles)
      return result = addBytes(name, codes, scales, product.axis);
    Tensor blocks = floatsOf({std::ssize(scales) / rows, rows}, scales);
    result =
        dequantize(draft.addNibbles(name + "/int4", codes), name,
                   product.axis == 0 ? blocks.transposed(Dims{1, 0}) : blocks, 1 - *product.axis);
    setAttribute(draft.lastNode(), "block_size", kNibbleBlock);
    return result;
  }

  std::string addHalves(const std::string& name) {
    if (!halves_.contains(name)) {
      std::string halves =
          draft.addConstant(name + "/float16", draft.floats(name)->converted(DType::F16));
      halves_[name] = draft.compute("Cast", {halves}, "w");
      setAttribute(draft.lastNode(), "to", onnx::TensorProto::FLOAT);
    }
    return halves_[name];
  }

  std::string addIntegerBias(const std::string& name, const Tensor& bias, std::vector<float> scales,
                             float inputScale) {
    Tensor integers(DType::I32, bias.dims());
    for (int64_t at = 0; at < bias.count(); ++at)
      integers.setDouble(at, std::nearbyint(bias.getDouble(at) / (scales[at] *= inputScale)));
    return dequantize(draft.addConstant(name + "/int32", integers), name,
                      floatsOf(bias.dims(), scales), 0);
  }

  void roundWeights(size_t at, Node& node, const Choice& choice, const Operand& input) {
    const Product& product = plan_.products[at];
    std::string biasName =
        product.bias ? job_.draft.node(product.bias->first).input(product.bias->second) : "";
    std::optional<Tensor> bias = draft.floats(biasName);
    bool integerBias = bias && choice.form == Int8 && product.bias->first == node.name();
    std::vector<float> least;
    for (int64_t row = 0; integerBias && row < bias->count(); ++row)
      least.push_back(std::abs(bias->getDouble(row)) / input.scale / kBiasSteps);

    const RoundedWeights& rounded = roundedWeights(at, reachOf(product, choice), least);
    std::vector<float> scales = rounded.scales;
    for (float& scale : scales)
      scale *= input.factor;
    int operand = *product.weightsAt;
    node.set_input(operand,
                   addWeights(product, node.input(operand), choice, rounded.codes, scales));
    if (!bias)
      return;
    for (int64_t row = 0; row < bias->count(); ++row)
      bias->data<float>()[row] += rounded.shifts[row];
    biases_[product.bias->first] = {
        product.bias->second,
        integerBias ? addIntegerBias(biasName, *bias, scales, input.scale / input.factor)
                    : draft.addConstant("bias", *bias)};
  }

  /// Appends the node, with the bias that its product has corrected.
  void append(Node& node) {
    if (auto found = biases_.find(node.name()); found != biases_.end())
      node.set_input(found->second.first, found->second.second);
    renameReads(node, renamed_);
    *draft.graph().add_node() = std::move(node);
  }

  void writeProduct(Node& node) {
    size_t at = products_++;
    const Product& product = plan_.products[at];
    Operand input;
    for (int operand : {0, 1}) {
      std::string tensor = node.input(operand);
      if (operand == product.weightsAt)
        continue;
      if (!operands_.contains(tensor))
        operands_[tensor] = makeOperand(tensor);
      node.set_input(operand, (input = operands_[tensor]).name);
    }
    const Choice& choice = choices_[plan_.siteOf.at(product.input)];
    if (product.weightsAt && choice.form == Weights16)
      node.set_input(*product.weightsAt, addHalves(node.input(*product.weightsAt)));
    else if (product.weightsAt && choice.form != Float)
      roundWeights(at, node, choice, input);
    append(node);
    if (!input.rowScales.empty())
      scaleRows(input.rowScales);
  }

  /// Multiplies the result of the last node, a matrix product, before its bias is added.
  void scaleRows(const std::string& scales) {
    Node& node = draft.lastNode();
    std::string result = node.output(0), bias = inputOf(node, 2), sums = draft.freshName("x");
    node.set_output(0, sums);
    node.mutable_input()->DeleteSubrange(2, node.input_size() - 2);
    if (bias.empty())
      draft.addNode("Mul", {sums, scales}, result);
    else
      draft.addNode("Add", {draft.compute("Mul", {sums, scales}, "x"), bias}, result);
  }

  void writeTable(Node& node) {
    size_t at = std::ranges::find(plan_.sites, node.name(), &Site::table) - plan_.sites.begin();
    if (choices_[at].form == Float)
      return append(node);
    int rank = std::ssize(job_.types.at(node.output(0)).shape) - 1;
    quantize::writeTable(draft, node, *draft.floats(node.input(0)), choices_[at].form, rank);
  }

  /// A tensor's name goes to its rounded floats, so that all read those, or at an edge to its
  /// integers.
  void roundResults(Node& node, bool all) {
    for (std::string& output : *node.mutable_output()) {
      bool isEdge = edges_.contains(output);
      if (bitsOf(output) == 0 || !(all || isEdge))
        continue;
      std::string name = std::exchange(output, draft.freshName("x"));
      const HeldGrid& grid = gridOf(name, bitsOf(name));
      std::string integers =
          convert("QuantizeLinear", output, grid, isEdge ? name : draft.freshName("q"));
      stored_[name] = realsOf(integers, grid, isEdge ? draft.freshName("r") : name);
      if (isEdge)
        renamed_[name] = stored_[name];
    }
  }

  void write(Node& node) {
    Role role = plan_.roleOf(node);
    if (role == Role::Product) {
      writeProduct(node);
    } else if (role == Role::Table) {
      writeTable(node);
    } else {
      for (int at = 0; role != Role::Float && at < dataInputsOf(node); ++at)
        node.set_input(at, stored(node.input(at)));
      append(node);
    }
    roundResults(draft.lastNode(), role != Role::Float);
  }

  Writer& writer_;
  const Job& job_;
  const Plan& plan_;
  const Choices& choices_;
  size_t products_ = 0;
  std::set<std::string> edges_;
  /// The names of tensors' rounded floats, and of those that every reader must take instead.
  std::map<std::string, std::string> stored_, renamed_;
  std::map<std::string, Operand> operands_;
  std::map<std::string, std::string> halves_;
  std::map<std::pair<double, DType>, std::string> scalars_;
  std::map<std::tuple<std::string, std::optional<int>, Reach, std::vector<float>>, std::string>
      weights_;
  /// By the node that adds it: its input, and its name.
  std::map<std::string, std::pair<int, std::string>> biases_;
};

Draft Writer::write(const Choices& choices) { return std::move(Pass(*this, choices).draft); }

std::vector<std::pair<std::string, Grid>> edgesOf(const Job& job, const Choices& choices) {
  std::vector<std::pair<std::string, Grid>> edges;
  std::set<std::string> seen;
  for (const auto* values : {&job.draft.graph().input(), &job.draft.graph().output()}) {
    for (const onnx::ValueInfoProto& value : *values) {
      auto site = job.plan.siteOf.find(value.name());
      if (site != job.plan.siteOf.end() && job.plan.sites[site->second].edge &&
          seen.insert(value.name()).second)
        edges.emplace_back(value.name(),
                           job.statistics[site->second].gridOf(choices[site->second].bits));
    }
  }
  return edges;
}

} // namespace wherry::quantize
