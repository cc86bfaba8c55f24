// The losses of classifiers.
#include "compiler/import/onnx/operators.h"

namespace wherry::onnx_import {
namespace {

Expr negativeLikelihood(Node& node, const Expr& logs) {
  Expr labels = node.shaped(1, join({logs.size(0)}, logs.shape(2))).to(DType::I64), ignored;
  if (node.has("ignore_index")) {
    ignored = equal(labels, Size(node.integer("ignore_index")));
    labels = select(ignored, 0, labels);
  }
  Expr ofClasses = node.optionalShaped(2, {logs.size(1)});
  Expr weights = ofClasses ? ofClasses.widened().take(labels, 0) : logs.filled(labels.shape(), 1);
  Expr losses = -logs.gather(labels.unsqueeze(1), 1).squeeze(1) * weights;
  if (ignored) {
    losses = select(ignored, 0, losses);
    weights = select(ignored, 0, weights);
  }
  std::string reduction = node.choice("reduction", {"mean", "sum", "none"});
  if (reduction != "none")
    losses = reduction == "sum" ? losses.total() : losses.total() / weights.total();
  return losses.to(node.input(0).type());
}

Results importSoftmaxCrossEntropyLoss(Node& node) {
  Expr logs = logSoftmax(node.input(0, 2).widened(), 1);
  return Values{negativeLikelihood(node, logs), logs.to(node.input(0).type())};
}

} // namespace

Operators lossOperators() {
  return {
      {"NegativeLogLikelihoodLoss",
       [](Node& node) { return negativeLikelihood(node, node.input(0, 2).widened()); }},
      {"SoftmaxCrossEntropyLoss", importSoftmaxCrossEntropyLoss},
  };
}

} // namespace wherry::onnx_import
