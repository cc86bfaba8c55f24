// A beam search over which layers have run. All orders of one set leave the same bytes alive, so of
// those only the one with the lowest peak is kept.
#include "compiler/graph/axes.h"
#include "compiler/memory/least_memory.h"
#include "compiler/memory/steps.h"

#include <llvm/ADT/BitVector.h>

namespace wherry::graph {
namespace {

/// The beam narrows as the graph grows, so that the search stays about this many visits.
constexpr int64_t kMaxVisits = 1 << 24, kMaxWidth = 256;

struct Prefix {
  llvm::BitVector done;
  int64_t peak = 0, alive = 0;
};

/// A prefix of the beam, and the layer that runs next.
struct Move {
  int64_t peak, alive, step, from;
  auto operator<=>(const Move&) const = default;
};

std::vector<Move> movesFrom(const std::vector<Prefix>& beam, const Steps& steps) {
  std::vector<Move> moves;
  for (int64_t from = 0; from < std::ssize(beam); ++from) {
    const Prefix& prefix = beam[from];
    for (int64_t at = 0; at < steps.size(); ++at) {
      auto hasRun = [&](int64_t step) { return step == at || prefix.done[step]; };
      if (prefix.done[at] || !llvm::all_of(steps[at].reads, hasRun))
        continue;
      int64_t during = prefix.alive + steps[at].bytes;
      int64_t after = steps[at].readers.empty() ? prefix.alive : during;
      for (int64_t read : steps[at].reads)
        after -= llvm::all_of(steps[read].readers, hasRun) ? steps[read].bytes : 0;
      moves.push_back({std::max(prefix.peak, during), after, at, from});
    }
  }
  llvm::sort(moves);
  return moves;
}

/// Nothing if no order beats the present one.
std::optional<Dims> betterOrder(const Steps& steps) {
  int64_t present = 0;
  for (int64_t at = 0; at < steps.size(); ++at)
    present = std::max(present, steps.bytesBefore(at) + steps[at].bytes);
  // To try one step is to look at its operands' other readers.
  int64_t visitsPerTurn = 0;
  for (int64_t at = 0; at < steps.size(); ++at)
    visitsPerTurn += 1 + std::ssize(steps[at].readers) * std::ssize(steps[at].readers) / 16;
  int64_t width = std::min(kMaxVisits / steps.size() / visitsPerTurn, kMaxWidth);
  if (width == 0)
    return std::nullopt;
  std::vector<Prefix> beam{{llvm::BitVector(steps.size())}};
  std::vector<std::vector<Move>> history(steps.size());
  for (std::vector<Move>& taken : history) {
    std::vector<Prefix> next;
    llvm::DenseSet<llvm::BitVector> seen;
    for (const Move& move : movesFrom(beam, steps)) {
      if (move.peak >= present || std::ssize(next) == width)
        break;
      llvm::BitVector done = beam[move.from].done;
      if (!seen.insert(done.set(move.step)).second)
        continue;
      next.push_back({std::move(done), move.peak, move.alive});
      taken.push_back(move);
    }
    if (next.empty())
      return std::nullopt;
    beam = std::move(next);
  }
  Dims order(steps.size());
  for (int64_t at = steps.size() - 1, prefix = 0; at >= 0; prefix = history[at--][prefix].from)
    order[at] = history[at][prefix].step;
  return order;
}

} // namespace

void orderLayers(Graph graph) {
  // What follows a branch, a loop or a size that is measured may depend on it in ways that no
  // operand shows.
  if (llvm::any_of(graph.front(),
                   [](Operation& op) { return isControlFlow(&op) || isa<MeasureOp>(op); }))
    return;
  Steps steps(graph);
  std::optional<Dims> order = steps.size() > 2 ? betterOrder(steps) : std::nullopt;
  if (!order)
    return;
  // Any other operation comes as soon as its operands are there.
  llvm::DenseMap<Operation*, int64_t> turn;
  for (auto [position, step] : llvm::enumerate(*order))
    turn[steps[step].op] = position + 1;
  std::vector<Operation*> operations;
  for (Operation& op : graph.front().without_terminator()) {
    int64_t own = turn.lookup(&op);
    for (Value operand : op.getOperands())
      own = std::max(own, turn.lookup(operand.getDefiningOp()));
    turn[operations.emplace_back(&op)] = own;
  }
  llvm::stable_sort(operations, [&](Operation* a, Operation* b) { return turn[a] < turn[b]; });
  for (Operation* op : operations)
    op->moveBefore(graph.front().getTerminator());
}

} // namespace wherry::graph
