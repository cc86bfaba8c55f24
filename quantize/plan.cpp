// From the nodes' roles to the sites. Each tensor that passes between nodes of integers has one,
// unless a kernel can go on without rounding it.
#include "quantize/plan.h"

#include "base/error.h"

#include <algorithm>

namespace wherry::quantize {
namespace {

bool isElementwise(const Node& node) {
  return !isOneOf(node, {"AveragePool", "BatchNormalization", "Concat", "GlobalAveragePool",
                         "InstanceNormalization", "LayerNormalization", "Pad", "ReduceMean",
                         "Resize", "Softmax"});
}

bool isConvolution(const Node& node) { return isOneOf(node, {"Conv", "ConvTranspose"}); }

Window windowOf(const Node& node, const Dims& weights) {
  Window window{.kernel = {weights.begin() + 2, weights.end()}};
  size_t axes = window.kernel.size();
  window.strides = integersAttribute(node, "strides", Dims(axes, 1));
  window.dilations = integersAttribute(node, "dilations", Dims(axes, 1));
  window.pads = integersAttribute(node, "pads", {});
  window.pads.resize(2 * axes);
  // Near enough for statistics.
  if (const auto* mode = findAttribute(node, "auto_pad"); mode && mode->s().starts_with("SAME"))
    for (size_t at = 0; at < 2 * axes; ++at)
      window.pads[at] = (window.kernel[at % axes] - 1) * window.dilations[at % axes] / 2;
  return window;
}

class Planner {
public:
  Planner(const Draft& draft, const Types& types, const Options& options, const Prices& prices)
      : draft_(draft), nodes_(draft.graph().node()), types_(types), options_(options),
        throughout_(prices.integersThroughout), readers_(draft.readers()),
        plan_{.roles = findRoles(draft, types, options, prices)} {}

  Plan run() {
    findWhatLeadsToWeights();
    for (const onnx::ValueInfoProto& input : draft_.graph().input())
      if (options_.integerIo && isFloat32(input.name()))
        siteFor(input.name()).edge = true;
    for (const Node& node : nodes_) {
      if (plan_.roleOf(node) == Role::Table)
        plan_.sites.push_back({.tensor = node.output(0), .table = node.name()});
      else if (plan_.roleOf(node) != Role::Float)
        visit(node);
      ++visited_;
    }
    for (const std::string& output : draft_.outputs())
      if (options_.integerIo && isFloat32(output) && !draft_.isConstant(output))
        siteFor(output).edge = true;
    for (const auto& [tensor, at] : plan_.siteOf)
      describe(plan_.sites[at], tensor);
    return std::move(plan_);
  }

private:
  bool isFloat32(const std::string& name) const {
    return types_.contains(name) && types_.at(name).type == DType::F32;
  }

  double elementsOf(const std::string& tensor) const {
    return types_.contains(tensor) ? product(types_.at(tensor).shape).estimate() : 0;
  }

  Role roleAt(int reader) const { return reader < 0 ? Role::Float : plan_.roleOf(nodes_[reader]); }

  const Node* soleReader(const std::string& tensor) {
    const std::vector<int>& readers = readers_[tensor];
    return readers.size() == 1 && readers[0] >= 0 ? &nodes_[readers[0]] : nullptr;
  }

  bool computes(const Node* node, std::initializer_list<std::string_view> ops) const {
    return node && plan_.roleOf(*node) == Role::Computes && isOneOf(*node, ops);
  }

  void findWhatLeadsToWeights() {
    std::set<std::string>& before = plan_.beforeWeights;
    for (int at = nodes_.size(); at-- > 0;) {
      const Node& node = nodes_[at];
      if (kindOf(node) == Role::Product ||
          std::ranges::any_of(node.output(), [&](auto& y) { return before.contains(y); }))
        forEachRead(node, [&](const std::string& name) { before.insert(name); });
    }
  }

  /// It lasts until the next site is made.
  Site& siteFor(const std::string& tensor) {
    if (plan_.siteOf.emplace(tensor, plan_.sites.size()).second)
      plan_.sites.push_back({.tensor = tensor});
    return plan_.sites[plan_.siteOf[tensor]];
  }

