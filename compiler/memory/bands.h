// Neighbouring layers can take turns, each making a few rows of its result at a time, so that the
// tensors between them never exist whole. A layer keeps the rows that a window will need again, so
// nothing is computed twice, and every element comes from the same arithmetic as before.
#pragma once

#include "compiler/memory/steps.h"
#include "compiler/target/target.h"

namespace wherry::graph {

/// A run of steps that work row by row, with the views between them.
struct Chain {
  /// Row r of a result takes the rows from r * stride - before, over `span`.
  struct Read {
    mlir::OpOperand* use;
    int64_t source; ///< A member, or -1 for a whole tensor from outside.
    int64_t rows, stride = 1, span = 1, before = 0;

    int64_t firstFor(int64_t row) const { return row * stride - before; }
    int64_t endFor(int64_t end) const { return firstFor(end - 1) + span; }
  };

  struct Member {
    Operation* op;
    int64_t rows, rowBytes;
    int64_t granule = 1; ///< Its bands start at multiples of this.
    std::vector<Read> reads;
    bool isRead = false;  ///< By a later member.
    bool escapes = false; ///< It is read from outside, and so must be put together.
  };

  /// One turn of a member: it makes the rows from `begin` to before `end`, and then holds those
  /// from `kept` on.
  struct Band {
    int64_t member, kept, begin, end;
  };

  /// The steps from `first` to `last`, unless they cannot run in bands.
  static std::optional<Chain> of(const Steps& steps, int64_t first, int64_t last,
                                 const Processor& processor);

  /// The turns in which the last member advances `rows` at a time. None if they would be too many.
  std::vector<Band> schedule(int64_t rows) const;
  /// The most that the members hold at once, with the whole of those that escape.
  int64_t peakBytes(const std::vector<Band>& bands) const;
  /// Replaces the members by their bands.
  void rewrite(const std::vector<Band>& bands) const;

  std::vector<Member> members;
};

} // namespace wherry::graph
