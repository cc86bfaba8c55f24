// Before opset 17, exporters spell a layer normalisation out:
//
//   centred = x - mean(x)    y = centred / sqrt(mean(centred²) + epsilon) * gain + shift
#include "quantize/prepare.h"

#include <algorithm>

namespace wherry::quantize {
namespace {

constexpr int64_t kNormalizationOpset = 17;

struct Normalization {
  std::string x, gain, shift;
  double epsilon = 0;
  int64_t width = 0;
};

class Matcher {
public:
  Matcher(const Draft& draft, const Types& types)
      : draft_(draft), types_(types), writers_(draft.writers()) {}

  /// The one whose last node is `node`.
  std::optional<Normalization> endingAt(const Node& node) const {
    if (operatorOf(node) == "Div")
      return withoutGain(node);
    if (!isOneOf(node, {"Mul", "Add"}))
      return std::nullopt;
    bool isShift = node.op_type() == "Add";
    int constant = draft_.isConstant(inputOf(node, 1));
    const Node* before = writerOf(inputOf(node, !constant), isShift ? "Mul" : "Div");
    std::optional<Normalization> found = before ? endingAt(*before) : std::nullopt;
    std::optional<Tensor> values = found ? draft_.floats(inputOf(node, constant)) : std::nullopt;
    if (!values || values->dims() != Dims{found->width})
      return std::nullopt;
    (isShift ? found->shift : found->gain) = node.input(constant);
    return found;
  }

private:
  const Node* writerOf(const std::string& tensor, std::string_view op) const {
    auto found = writers_.find(tensor);
    const Node* node = found == writers_.end() ? nullptr : &draft_.graph().node(found->second);
    return node && operatorOf(*node) == op ? node : nullptr;
  }

  std::optional<double> scalarOf(const std::string& tensor) const {
    std::optional<Tensor> value = draft_.floats(tensor);
    return value && value->count() == 1 && value->rank() <= 1 ? std::optional(value->getDouble(0))
                                                              : std::nullopt;
  }

  /// The tensor that `mean` is the mean of, along the last of its axes.
  std::string averaged(const std::string& mean) const {
    const Node* node = writerOf(mean, "ReduceMean");
    if (!node || !types_.contains(mean) || integerAttribute(*node, "keepdims", 1) == 0)
      return "";
    Dims axes = integersAttribute(*node, "axes", draft_.integers(inputOf(*node, 1)));
    int64_t last = std::ssize(types_.at(mean).shape) - 1;
    return axes == Dims{-1} || axes == Dims{last} ? inputOf(*node, 0) : "";
  }

  /// The tensor that `centred` is, less its mean.
  std::string beforeCentring(const std::string& centred) const {
    const Node* node = writerOf(centred, "Sub");
    return node && averaged(inputOf(*node, 1)) == inputOf(*node, 0) ? inputOf(*node, 0) : "";
  }

  std::string beforeSquaring(const std::string& square) const {
    if (const Node* power = writerOf(square, "Pow"); power && scalarOf(inputOf(*power, 1)) == 2.0)
      return inputOf(*power, 0);
    const Node* product = writerOf(square, "Mul");
    return product && inputOf(*product, 0) == inputOf(*product, 1) ? inputOf(*product, 0) : "";
  }

  std::optional<Normalization> withoutGain(const Node& quotient) const {
    std::string x = beforeCentring(inputOf(quotient, 0));
    const Node* root = writerOf(inputOf(quotient, 1), "Sqrt");
    const Node* sum = root ? writerOf(inputOf(*root, 0), "Add") : nullptr;
    if (!sum || !types_.contains(x))
      return std::nullopt;
    int constant = draft_.isConstant(inputOf(*sum, 1));
    std::optional<double> epsilon = scalarOf(inputOf(*sum, constant));
    const TensorInfo& info = types_.at(x);
    if (!epsilon || beforeCentring(beforeSquaring(averaged(inputOf(*sum, !constant)))) != x ||
        info.type != DType::F32 || info.shape.empty() || !info.shape.back().isConstant())
      return std::nullopt;
    return Normalization{.x = x, .epsilon = *epsilon, .width = info.shape.back().constant()};
  }

  const Draft& draft_;
  const Types& types_;
  std::map<std::string, int> writers_;
};

} // namespace

void fuseNormalizations(Draft& draft, const Types& types) {
  std::map<std::string, Normalization> found;
  Matcher matcher(draft, types);
  // Without a constant gain, nothing says that the width is the same for every input.
  for (const Node& node : draft.graph().node())
    if (std::optional<Normalization> match = matcher.endingAt(node); match && !match->gain.empty())
      found[node.name()] = *match;
  if (found.empty() || !canUpgrade(draft, kNormalizationOpset))
    return;
  upgradeOpset(draft, kNormalizationOpset);
  // One with a shift has also matched without it, and that one is then unused.
  for (Node& node : *draft.graph().mutable_node()) {
    auto match = found.find(node.name());
    if (match == found.end())
      continue;
    node.set_op_type("LayerNormalization");
    node.clear_input();
    for (const std::string& input : {match->second.x, match->second.gain, match->second.shift})
      if (!input.empty())
        node.add_input(input);
    onnx::AttributeProto& epsilon = *node.add_attribute();
    epsilon.set_name("epsilon");
    epsilon.set_type(onnx::AttributeProto::FLOAT);
    epsilon.set_f(match->second.epsilon);
  }
  draft.eraseUnused();
}

} // namespace wherry::quantize