  std::optional<std::pair<std::string, int>> biasOf(const Node& node, int64_t rows) {
    auto fits = [&](const std::string& x) {
      return draft_.isConstant(x) && draft_.dimsOf(x) == Dims{rows};
    };
    if (fits(inputOf(node, 2)))
      return std::pair(node.name(), 2);
    const Node* next = node.op_type() == "MatMul" ? soleReader(node.output(0)) : nullptr;
    for (int at : {0, 1})
      if (next && operatorOf(*next) == "Add" && fits(inputOf(*next, at)))
        return std::pair(next->name(), at);
    return std::nullopt;
  }

  Product productOf(const Node& node) {
    Product product{.node = node.name(), .op = node.op_type()};
    int at = draft_.isConstant(node.input(1));
    product.input = node.input(!at);
    std::optional<Tensor> weights = draft_.floats(node.input(at));
    if (!weights) {
      const Shape& left = types_.at(node.input(0)).shape;
      product.macs = elementsOf(node.output(0)) * left.back().estimate();
      return product;
    }
    if (!std::isfinite(sumOfSquares(*weights)))
      throw Error(format("node {} has weights that are not finite", quote(node.name())),
                  "train or export the model again, or leave that layer out with --keep-float");
    product.weightsAt = at;
    product.axis = at == 1 ? channelAxisOf(node, *weights) : std::nullopt;
    product.layout = Layout(weights->dims(), product.axis);
    product.sharers = std::ssize(readers_[node.input(at)]);
    bool unscaled = realAttribute(node, "alpha", 1) == 1 && realAttribute(node, "beta", 1) == 1;
    product.plain = product.axis && unscaled && product.op != "ConvTranspose" &&
                    integerAttribute(node, "transA", 0) == 0;
    if (product.plain && product.op == "Conv") {
      product.window = windowOf(node, weights->dims());
      product.layout.groups = integerAttribute(node, "group", 1);
      product.layout.taps = product.layout.depth / weights->dims()[1];
    }
    if (product.axis && unscaled)
      product.bias = biasOf(node, product.layout.rows);
    product.macs = product.op == "ConvTranspose"
                       ? elementsOf(node.input(0)) * weights->count() / weights->dims()[0]
                       : elementsOf(node.output(0)) *
                             (product.axis ? product.layout.depth : weights->dims().back());
    return product;
  }

  /// Whether a node's result goes straight to a bias or a clamp, and is rounded only after that.
  bool continues(const Node& node) {
    const Node* next = soleReader(node.output(0));
    return computes(next, {"Relu", "Clip"}) ||
           (kindOf(node) == Role::Product &&
            computes(next, {"Add", "Mul", "Div", "BatchNormalization"}) &&
            dataOf(draft_, *next).size() == 1);
  }

  /// The one rounded tensor that each element of a node's result is a function of, if there is one.
  /// It looks back through the nodes that have not been visited.
  std::string sourceOf(const Node& node, int depth = 0) const {
    constexpr int kMaxDepth = 12;
    if (plan_.roleOf(node) != Role::Computes || !isElementwise(node) || depth > kMaxDepth)
      return "";
    std::set<std::string> sources;
    for (const std::string& input : node.input()) {
      if (draft_.isConstant(input) && Layout(draft_.dimsOf(input), std::nullopt).count() != 1)
        return "";
      if (input.empty() || draft_.isConstant(input))
        continue;
      bool toCome = writers_.contains(input) && writers_.at(input) >= visited_;
      sources.insert(unrounded_.contains(input) ? unrounded_.at(input)
                     : toCome                   ? sourceOf(nodes_[writers_.at(input)], depth + 1)
                                                : input);
    }
    return sources.size() == 1 ? *sources.begin() : "";
  }

  /// Whether a node is within a function of one tensor, such as a GELU that is spelt out. The whole
  /// function becomes one table.
  bool isWithinFunction(const Node& node, const std::string& source) {
    return !source.empty() && std::ranges::all_of(readers_[node.output(0)], [&](int reader) {
      return reader >= 0 && sourceOf(nodes_[reader]) == source;
    });
  }

