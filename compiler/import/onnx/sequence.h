// Sequences of tensors. One whose length is known while compiling is a list of values, and costs
// nothing. Any other is packed into tensors, which control flow can carry.
#pragma once

#include "compiler/import/onnx/node.h"

namespace wherry::onnx_import {

/// Items of one type and rank.
struct Packed {
  /// In `form`, a size that the items do not all share.
  static constexpr int64_t kVaries = -1;

  /// The items' elements, one item after another, each with the axis `major` outermost.
  Expr data;
  /// int64 [items, rank]
  Expr shapes;
  Shape form;
  int64_t major = 0;

  /// The items that are the first axis of `x`.
  static Packed ofStack(const Expr& x);
  /// The parts of `x` along `axis`, of which the vector `lengths` has the sizes.
  static Packed ofParts(const Expr& x, int64_t axis, const Expr& lengths);

  Size count() const { return shapes.size(0); }
  /// `position` is an int64 scalar, and is checked at run time.
  Expr at(const Expr& position) const;
  /// The items from `first` to before `end`. Nothing checks those.
  Packed between(const Size& first, const Size& end) const;
  Packed followedBy(const Packed& other) const;
  Expr concatenated(int64_t axis) const;
  Expr stacked(int64_t axis) const;
};

/// The items of `head`, and then those of `tail`.
struct Sequence {
  std::optional<Packed> head = {};
  Exprs tail = {};
  /// Not null in a loop's body that is on trial for only appending. It then stands for the items of
  /// the rounds before, and asking for those fails the trial.
  Value unread = nullptr;

  /// Input number `at`.
  static Sequence of(const Node& node, size_t at);
  /// The one that a body's argument or result stands for, or nothing if that is a tensor.
  static std::optional<Sequence> behind(const Node& node, Value value);
  Value handle(Node& node) const;

  bool isListed() const { return !head && !unread; }
  Size count() const;
  /// Throws if it is an empty list, whose type is unknown.
  Packed packed() const;
};

/// As Builder::branch(), where the results may be sequences.
Values branchOfSequences(Node& node, Value condition, llvm::function_ref<Values(bool which)> body);

/// Makes a loop of tensors, and gives its carried values and then its stacks.
using LoopMaker = llvm::function_ref<Values(const Values& initial, Builder::LoopBody body)>;
/// The same for a loop whose carried values may be sequences.
Values loopOfSequences(Node& node, const Values& initial, LoopMaker make, Builder::LoopBody body);

} // namespace wherry::onnx_import
