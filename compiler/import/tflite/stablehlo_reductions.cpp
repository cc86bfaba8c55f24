// StableHLO's operators that take a function of scalars. One that is a single known operator
// becomes a primitive. Any other is element-wise, and so is called on whole tensors.
#include "compiler/import/tflite/operators.h"

namespace wherry::tflite_import {
namespace {

using Code = fb::BuiltinOperator;

constexpr std::pair<Code, Fn> kFolds[] = {
    {Code::STABLEHLO_ADD, Fn::Add},      {Code::ADD, Fn::Add},
    {Code::STABLEHLO_MULTIPLY, Fn::Mul}, {Code::MUL, Fn::Mul},
    {Code::STABLEHLO_MAXIMUM, Fn::Max},  {Code::MAXIMUM, Fn::Max},
    {Code::STABLEHLO_MINIMUM, Fn::Min},  {Code::MINIMUM, Fn::Min},
    {Code::STABLEHLO_OR, Fn::Or},        {Code::LOGICAL_OR, Fn::Or},
    {Code::STABLEHLO_AND, Fn::And},      {Code::LOGICAL_AND, Fn::And}};

/// A comparator that is no single comparison is asked about every pair.
constexpr int64_t kMaxCompared = 4096;

int64_t bodyOf(const Node& node) { return node.walk.file.calleesOf(node.op)[0]; }

/// The operator of a body that only applies it to its first two arguments, or null.
const fb::Operator* soleOperator(const Node& node) {
  const fb::SubGraph& body = node.walk.file.subgraph(bodyOf(node));
  std::vector<const fb::Operator*> operators = listOf(body.operators());
  Dims arguments = listOf(body.inputs());
  arguments.resize(2, -1);
  bool plain = operators.size() == 1 && listOf(operators[0]->inputs()) == arguments &&
               listOf(operators[0]->outputs()) == listOf(body.outputs());
  return plain ? operators[0] : nullptr;
}

Exprs callBody(const Node& node, const Exprs& arguments, size_t results, const Shape& shape) {
  Exprs values;
  for (Value value : node.walk.call(bodyOf(node), {arguments.begin(), arguments.end()}))
    values.push_back(Expr(node.g, value).broadcast(shape).reshape(shape));
  checkLength("its body's list of outputs", values.size(), results);
  return values;
}

template <typename Function>
Exprs each(Exprs all, Function function) {
  for (Expr& x : all)
    x = function(x);
  return all;
}

/// Several tensors of one shape, which are folded together, and the value that each starts from.
class Folding {
public:
  Folding(const Node& node, size_t count, std::optional<Fn> fn) : node_(node), fn_(fn) {
    for (size_t at = 0; at < count; ++at) {
      values_.push_back(node.shaped(at, node.input(0).shape()));
      initial_.push_back(node.typed(count + at, values_.back().type()).reshape({}));
      if (node.isQuantized(at) && fn != Fn::Max && fn != Fn::Min)
        throw Error("it cannot add or multiply quantised tensors", "leave this layer in floats");
    }
  }

  /// Takes the axis away.
  void fold(int64_t axis) {
    if (values_[0].size(axis) == 0)
      throw Error("it folds an axis that has no elements");
    if (fn_)
      values_[0] = values_[0].reduce(*fn_, {axis});
    for (int64_t length;
         (length = knownSizes("the length of an axis", {values_[0].size(axis)})[0]) > 1;) {
      // Neighbours are folded, so that the order stays as it is.
      auto every = [&](int64_t first) {
        return each(values_, [&](const Expr& x) {
          return x.take(iota(x.g(), length / 2) * 2 + first, axis);
        });
      };
      Exprs pairs = combined(every(0), every(1));
      for (auto [x, pair] : llvm::zip(values_, pairs))
        x = concat({pair, x.slice(axis, length - length % 2, length % 2)}, axis);
    }
    values_ = each(values_, [&](const Expr& x) { return x.squeeze(axis); });
  }

  void spread(int64_t axis, int64_t factor, int64_t before, int64_t after) {
    for (auto [x, fill] : llvm::zip(values_, initial_))
      x = spreadOut(x, fill, axis, factor, before, after);
  }

  /// A window is folded along one axis after another.
  void slide(int64_t axis, int64_t taps, int64_t stride, int64_t dilation) {
    Builder& g = node_.g;
    Expr x = values_[0];
    Size count = max(floorDiv(x.size(axis) - (taps - 1) * dilation - 1, stride) + 1, 0);
    if (taps > 1 && count != 0 && isFloat(x.type()) && (fn_ == Fn::Add || fn_ == Fn::Max)) {
      Shape outer = x.shape(0, axis), inner = x.shape(axis + 1);
      x = channelsFirst(x.reshape({product(outer), x.size(axis), product(inner)}));
      x = x.like(g.pool(*fn_, x, {{taps}, {stride}, {dilation}, {0}}, {count}));
      values_[0] = channelsLast(x).reshape(join(join(outer, {count}), inner));
      return;
    }
    Expr at = iota(g, count).along(0, 2) * stride + iota(g, taps) * dilation;
    values_ = each(values_, [&](const Expr& y) { return y.take(at, axis); });
    fold(axis + 1);
  }

  Values finish() const {
    Exprs results = combined(initial_, values_);
    return {results.begin(), results.end()};
  }

private:
  Exprs combined(const Exprs& a, const Exprs& b) const {
    return fn_ ? Exprs{a[0].map(*fn_, b[0])} : callBody(node_, join(a, b), a.size(), b[0].shape());
  }