  void visit(const Node& node) {
    Role role = plan_.roleOf(node);
    double macs = 0;
    for (const std::string& input : dataOf(draft_, node)) {
      if (unrounded_.contains(input))
        macs += macsBehind_[input];
      else if (role != Role::Product)
        siteFor(input).stored = true;
      else if (Site& site = siteFor(input);
               !std::ranges::count(site.products, plan_.products.size()))
        site.products.push_back(plan_.products.size());
    }
    if (role == Role::Moves) {
      for (const std::string& output : node.output())
        plan_.siteOf[output] = plan_.siteOf.at(node.input(0));
      return;
    }
    if (role == Role::Product) {
      plan_.products.push_back(productOf(node));
      macs = isConvolution(node) ? plan_.products.back().macs : 0;
    }
    const std::string& result = node.output(0);
    std::string source = sourceOf(node);
    if (isWithinFunction(node, source) || continues(node)) {
      unrounded_[result] = source;
      macsBehind_[result] = macs;
    } else if (role != Role::Product || isWantedRounded(node)) {
      roundResult(node, macs);
    }
  }

  bool isWantedRounded(const Node& product) {
    const std::string& result = product.output(0);
    return (isConvolution(product) && plan_.beforeWeights.contains(result)) ||
           (throughout_ && std::ranges::any_of(readers_[result], [&](int reader) {
              return reader < 0 || roleAt(reader) != Role::Float;
            }));
  }

  void roundResult(const Node& node, double macs) {
    const std::string& result = node.output(0);
    const Node* next = soleReader(result);
    // A part that is written on the grid of the whole is rounded once, and need not be copied.
    if (computes(next, {"Concat"}) && !continues(*next) &&
        !computes(soleReader(next->output(0)), {"Concat"})) {
      siteFor(next->output(0)).writerMacs += macs;
      plan_.siteOf[result] = plan_.siteOf.at(next->output(0));
      return;
    }
    Site& site = siteFor(result);
    site.stored = true;
    site.writerMacs += macs;
    site.bounds = boundsOf(node);
    site.fusable = kindOf(node) == Role::Product && computes(next, {"Add"}) &&
                   fusedSums_.insert(next->name()).second;
  }

  Interval boundsOf(const Node& node) const {
    if (isOneOf(node, {"Sigmoid", "Softmax", "HardSigmoid"}))
      return {0, 1};
    Interval bounds = node.op_type() == "Tanh" ? Interval{-1, 1} : Interval{};
    for (auto [at, end] : {std::pair(1, &bounds.low), std::pair(2, &bounds.high)})
      if (auto limit = node.op_type() == "Clip" ? draft_.floats(inputOf(node, at)) : std::nullopt)
        *end = limit->getDouble(0);
    return bounds;
  }

  /// Adds what is so of one of its tensors.
  void describe(Site& site, const std::string& tensor) {
    site.stored |= site.edge;
    site.input |= !writers_.contains(tensor);
    site.beforeWeights |= plan_.beforeWeights.contains(tensor);
    site.elements = std::max(site.elements, elementsOf(tensor));
    for (int reader : readers_[tensor]) {
      site.output |= reader < 0;
      if (reader >= 0 && roleAt(reader) == Role::Float && kindOf(nodes_[reader]) == Role::Product)
        site.keptFloat = true;
      bool passesOn = reader >= 0 && plan_.siteOf.contains(nodes_[reader].output(0)) &&
                      plan_.siteOf.at(nodes_[reader].output(0)) == plan_.siteOf.at(tensor);
      site.shared |= site.stored && roleAt(reader) != Role::Product && !passesOn &&
                     !(reader >= 0 && nodes_[reader].op_type() == "Shape");
    }
  }

  const Draft& draft_;
  const Nodes& nodes_;
  const Types& types_;
  const Options& options_;
  bool throughout_;
  std::map<std::string, std::vector<int>> readers_;
  std::map<std::string, int> writers_ = draft_.writers();
  /// The results that go on unrounded, each with what sourceOf says of it.
  std::map<std::string, std::string> unrounded_;
  std::map<std::string, double> macsBehind_;
  std::set<std::string> fusedSums_;
  int visited_ = 0;
  Plan plan_;
};

} // namespace

Role Plan::roleOf(const Node& node) const {
  auto found = roles.find(node.name());
  return found == roles.end() ? Role::Float : found->second;
}

Plan makePlan(const Draft& draft, const Types& types, const Options& options,
              const Prices& prices) {
  return Planner(draft, types, options, prices).run();
}

} // namespace wherry::quantize
