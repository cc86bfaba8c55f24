// Operators that ONNX has dropped or never had, and that old or careless exporters write in its
// domain all the same.
#include "compiler/import/common/elementary.h"
#include "compiler/import/onnx/ops/activations.h"
#include "compiler/import/onnx/ops/families.h"

namespace wherry::onnx_import {
namespace {

auto formula(Expr (*function)(Node& node, const Expr& x)) {
  return [function](Node& node) {
    return function(node, node.input(0).widened()).to(node.input(0).type());
  };
}

Expr scaleImage(Node& node, const Expr& x) {
  std::vector<double> biases = node.reals("bias");
  Expr y = x * node.real("scale", 1);
  if (biases.empty())
    return y;
  node.g.requireEqual(node.ranked(0, 4).size(1), std::ssize(biases),
                      "it needs a bias for each channel");
  Tensor bias = Tensor::fromDoubles(x.type(), {std::ssize(biases), 1, 1}, biases);
  return y + node.g.constant(bias);
}

Expr parametricSoftplus(Node& node, const Expr& x) {
  std::vector<double> none;
  return namedActivation("Softplus", none, none)(x * node.real("beta")) * node.real("alpha");
}

/// The borders are left, top, right and bottom. A `scale` is the height and width to keep.
Value importCrop(Node& node) {
  Expr x = node.ranked(0, 4);
  Dims border = node.extents("border", 4, 0);
  Dims kept = node.integers("scale", Dims()).empty() ? Dims() : node.extents("scale", 2, 0);
  for (int64_t axis : {2, 3}) {
    int64_t before = border[3 - axis], after = border[5 - axis];
    node.g.requireAtLeast(
        x.size(axis), before + (kept.empty() ? after : kept[axis - 2]),
        format("it crops more than an input of shape {} has", toString(x.shape())));
    x = x.slice(axis, before, kept.empty() ? x.size(axis) - before - after : kept[axis - 2]);
  }
  return x;
}

Results importDynamicSlice(Node& node) {
  return asOperator(node, "", "Slice",
                    {node.input(0), node.input(1), node.input(2), node.anyInput(3)}, 10);
}

} // namespace

Operators retiredOperators() {
  using X = const Expr&;
  auto copy = [](Node& node) { return node.input(0); };
  Operators operators{
      {"Affine", formula([](Node& n, X x) { return x * n.real("alpha", 1) + n.real("beta", 0); })},
      {"Crop", importCrop},
      {"DynamicSlice", importDynamicSlice},
      {"Erfc", formula([](Node&, X x) { return erfc(x); })},
      {"ImageScaler", formula(scaleImage)},
      {"MemcpyFromHost", copy},
      {"MemcpyToHost", copy},
      {"ParametricSoftplus", formula(parametricSoftplus)},
      {"Scale", formula([](Node& n, X x) { return x * n.real("scale", 1); })},
      {"ScaledTanh",
       formula([](Node& n, X x) { return tanh(x * n.real("beta")) * n.real("alpha"); })},
  };
  for (Operator& op : operators)
    op.note = "Not in ONNX today, but some exporters write them.";
  return operators;
}

} // namespace wherry::onnx_import