  const Node& node_;
  std::optional<Fn> fn_;
  Exprs values_, initial_;
};

Folding foldingOf(const Node& node) {
  size_t count = extent("number of results", node.resultCount());
  checkLength("its list of inputs", node.inputs.size(), 2 * count);
  return {node, count, count == 1 ? foldOfBody(node) : std::nullopt};
}

Results importReduce(Node& node) {
  Folding folding = foldingOf(node);
  Axes axes = normalizeAxes(listOf(node.options<fb::StablehloReduceOptions>().dimensions()),
                            node.input(0).rank());
  llvm::sort(axes, std::greater());
  for (int64_t axis : axes)
    folding.fold(axis);
  return folding.finish();
}

Results importReduceWindow(Node& node) {
  const auto& options = node.options<fb::StablehloReduceWindowOptions>();
  Folding folding = foldingOf(node);
  int64_t rank = node.input(0).rank();
  Dims taps = entriesOf("window", options.window_dimensions(), rank, 1, 1);
  Dims strides = entriesOf("stride", options.window_strides(), rank, 1, 1);
  Dims spreads = entriesOf("dilation", options.base_dilations(), rank, 1, 1);
  Dims dilations = entriesOf("dilation", options.window_dilations(), rank, 1, 1);
  Dims padding = entriesOf("padding", options.padding(), 2 * rank, -kMaxExtent, 0);
  for (int64_t axis = 0; axis < rank; ++axis)
    folding.spread(axis, spreads[axis], padding[2 * axis], padding[2 * axis + 1]);
  for (int64_t axis = 0; axis < rank; ++axis)
    folding.slide(axis, taps[axis], strides[axis], dilations[axis]);
  return folding.finish();
}

/// LiteRT's own form, whose window is in inputs.
Results importPlainReduceWindow(Node& node) {
  constexpr Fn kFunctions[] = {Fn::Add, Fn::Mul, Fn::Min, Fn::Max, Fn::Min, Fn::Max};
  int function = static_cast<int>(node.options<fb::ReduceWindowOptions>().reduce_function());
  Folding folding(node, 1, kFunctions[bounded("function", function, 1, 6) - 1]);
  int64_t rank = node.input(0).rank();
  for (size_t at : {2, 3, 4})
    node.shaped(at, {rank});
  for (int64_t axis = 0; axis < rank; ++axis)
    folding.slide(axis, extent("window", node.knownIntegers(2)[axis]),
                  extent("stride", node.knownIntegers(3)[axis]),
                  extent("dilation", node.knownIntegers(4)[axis]));
  return folding.finish();
}

/// The positions, along the last axis, in a stable order.
Expr sortedOrder(const Node& node, const Exprs& lines) {
  constexpr unsigned kGreater = 3, kLess = 5, kTotalOrder = 2;
  Size length = lines[0].size(-1);
  if (const fb::Operator* op = soleOperator(node)) {
    const auto& options = optionsOf<fb::StablehloCompareOptions>(*op);
    unsigned direction = options.comparison_direction();
    if ((direction == kLess || direction == kGreater) && options.compare_type() != kTotalOrder)
      return lines[0].top(-1, length, direction == kGreater);
  }
  bounded("length", knownSizes("the length of its axis", {length})[0], 0, kMaxCompared);
  Exprs pairs;
  for (const Expr& x : lines)
    llvm::append_range(pairs, Exprs{x.unsqueeze(-2), x.unsqueeze(-1)});
  // Whether the column's element goes before the row's. An element's place is how many do.
  Expr before = callBody(node, pairs, 1, join(lines[0].shape(), {length}))[0];
  Expr at = iota(node.g, length, DType::I32);
  before = before | (~before.moveAxis(-1, -2) & (at < at.unsqueeze(1)));
  return before.to(DType::I32).sum({-1}).squeeze(-1).top(-1, length, /*largest=*/false);
}

Results importSort(Node& node) {
  int64_t axis =
      normalizeAxis(node.options<fb::StablehloSortOptions>().dimension(), node.input(0).rank());
  Exprs lines;
  for (size_t at = 0; at < node.inputs.size(); ++at)
    lines.push_back(node.shaped(at, node.input(0).shape()).moveAxis(axis, -1));
  Expr order = sortedOrder(node, lines);
  lines = each(lines, [&](const Expr& x) { return x.gather(order, -1).moveAxis(-1, axis); });
  return Values(lines.begin(), lines.end());
}

} // namespace

std::optional<Fn> foldOfBody(const Node& node) {
  const fb::Operator* op = soleOperator(node);
  if (!op || optionsOf<fb::AddOptions>(*op).fused_activation_function() != fb::Activation::NONE ||
      optionsOf<fb::MulOptions>(*op).fused_activation_function() != fb::Activation::NONE)
    return std::nullopt;
  for (auto [code, fn] : kFolds) {
    if (code != node.walk.file.codeOf(*op))
      continue;
    if (node.input(0).type() == DType::Bool)
      return fn == Fn::Add || fn == Fn::Max || fn == Fn::Or ? Fn::Max : Fn::Min;
    if (fn != Fn::Or && fn != Fn::And)
      return fn;
  }
  return std::nullopt;
}

Operators stableHloReductionOperators() {
  return {
      {"REDUCE_WINDOW", importPlainReduceWindow},
      {"STABLEHLO_REDUCE", importReduce},
      {"STABLEHLO_REDUCE_WINDOW", importReduceWindow},
      {"STABLEHLO_SORT", importSort},
  };
}

} // namespace wherry::tflite_import
