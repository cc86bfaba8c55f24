// Matrix products and determinants.
#include "compiler/import/onnx/operators.h"

namespace wherry::onnx_import {
namespace {

Value importMatMul(Node& node) { return matmul(node.input(0, 1), node.input(1, 1)); }

// Each group's matrix multiplies the rows that chose it, all at once.
Value importGroupedMatMul(Node& node) {
  Builder& g = node.g;
  Expr x = node.ranked(0, 2), weights = node.ranked(1, 3).moveAxis(node.flag("transB") ? 2 : 1, 1);
  Size groups = weights.size(0), each = node.ranked(2, 2).size(1), width = weights.size(2);
  Expr chosen = node.shaped(2, {x.size(0), each}).flat();
  Expr biases = node.optionalShaped(3, {groups, width});
  g.require((chosen >= 0) & (chosen < groups), "a group index is out of range");
  auto body = [&](const Size& group, const Values& carried) {
    Expr places = positionsOf(equal(chosen, group));
    Expr rows = matmul(x.take(places / each, 0), weights.at(0, group));
    return Round{
        {g.scatter(carried[0], places.along(0, 2), biases ? rows + biases.at(0, group) : rows, 0)}};
  };
  Expr y = x.filled({chosen.count(), width}, 0);
  return g.reshape(y.count() == 0 ? y : g.loop(groups, {y}, body)[0], {x.size(0), each, width});
}

// Gaussian elimination with partial pivoting, of all the matrices in step.
Value importDet(Node& node) {
  Builder& g = node.g;
  Expr x = node.input(0, 2);
  Size n = g.requireEqual(x.size(-2), x.size(-1), "its matrices are not square");
  Expr matrices = x.widened().reshape({product(x.shape(0, -2)), n, n});
  Expr rows = iota(g, n).along(1, 3), ones = matrices.filled({matrices.size(0), 1, 1}, 1);
  auto body = [&](const Size& k, const Values& carried) {
    Expr a(g, carried[0]);
    Expr best = select(rows >= k, abs(a.slice(2, k, 1)), -1).top(1, 1, /*largest=*/true);
    a = a.gather(select(equal(rows, k), best, select(equal(rows, best), k, rows)), 1);
    Expr row = a.slice(1, k, 1), pivot = row.slice(2, k, 1);
    Expr factors = select((rows > k) & ~equal(pivot, 0), a.slice(2, k, 1) / pivot, 0);
    return Round{{a - factors * row, select(equal(best, k), pivot, -pivot) * carried[1]}};
  };
  Expr determinants(g, n == 0 ? ones : g.loop(n, {matrices, ones}, body)[1]);
  return determinants.to(x.type()).reshape(x.shape(0, -2));
}

} // namespace

Expr gemm(Node& node) {
  Expr a = node.input(0, 1), b = node.ranked(1, 2);
  a = node.flag("transA") && a.rank() > 1 ? a.moveAxis(-1, -2) : a;
  b = node.flag("transB") ? b.moveAxis(0, 1) : b;
  Expr y = matmul(a, b) * node.real("alpha", 1), c = node.optionalInput(2);
  double beta = node.real("beta", 1);
  return c && beta != 0 ? y + c * beta : y;
}

Operators linearOperators() {
  return {
      {"Det", importDet},
      {"Gemm", gemm},
      {"GroupedMatMul", importGroupedMatMul},
      {"MatMul", importMatMul},
  };
}

} // namespace wherry::onnx_import
