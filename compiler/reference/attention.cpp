#include "compiler/reference/attention.h"

#include "compiler/reference/primitives.h"

#include <cmath>

namespace wherry::reference {
namespace {

enum Input { kQueries, kKeys, kValues, kFirst, kEnd, kBias, kSinks };

double square(double x) { return x * x; }

/// An operand in double, beside its errors.
class Operand {
public:
  explicit Operand(const Estimate& x) : value_(x.value.converted(DType::F64)), error_(x.error) {}

  int64_t size(size_t axis) const { return value_.dims()[axis]; }
  int64_t positionOf(const Dims& index) const {
    return reference::positionOf(index, value_.dims());
  }
  double operator[](int64_t at) const { return value_.data<double>()[at]; }
  double error(int64_t at) const { return error_ ? error_->data<double>()[at] : 0; }
  /// Of the square of the error of its product with `other`, which is rounded by `unit`.
  double squaredError(int64_t at, double other, double otherError, double unit) const {
    double own = (*this)[at];
    return square(unit * own * other) + square(error(at) * other) + square(own * otherError);
  }

private:
  Tensor value_;
  std::optional<Tensor> error_;
};

} // namespace

Estimate attention(graph::AttentionOp op, ArrayRef<Estimate> operands, double unit) {
  std::vector<Operand> in(operands.begin(), operands.end());
  const Operand &queries = in[kQueries], &keys = in[kKeys], &values = in[kValues];
  double scale = op.getScale().convertToDouble(), cap = op.getCap().convertToDouble();
  int64_t depth = queries.size(3), length = keys.size(2), width = values.size(3);
  Dims rows{queries.size(0), queries.size(1), queries.size(2), 1};
  Tensor result(DType::F64, {rows[0], rows[1], rows[2], width}), errors(DType::F64, result.dims());

  forEachIndex(rows, [&](const Dims& query, int64_t number) {
    auto own = [&](Input input) { return in[input][in[input].positionOf(query)]; };
    auto first = static_cast<int64_t>(std::max(own(kFirst), 0.0));
    int64_t end = std::min(static_cast<int64_t>(own(kEnd)), length);
    int64_t firstRow = (query[0] * keys.size(1) + query[1] / (rows[1] / keys.size(1))) * length;

    // Each score, and then its weight; and the square of the score's error.
    std::vector<double> weights, doubts;
    double largest = own(kSinks);
    for (int64_t key = first; key < end; ++key) {
      double score = 0, doubt = 0;
      for (int64_t d = 0, q = number * depth, at = (firstRow + key) * depth; d < depth; ++d) {
        score += queries[q + d] * keys[at + d];
        doubt +=
            unit > 0 ? keys.squaredError(at + d, queries[q + d], queries.error(q + d), unit) : 0;
      }
      score = cap > 0 ? cap * std::tanh(score * scale / cap) : score * scale;
      int64_t at = in[kBias].positionOf({query[0], query[1], query[2], key});
      score += in[kBias][at];
      weights.push_back(score);
      doubts.push_back(doubt * square(scale) + square(in[kBias].error(at)) +
                       square(unit * score / 4));
      largest = score > largest || std::isnan(score) ? score : largest;
    }
    if (largest == -INFINITY)
      return;
    double sink = std::exp(own(kSinks) - largest), sum = sink;
    for (double& weight : weights)
      sum += weight = std::exp(weight - largest);

    double *y = result.data<double>() + number * width, *e = errors.data<double>() + number * width;
    std::fill_n(y, width, 0 * sum);
    for (int64_t key = first; key < end; ++key)
      for (int64_t c = 0; c < width; ++c)
        y[c] += weights[key - first] / sum * values[(firstRow + key) * width + c];
    // An error in a score moves the result towards that key's value, or away from it.
    for (int64_t key = first; key < end && unit > 0; ++key)
      for (int64_t c = 0, at = (firstRow + key) * width; c < width && weights[key - first] > 0; ++c)
        e[c] += values.squaredError(at + c, weights[key - first] / sum, 0, unit) +
                square(weights[key - first] / sum * (values[at + c] - y[c])) * doubts[key - first];
    double ofSink = sink / sum * in[kSinks].error(in[kSinks].positionOf(query));
    for (int64_t c = 0; c < width; ++c)
      e[c] = std::sqrt(e[c] + square(y[c]) * (square(unit) + square(ofSink)));
  });
  return {result.converted(DType::F32), errors};
}

Tensor attention(graph::AttentionOp op, ArrayRef<Tensor> operands) {
  auto exact = llvm::map_to_vector(operands, [](const Tensor& x) { return Estimate{x}; });
  return attention(op, exact, /*unit=*/0).value;
}

} // namespace wherry::reference
