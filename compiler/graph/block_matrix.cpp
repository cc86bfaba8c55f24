#include "compiler/graph/block_matrix.h"

namespace wherry::graph {

Tensor BlockMatrix::shared(double value) {
  return Tensor::fromDoubles(DType::F32, {1, 1}, {&value, 1});
}

BlockMatrix BlockMatrix::of(Operation* op) {
  std::vector<Tensor> operands(1);
  for (Value operand : op->getOperands().drop_front())
    operands.push_back(*constantOf(operand));
  return of(op, operands);
}

BlockMatrix BlockMatrix::of(Operation* op, ArrayRef<Tensor> operands) {
  auto length = [&](const char* name) {
    return op->getAttrOfType<mlir::IntegerAttr>(name).getInt();
  };
  return {.codes = operands[1],
          .block = length("block"),
          .scales = operands[2],
          .zeros = operands[3],
          .mins = operands[4],
          .superBlock = length("superBlock"),
          .superScales = operands[5],
          .superMins = operands[6]};
}

void BlockMatrix::decodeRow(int64_t row, double* to) const {
  for (int64_t first = 0; first < depth(); first += block) {
    auto here = [&](const Tensor& parameter, int64_t length) {
      return parameter.getDouble(
          parameter.count() == 1 ? 0 : row * parameter.dims()[1] + first / length);
    };
    int64_t outer = std::max(superBlock, block);
    double scale = here(scales, block) * here(superScales, outer), zero = here(zeros, block),
           least = here(mins, block) * here(superMins, outer);
    for (int64_t at = first; at < depth() && at - first < block; ++at)
      to[at] = (codes.getDouble(row * depth() + at) - zero) * scale - least;
  }
}

} // namespace wherry::graph
