// A linalg.generic, seen as tensors with one axis for each of its loops.
//
// Every operand is viewed in that space, with size 1 along the loops that do not index it. The body
// is then element-wise arithmetic on whole tensors, and broadcasting does what the loops did.
#pragma once

#include "compiler/import/mlir/translator.h"

namespace wherry::mlir_import {

/// offset + the sum of each loop times its step.
struct Subscript {
  int64_t offset = 0;
  std::map<int64_t, int64_t> steps;
};

/// Nothing for an expression that divides.
std::optional<Subscript> subscriptOf(mlir::AffineExpr expression);

class LoopNest {
public:
  LoopNest(Translator& t, Operation* op);

  /// What computing some values of the body takes.
  struct Needs {
    std::vector<Operation*> operations; ///< In order.
    std::set<size_t> operands;
    /// The loops along which they change.
    std::set<int64_t> loops;
  };
  Needs needsOf(mlir::ValueRange wanted) const;

  /// A value of the body in all rounds, with an axis for each loop. `given` replaces operands.
  Value evaluate(Value wanted, const std::map<size_t, Value>& given = {}) {
    return evaluateAll(wanted, given)[0];
  }
  /// The outputs' last values, with the reducing loops run one round at a time.
  Values runInOrder();

  Compact operand(size_t number) const { return t.compact(op->getOperand(number)); }
  /// An operand with an axis for each loop.
  Value view(size_t number);
  /// `x` with each axis moved to that of a loop. One that has no loop (-1) must have size 1.
  Value placed(Value x, const Axes& loops);
  /// `x` with one axis for each group of loops, which have `sizes`. It has size 1 on the others.
  Value grouped(Value x, const Shape& sizes, const std::vector<Axes>& groups);
  /// An output, from a tensor with an axis for each parallel loop.
  Compact result(size_t output, Value x);

  Translator& t;
  Builder& g;
  Operation* op;
  mlir::Block& body;
  size_t inputs;
  /// Loops are renumbered: the parallel ones come first, in the first output's order.
  std::vector<mlir::AffineMap> maps;
  Axes parallel, reducing;
  Shape extents;

private:
  Values evaluateAll(mlir::ValueRange wanted, const std::map<size_t, Value>& given);
  void renumberLoops();
  void findExtents();
  Value positions(int64_t loop);
  int64_t loopOf(Operation* index) const;

  Axes numberOf_;
  /// The rounds of each loop that are being evaluated.
  Shape starts_, counts_;
};

} // namespace wherry::mlir_import
