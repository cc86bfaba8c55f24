// Matrix products.
#include "compiler/import/onnx/operators.h"

namespace wherry::onnx_import {
namespace {

// A vector is a matrix of one row on the left and of one column on the right, for the product only.
Value importMatMul(Node& node) {
  Builder& g = node.g;
  Value a = node.input(0, 1), b = node.input(1, 1);
  Value left = g.withRank(a, 2), right = rankOf(b) == 1 ? g.reshape(b, {countOf(b), 1}) : b;
  Value product = g.matmul(left, right);
  Shape shape = shapeOf(product);
  if (rankOf(a) == 1)
    shape.erase(shape.end() - 2);
  if (rankOf(b) == 1)
    shape.pop_back();
  return g.reshape(product, shape);
}

Value importGemm(Node& node) {
  Builder& g = node.g;
  auto operand = [&](size_t at, const char* transposed) {
    return g.transpose(node.input(at), node.flag(transposed) ? Axes{1, 0} : Axes{0, 1});
  };
  Value a = operand(0, "transA"), b = operand(1, "transB");
  Value result = g.map(Fn::Mul, g.matmul(a, b), node.real("alpha", 1));
  double beta = node.real("beta", 1);
  Value c = node.optionalInput(2);
  return c && beta != 0 ? g.add(result, g.map(Fn::Mul, c, beta)) : result;
}

} // namespace

Operators linearOperators() { return {{"Gemm", importGemm}, {"MatMul", importMatMul}}; }

} // namespace wherry::onnx_import
