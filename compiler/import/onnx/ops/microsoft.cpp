// The fused operators that ONNX Runtime's optimisers write, other than attention. Each is taken
// apart again, and fused as any other graph is.
#include "compiler/import/onnx/operators.h"
#include "compiler/import/onnx/ops/activations.h"

namespace wherry::onnx_import {
namespace {

/// Adds input number `at`, if there is one.
Expr plus(Node& node, const Expr& x, size_t at) {
  return node.optionalInput(at) ? x + node.input(at).to(x.type()) : x;
}

auto biasedGelu(bool byTanh) {
  return [byTanh](Node& node) {
    return gelu(plus(node, node.input(0).widened(), 1), byTanh).to(node.input(0).type());
  };
}

/// The scale is input number `at`, and the bias is the next.
Expr layerNormalize(Node& node, const Expr& x, size_t at) {
  Expr y(node.g, node.g.normalize(x, x.rank() - 1, node.real("epsilon", 1e-12)));
  return plus(node, y * node.shaped(at, {x.size(-1)}).to(x.type()), at + 1);
}

// The outputs between the result and the sum are for training.
auto skipNormalization(bool simplified) {
  return [simplified](Node& node) {
    Expr x = node.input(0, 1), sum = plus(node, x + node.input(1), simplified ? 3 : 4);
    if (node.wantsOutput(1) || node.wantsOutput(2))
      throw Error("its mean and deviation are not supported", "export the model for inference");
    if (!simplified)
      return Values{layerNormalize(node, sum, 2), nullptr, nullptr, sum};
    Expr y = sum.widened() * inverseRms(sum, -1, node.real("epsilon", 1e-12));
    return Values{y.to(x.type()) * node.shaped(2, {x.size(-1)}), nullptr, nullptr, sum};
  };
}

Results importEmbedLayerNormalization(Node& node) {
  node.ignore("mask_index_type");
  Expr words = node.ranked(0, 2), sum = node.ranked(2, 2).take(words, 0);
  Expr positions = node.optionalInput(8) ? node.ranked(8, 2) : iota(node.g, words.size(1));
  sum = sum + node.ranked(3, 2).take(positions, 0);
  if (Expr segments = node.optionalShaped(1, words.shape()))
    sum = sum + node.ranked(4, 2).take(segments, 0);
  Expr mask = node.optionalShaped(7, words.shape());
  Expr lengths = mask ? equal(mask, 1).to(DType::I32).sum({1}).flat()
                      : words.to(DType::I32).filled({words.size(0)}, 0);
  return Values{layerNormalize(node, sum, 5), lengths, sum};
}

Value importFusedMatMul(Node& node) {
  auto operand = [&](size_t at, const char* transposed, const char* rowsFirst) {
    Expr x = node.input(at, 1);
    x = node.flag(rowsFirst) && x.rank() > 2 ? x.moveAxis(0, -2) : x;
    return node.flag(transposed) && x.rank() > 1 ? x.moveAxis(-1, -2) : x;
  };
  Expr a = operand(0, "transA", "transBatchA"), b = operand(1, "transB", "transBatchB");
  return matmul(a, b) * node.real("alpha", 1);
}

Value importFusedGemm(Node& node) {
  auto parameter = [&](const char* name) {
    return node.has(name) ? std::vector{node.real(name)} : std::vector<double>();
  };
  std::vector alphas = parameter("activation_alpha"), betas = parameter("activation_beta");
  return namedActivation(node.text("activation"), alphas, betas)(gemm(node));
}

Value importFusedConv(Node& node) {
  Expr y = convolve(node, node.input(0, 3), node.input(1, 3), node.optionalInput(2));
  y = plus(node, y, 3);
  std::vector<double> alphas = node.reals("activation_params"), betas;
  if (alphas.size() == 2)
    betas.push_back(alphas[1]);
  return node.has("activation") ? namedActivation(node.text("activation"), alphas, betas)(y) : y;
}

} // namespace

Operators microsoftOperators() {
  return {
      {"BiasGelu", biasedGelu(/*byTanh=*/false), kMicrosoft},
      {"EmbedLayerNormalization", importEmbedLayerNormalization, kMicrosoft},
      {"FastGelu", biasedGelu(/*byTanh=*/true), kMicrosoft},
      {"FusedConv", importFusedConv, kMicrosoft},
      {"FusedGemm", importFusedGemm, kMicrosoft},
      {"FusedMatMul", importFusedMatMul, kMicrosoft},
      {"Gelu", biasedGelu(/*byTanh=*/false), kMicrosoft},
      {"QuickGelu", [](Node& node) { return swish(node.input(0), node.real("alpha", 1.702)); },
       kMicrosoft},
      {"SkipLayerNormalization", skipNormalization(/*simplified=*/false), kMicrosoft},
      {"SkipSimplifiedLayerNormalization", skipNormalization(/*simplified=*/true), kMicrosoft},
  };
}

} // namespace wherry::onnx_import
