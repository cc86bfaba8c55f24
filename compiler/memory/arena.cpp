// Buffers are placed largest first, each in the tightest gap among those that it is alive with.
#include "compiler/memory/arena.h"

#include "compiler/memory/place.h"

namespace wherry {
namespace {

/// For each buffer, the others whose lifetimes overlap its own.
std::vector<Dims> conflictsOf(const std::vector<Lifetime>& buffers) {
  Dims byBirth = axesBetween(0, buffers.size()), alive;
  llvm::stable_sort(byBirth,
                    [&](int64_t a, int64_t b) { return buffers[a].first < buffers[b].first; });
  std::vector<Dims> conflicts(buffers.size());
  for (int64_t buffer : byBirth) {
    std::erase_if(alive,
                  [&](int64_t other) { return buffers[other].last < buffers[buffer].first; });
    conflicts[buffer] = alive;
    for (int64_t other : alive)
      conflicts[other].push_back(buffer);
    alive.push_back(buffer);
  }
  return conflicts;
}

int64_t tightestGap(std::vector<std::pair<int64_t, int64_t>> taken, int64_t bytes) {
  llvm::sort(taken);
  int64_t end = 0, best = -1, bestGap = INT64_MAX;
  for (auto [offset, size] : taken) {
    if (int64_t gap = offset - end; gap >= bytes && gap < bestGap)
      std::tie(best, bestGap) = std::pair(end, gap);
    end = std::max(end, offset + size);
  }
  return best >= 0 ? best : end;
}

} // namespace

std::optional<int64_t> upperBound(const Size& size) {
  bool bounded = true;
  size.substitute([&](const Size::Atom& symbol) -> Size {
    bounded &= symbol.range.high < kMaxSymbolValue;
    return 1;
  });
  return bounded && size.range().high <= kMaxTensorBytes ? std::optional(size.range().high)
                                                         : std::nullopt;
}

ArenaPlan planArena(const std::vector<Lifetime>& buffers, int64_t alignment) {
  bool fixed =
      llvm::all_of(buffers, [](const Lifetime& buffer) { return upperBound(buffer.bytes); });
  ArenaPlan plan{.order = axesBetween(0, buffers.size())};
  Dims bytes;
  for (const Lifetime& buffer : buffers) {
    plan.slots.push_back(
        {roundUp(fixed ? *upperBound(buffer.bytes) : buffer.bytes, Size(alignment))});
    // A buffer that is typically empty still needs a place in the order.
    bytes.push_back(std::max(plan.slots.back().bytes.estimate(), fixed ? 0 : alignment));
  }
  llvm::stable_sort(plan.order, [&](int64_t a, int64_t b) { return bytes[a] > bytes[b]; });

  std::vector<Dims> conflicts = conflictsOf(buffers);
  std::vector<bool> placed(buffers.size());
  int64_t total = 0;
  for (int64_t buffer : plan.order) {
    std::vector<std::pair<int64_t, int64_t>> taken;
    for (int64_t other : conflicts[buffer])
      if (placed[other])
        taken.emplace_back(plan.slots[other].offset, bytes[other]);
    plan.slots[buffer].offset = tightestGap(std::move(taken), bytes[buffer]);
    placed[buffer] = true;
    total = std::max(total, plan.slots[buffer].offset + bytes[buffer]);
  }

  auto lower = [&](int64_t a, int64_t b) { return plan.slots[a].offset < plan.slots[b].offset; };
  llvm::stable_sort(plan.order, lower);
  for (int64_t buffer : plan.order)
    llvm::copy_if(conflicts[buffer], std::back_inserter(plan.slots[buffer].below),
                  [&](int64_t other) { return lower(other, buffer); });
  if (fixed)
    plan.bytes = total;
  return plan;
}

std::vector<Lifetime> lifetimesOf(Graph graph) {
  std::vector<Lifetime> buffers;
  for (const Size& bytes : graph::arenaBuffersOf(graph))
    buffers.push_back({bytes});
  int64_t step = 0;
  for (graph::LayerOp layer : graph.getOps<graph::LayerOp>()) {
    llvm::SmallVector<Value> touched = layer.getInputs();
    touched.push_back(layer);
    for (Value value : touched) {
      graph::Place place = graph::placeOf(value);
      if (place.storage != graph::Storage::Arena)
        continue;
      buffers[place.buffer].first = std::min(buffers[place.buffer].first, step);
      buffers[place.buffer].last = step;
    }
    ++step;
  }
  return buffers;
}

} // namespace wherry
