#include "compiler/memory/attention.h"

#include "compiler/memory/merge.h"

namespace wherry::graph {
namespace {

template <typename Anchor>
LayerOp privateFloats(Value x, Operation* user) {
  LayerOp layer = privateLayer(x, user);
  return layer && isa<Anchor>(layer.getAnchor()) && isFloat(dtypeOf(x)) ? layer : nullptr;
}

/// The three layers that end with `last`, or none.
llvm::SmallVector<LayerOp> matchAttention(LayerOp last) {
  auto mix = llvm::dyn_cast_if_present<MatMulOp>(last.getAnchor());
  LayerOp weights = mix ? privateFloats<SoftmaxOp>(mix.getLeft(), last) : nullptr;
  if (!weights || !weights.getOps<MapOp>().empty())
    return {};
  auto softmax = cast<SoftmaxOp>(weights.getAnchor());
  LayerOp scores = privateFloats<MatMulOp>(softmax.getInput(), last);
  int64_t keyAxis = rankOf(last) - 1;
  if (!scores || softmax.getAxis() != keyAxis || !sizeOf(scores, keyAxis).range().high)
    return {};
  return {scores, weights, last};
}

} // namespace

void fuseAttention(Graph graph, llvm::function_ref<bool(LayerOp)> fits) {
  mergeLayers(graph, matchAttention, fits);
}

std::optional<Attention> Attention::of(LayerOp layer) {
  auto products = llvm::to_vector(layer.getOps<MatMulOp>());
  if (products.size() != 2)
    return std::nullopt;
  return Attention{products[0], *layer.getOps<SoftmaxOp>().begin(), products[1]};
}

} // namespace wherry::graph
