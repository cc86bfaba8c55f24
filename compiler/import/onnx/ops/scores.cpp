#include "compiler/import/onnx/ops/scores.h"

#include "compiler/import/common/arrays.h"

#include <numbers>

namespace wherry::onnx_import {
namespace {

/// ONNX Runtime's, which is Winitzki's approximation and good to about 0.2%.
Expr probit(const Expr& p) {
  constexpr double kA = 0.147;
  Expr x = p * 2 - 1, logarithm = log1p(-(x * x));
  Expr half = logarithm * 0.5 + 2 / (std::numbers::pi * kA), rest = logarithm / -kA;
  Expr root = sqrt(half * half + rest);
  Expr size = sqrt(select(half > 0, rest / (root + half), root - half) * 2);
  return select(x < 0, -size, size);
}

} // namespace

Expr featuresOf(Node& node, DType type) {
  return (node.input(0).rank() == 1 ? node.input(0).unsqueeze(0) : node.ranked(0, 2)).to(type);
}

Expr realsOf(Node& node, const char* name, const Dims& dims) {
  std::vector<double> values = node.reals(name);
  checkLength(name, values.size(), checkedByteSize(DType::U8, dims));
  return {node.g, node.g.constant(Tensor::fromDoubles(DType::F32, dims, values))};
}

void refuseStrings(Node& node, const char* name) {
  if (!node.texts(name).empty())
    throw Error(format("its {} are text, and a module has only numbers", name),
                "number the classes or categories, with scikit-learn's LabelEncoder for example, "
                "and train and export the model again");
}

Dims labelsOf(Node& node, const char* name) {
  refuseStrings(node, "classlabels_strings");
  return node.integers(name, Dims());
}

Expr bestLabel(const Expr& scores, const Dims& labels) {
  Builder& g = scores.g();
  Expr best = positionOfExtreme(scores, 1, Fn::Max, /*last=*/false).squeeze(1);
  if (labels == axesBetween(0, std::ssize(labels)))
    return best;
  return scores.like(g.constant(Tensor::fromIntegers(DType::I64, {std::ssize(labels)}, labels)))
      .take(best, 0);
}

Expr eitherLabel(const Expr& isPositive, int64_t negative, int64_t positive) {
  auto label = [&](int64_t value) {
    return isPositive.g().constant(Tensor::fromIntegers(DType::I64, {}, {&value, 1}));
  };
  return select(isPositive.squeeze(1), label(positive), label(negative));
}

Transform transformOf(Node& node) {
  auto names = {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"};
  return Transform(llvm::find(names, node.choice("post_transform", names)) - names.begin());
}

Expr transformed(const Expr& scores, Transform transform) {
  if (transform == Transform::Probit)
    return probit(scores);
  if (transform == Transform::None || scores.size(1) == 1)
    return scores;
  if (transform != Transform::SoftmaxZero)
    return transform == Transform::Softmax ? scores.softmax(1) : sigmoid(scores);
  Expr top = scores.reduce(Fn::Max, {1});
  Expr powers = select(abs(scores) > 1e-7, exp(scores - top), scores * exp(-top));
  return powers / powers.sum({1});
}

Expr bothClasses(const Expr& score, Transform transform, bool isProbability) {
  if (transform == Transform::Probit)
    return probit(concat({1 - score, score}, 1));
  if (transform == Transform::Logistic)
    return concat({sigmoid(-score), sigmoid(score)}, 1);
  return concat({isProbability ? 1 - score : -score, score}, 1);
}

} // namespace wherry::onnx_import
