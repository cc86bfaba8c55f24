#include "compiler/import/common/arrays.h"
#include "compiler/import/tflite/integer.h"
#include "compiler/import/tflite/operators.h"
#include "compiler/import/tflite/settings.h"

namespace wherry::tflite_import {
namespace {

/// Reduces input 0, and keeps the axes.
using Reduction = std::function<Expr(const Node&, const Axes&)>;

Importer reduction(const Reduction& reduce) {
  return [=](Node& node) {
    int64_t rank = node.input(0).rank();
    std::set<int64_t> distinct;
    for (int64_t axis : rank > 0 ? node.knownIntegers(1) : Dims())
      distinct.insert(normalizeAxis(axis, rank));
    Axes axes(distinct.begin(), distinct.end());
    Expr y;
    if (auto view = node.input(0).getDefiningOp<TransposeOp>()) {
      node.inputs[0] = view.getInput();
      y = reduce(node, pick(view.getOrder().vec(), axes)).transpose(view.getOrder().vec());
    } else {
      y = reduce(node, axes);
    }
    bool keeps = node.options<fb::ReducerOptions>().keep_dims() ||
                 Settings(node.op).number("keep_dims", 0) != 0;
    return keeps ? y : y.reshape(pick(y.shape(), otherAxes(axes, rank)));
  };
}

Importer picking(Fn fn) {
  return reduction(
      [fn](const Node& node, const Axes& axes) { return requantized(node, 0).reduce(fn, axes); });
}

/// A quantised sum, divided by `count`.
Expr scaledSum(const Node& node, const Axes& axes, const Size& count) {
  Size most = product(pick(node.input(0).shape(), axes)).range().high;
  bool fits = Size(INT32_MAX >> (8 * byteWidth(node.input(0).type()))).isAtLeast(most);
  Expr sums = node.centred(0, fits ? DType::I32 : DType::I64).sum(axes);
  double factor = node.declared(0).scale() / node.result().scale();
  if (count.isConstant()) {
    factor /= std::max<int64_t>(count.constant(), 1);
  } else {
    sums = sums.to(DType::I64) << 12;
    sums = divideRounding(sums, sums.like(count));
    factor /= 1 << 12;
  }
  return narrowed(sums.type() == DType::I32 ? rescale(sums, {factor})
                                            : rescaleExactly(sums, {factor}, 0, DType::I16),
                  node.result());
}

Expr sum(const Node& node, const Axes& axes) {
  return node.isQuantized() ? scaledSum(node, axes, 1) : node.stored(node.real(0).sum(axes));
}

Expr mean(const Node& node, const Axes& axes) {
  Expr x = node.input(0);
  if (node.isQuantized())
    return scaledSum(node, axes, product(pick(x.shape(), axes)));
  return x.mean(axes);
}

Importer position(Fn extreme) {
  return [=](Node& node) {
    int64_t axis = node.axis(1, node.input(0).rank());
    return positionOfExtreme(node.input(0), axis, extreme, /*last=*/false)
        .squeeze(axis)
        .to(node.result().type());
  };
}

Results importTopK(Node& node) {
  Expr x = node.input(0);
  Shape count = node.counts(1);
  checkLength("k", count.size(), 1);
  int64_t last = normalizeAxis(-1, x.rank());
  Expr positions = x.top(last, count[0], /*largest=*/true);
  return Values{x.gather(positions, last), positions.to(node.result(1).type())};
}

Value importCumSum(Node& node) {
  const auto& options = node.options<fb::CumsumOptions>();
  int64_t axis = node.axis(1, node.input(0).rank());
  return node.stored(
      runningFold(node.real(0), Fn::Add, axis, options.exclusive(), options.reverse()));
}

} // namespace

Expr runningFold(Expr x, Fn fn, int64_t axis, bool exclusive, bool reverse) {
  x = reverse ? x.reversed(axis) : x;
  if (exclusive)
    x = x.pad(axis, 1, 0, fn == Fn::Mul).slice(axis, 0, x.size(axis));
  x = x.accumulate(fn, axis);
  return reverse ? x.reversed(axis) : x;
}

Operators reductionOperators() {
  return {
      {"ARG_MAX", position(Fn::Max)},
      {"ARG_MIN", position(Fn::Min)},
      {"CUMSUM", importCumSum},
      {"MEAN", reduction(mean)},
      {"REDUCE_ALL", picking(Fn::Min)},
      {"REDUCE_ANY", picking(Fn::Max)},
      {"REDUCE_MAX", picking(Fn::Max)},
      {"REDUCE_MIN", picking(Fn::Min)},
      {"REDUCE_PROD", reduction([](const Node& node, const Axes& axes) {
         return node.stored(node.real(0).reduce(Fn::Mul, axes));
       })},
      {"SUM", reduction(sum)},
      {"TOPK_V2", importTopK},
  };
}

} // namespace wherry::tflite_import
