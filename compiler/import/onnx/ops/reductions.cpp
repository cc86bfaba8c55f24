#include "compiler/import/common/arrays.h"
#include "compiler/import/onnx/operators.h"

#include <cmath>

namespace wherry::onnx_import {
namespace {

using Reduction = std::function<Expr(const Expr& x, const Axes& axes)>;

Value dropUnlessKept(Node& node, Value reduced, const Axes& axes) {
  if (node.flag("keepdims", true))
    return reduced;
  return node.g.reshape(reduced, pick(shapeOf(reduced), otherAxes(axes, rankOf(reduced))));
}

/// The axes are an input from opset `since`.
auto reduction(const Reduction& reduce, int64_t since = 18) {
  return [=](Node& node) {
    Expr x = node.input(0);
    Axes axes = node.axes(since, 1, rankOf(x)).value_or(Axes());
    if (!node.flag("noop_with_empty_axes") && axes.empty())
      axes = axesBetween(0, rankOf(x));
    return dropUnlessKept(node, reduce(x, axes).to(x.type()), axes);
  };
}

Reduction folding(Fn fn) {
  return [fn](const Expr& x, const Axes& axes) { return x.reduce(fn, axes); };
}

Expr asFloats(const Expr& x) { return isFloat(x.type()) ? x.widened() : x.to(DType::F64); }

Expr norm(const Expr& x, const Axes& axes, double p) {
  return pow(pow(p == 2 ? asFloats(x) : abs(x), p).sum(axes), 1 / p);
}

/// What is safe to subtract before taking exp: shifting by an infinite maximum would give NaN.
Expr shiftFor(const Expr& largest) { return select(abs(largest) < INFINITY, largest, 0); }

Expr logSumExp(const Expr& given, const Axes& axes) {
  Expr x = asFloats(given), shift = shiftFor(x.reduce(Fn::Max, axes));
  return log(exp(x - shift).sum(axes)) + shift;
}

auto position(Fn extreme) {
  return [extreme](Node& node) {
    Expr x = node.input(0);
    int64_t axis = node.axis("axis", 0, x);
    bool last = node.flag("select_last_index");
    return dropUnlessKept(node, positionOfExtreme(x, axis, extreme, last), {axis});
  };
}

Expr poolGlobally(Node& node, const Reduction& reduce) {
  Expr x = node.input(0, 2);
  return reduce(x.widened(), axesBetween(2, x.rank())).to(x.type());
}

Value importGlobalLpPool(Node& node) {
  double p = node.positive("p", 2);
  return poolGlobally(node, [&](const Expr& x, const Axes& axes) { return norm(x, axes, p); });
}

auto cumulative(Fn fn) {
  return [fn](Node& node) {
    Expr x = node.input(0);
    Axes axes = normalizeAxes(node.knownIntegers(1), x.rank());
    checkLength("axis", axes.size(), 1);
    int64_t axis = axes[0];
    bool reverse = node.flag("reverse");
    x = reverse ? x.reversed(axis) : x;
    if (node.flag("exclusive"))
      x = x.pad(axis, 1, 0, fn == Fn::Mul).slice(axis, 0, x.size(axis));
    x = x.accumulate(fn, axis);
    return reverse ? x.reversed(axis) : x;
  };
}

Value importLogCumSumExp(Node& node) {
  Builder& g = node.g;
  int64_t axis = node.axis("axis", 0, node.input(0));
  Expr x = node.input(0).widened().moveAxis(axis, 0);
  auto body = [&](const Size& at, const Values& carried) {
    Expr high = max(x.at(0, at), carried[0]), low = min(x.at(0, at), carried[0]);
    Expr total = select(abs(high) < INFINITY, high + log1p(exp(low - high)), high);
    return Round{{total}, {total.to(node.input(0).type())}};
  };
  if (x.count() == 0)
    return node.input(0);
  return x.like(g.loop(x.size(0), {x.filled(x.shape(1), -INFINITY)}, body)[1]).moveAxis(0, axis);
}

} // namespace

Operators reductionOperators() {
  using X = const Expr&;
  using A = const Axes&;
  return {
      {"ArgMax", position(Fn::Max)},
      {"ArgMin", position(Fn::Min)},
      {"CumProd", cumulative(Fn::Mul)},
      {"CumSum", cumulative(Fn::Add)},
      {"GlobalAveragePool", [](Node& node) { return poolGlobally(node, &Expr::mean); }},
      {"GlobalLpPool", importGlobalLpPool},
      {"GlobalMaxPool", [](Node& node) { return poolGlobally(node, folding(Fn::Max)); }},
      {"LogCumSumExp", importLogCumSumExp},
      {"ReduceL1", reduction([](X x, A axes) { return abs(x).sum(axes); })},
      {"ReduceL2", reduction([](X x, A axes) { return norm(x, axes, 2); })},
      {"ReduceLogSum", reduction([](X x, A axes) { return log(asFloats(x).sum(axes)); })},
      {"ReduceLogSumExp", reduction(logSumExp)},
      {"ReduceMax", reduction(folding(Fn::Max))},
      {"ReduceMean", reduction(&Expr::mean)},
      {"ReduceMin", reduction(folding(Fn::Min))},
      {"ReduceProd", reduction(folding(Fn::Mul))},
      {"ReduceSum", reduction(folding(Fn::Add), /*since=*/13)},
      {"ReduceSumSquare", reduction([](X x, A axes) { return pow(x.widened(), 2).sum(axes); })},
  };
}

} // namespace wherry::onnx_import
