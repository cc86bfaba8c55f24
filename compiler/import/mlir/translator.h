// Turns a function on tensors into the graph's primitives, one operation after another.
//
// A scalar becomes a tensor of rank 0. Inside the body of a linalg operation it becomes a tensor
// with an axis for each loop instead, so one table of functions serves scalars, tensors and bodies.
#pragma once

#include "compiler/import/mlir/scalars.h"

namespace wherry::mlir_import {

/// A tensor of `shape`, whose `value` has size 1 along the axes on which it only repeats. Front
/// ends fill and broadcast whole tensors that a kernel never needs to see.
struct Compact {
  Compact() = default;
  Compact(Value value) : value(value), shape(graph::shapeOf(value)) {}
  Compact(Value value, Shape shape) : value(value), shape(std::move(shape)) {}

  Value value;
  Shape shape;
};

using Compacts = std::vector<Compact>;

class Translator {
public:
  explicit Translator(Builder& g) : g(g) {}

  /// What a region of one block returns or yields.
  Compacts run(mlir::Region& region, const Compacts& arguments);
  void translate(Operation* op);

  void bind(Value source, Compact value) { values_[source] = std::move(value); }
  Compact compact(Value source) const { return values_.at(source); }
  /// With its repeats made explicit.
  Value whole(Value source) { return whole(compact(source)); }
  Value whole(const Compact& x) { return g.broadcast(x.value, x.shape); }
  /// An integer scalar as a size.
  Size size(Value source);

  /// A scalar that repeats over `shape`.
  Compact filled(Value scalar, const Shape& shape);
  /// `x`, once its sizes are required to be those of `shape`.
  Compact conformed(const Compact& x, const Shape& shape);
  /// The int64 values start, start + 1, ... along one of `rank` axes.
  Value positions(size_t rank, size_t axis, const Size& start, const Size& count);
  /// x[indices...], for indices that broadcast with each other.
  Value elementsAt(Value x, ArrayRef<Value> indices);

  Builder& g;
  /// Whether scalars stand for all the elements of a tensor at once.
  bool inBody = false;

private:
  Compacts resultsOf(Operation* op);
  Compact elementwise(Operation* op);
  Compact constant(Operation* op);
  Compacts branch(Operation* op);
  Compacts countedLoop(Operation* op);
  Compacts whileLoop(Operation* op);
  Compacts compacts(mlir::ValueRange sources) const;
  Values wholes(const Compacts& values);

  llvm::DenseMap<Value, Compact> values_;
  /// Whether this is a branch that some elements do not take.
  bool speculating_ = false;
};

/// The result of an operation of the tensor dialect, or nothing if Wherry does not have it.
std::optional<Compact> translateTensorOp(Translator& t, Operation* op);

Compacts translateGeneric(Translator& t, Operation* op);

} // namespace wherry::mlir_import
