// The checked reading of an operator's operands, in any model format.
#pragma once

#include "compiler/import/common/limits.h"
#include "compiler/rewrite/builder/expr.h"

namespace wherry::graph {

class Operands {
public:
  explicit Operands(Builder& builder) : g(builder) {}
  virtual ~Operands() = default;

  Builder& g;

  virtual Expr input(size_t at) const = 0;
  /// As input(), of just this rank, and of this shape.
  Expr ranked(size_t at, int rank) const;
  Expr shaped(size_t at, const Shape& shape) const;
  /// An input that must be known while compiling, as an axis must.
  const Tensor& known(size_t at) const;

protected:
  /// Sizes that must not be negative.
  Shape asCounts(Shape counts) const;
};

int64_t normalizeAxis(int64_t axis, size_t rank);
Axes normalizeAxes(const Dims& axes, size_t rank);
/// Throws unless `what` has `due` entries.
void checkLength(const char* what, size_t length, size_t due);
/// Throws unless every size is a constant.
Dims knownSizes(const char* what, const Shape& sizes);
/// Says that `what`, which is `value`, must be known while compiling, and what would make it so.
[[noreturn]] void failUnknown(const std::string& what, Value value = nullptr);

} // namespace wherry::graph
