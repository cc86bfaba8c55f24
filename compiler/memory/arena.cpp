// Buffers are placed largest first, each in the tightest gap among those that it is alive with.
#include "compiler/memory/arena.h"

#include "compiler/memory/footprint.h"
#include "compiler/memory/place.h"

#include <utility>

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

struct Placement {
  Dims offsets;
  int64_t total = 0;
};

Placement place(const Dims& order, const Dims& bytes, const std::vector<Dims>& conflicts) {
  Placement placement{Dims(order.size(), -1)};
  Dims& offsets = placement.offsets;
  for (int64_t buffer : order) {
    std::vector<std::pair<int64_t, int64_t>> taken;
    for (int64_t other : conflicts[buffer])
      if (offsets[other] >= 0)
        taken.emplace_back(offsets[other], bytes[other]);
    offsets[buffer] = tightestGap(std::move(taken), bytes[buffer]);
    placement.total = std::max(placement.total, offsets[buffer] + bytes[buffer]);
  }
  return placement;
}

/// The most bytes that are ever alive together, which no placement can beat.
int64_t peakOf(const std::vector<Lifetime>& buffers, const Dims& bytes) {
  std::map<int64_t, int64_t> changes;
  for (auto [buffer, size] : llvm::zip(buffers, bytes)) {
    changes[buffer.first] += buffer.last >= 0 ? size : 0;
    changes[buffer.last + 1] -= buffer.last >= 0 ? size : 0;
  }
  int64_t alive = 0, peak = 0;
  for (int64_t change : llvm::make_second_range(changes))
    peak = std::max(peak, alive += change);
  return peak;
}

/// Largest first can leave gaps that nothing fills. So the buffers that end up highest go first in
/// the next attempt, for a bounded amount of work.
Placement tightened(Placement best, Dims order, const std::vector<Lifetime>& buffers,
                    const Dims& bytes, const std::vector<Dims>& conflicts) {
  constexpr int64_t kMaxAttempts = 64, kMaxWork = 1 << 20;
  int64_t peak = peakOf(buffers, bytes), work = 1;
  for (const Dims& others : conflicts)
    work += std::ssize(others) + 1;
  Placement last = best;
  for (int64_t left = std::min(kMaxWork / work, kMaxAttempts); left > 0 && best.total > peak;
       --left) {
    std::ranges::stable_partition(
        order, [&](int64_t buffer) { return last.offsets[buffer] + bytes[buffer] == last.total; });
    last = place(order, bytes, conflicts);
    if (last.total < best.total)
      best = last;
  }
  return best;
}

/// A bound above this is probably far above what real data gives.
constexpr int64_t kMaxLateBytes = 1 << 20;

std::optional<Size> plannedBytesOf(const Lifetime& buffer) {
  return buffer.inBranch && !upperBound(buffer.bytes) ? std::nullopt : plannedBytes(buffer.bytes);
}

/// Gives each buffer that needs one the first pocket that is free throughout its life.
void assignPockets(ArenaPlan& plan, const std::vector<Lifetime>& buffers,
                   const std::vector<Dims>& conflicts) {
  for (auto [buffer, others, slot] : llvm::zip(buffers, conflicts, plan.slots)) {
    if (plannedBytesOf(buffer))
      continue;
    std::set<std::optional<int64_t>> taken;
    for (int64_t other : others)
      taken.insert(plan.slots[other].pocket);
    for (slot.pocket = 0; taken.contains(slot.pocket);)
      ++*slot.pocket;
    plan.pockets = std::max(plan.pockets, *slot.pocket + 1);
  }
}

class LifetimeWalk {
public:
  explicit LifetimeWalk(Graph graph) {
    for (const Size& bytes : graph::arenaBuffersOf(graph))
      buffers.push_back({bytes});
    walk(graph.front());
  }

  std::vector<Lifetime> buffers;
  std::vector<std::pair<Operation*, int64_t>> layerSteps;

private:
  void touch(mlir::ValueRange values) {
    for (Value value : values) {
      graph::Place place = graph::placeOf(value);
      if (place.storage != graph::Storage::Arena)
        continue;
      if (buffers[place.buffer].last < 0)
        buffers[place.buffer].inBranch = branches_ > 0;
      buffers[place.buffer].first = std::min(buffers[place.buffer].first, step_);
      buffers[place.buffer].last = step_;
      touched_.push_back(place.buffer);
    }
  }

  void walk(mlir::Block& block) {
    for (Operation& op : block) {
      if (graph::isView(&op) || isa<graph::ConstantOp, graph::ConcatOp>(op))
        continue;
      auto layer = dyn_cast<graph::LayerOp>(op);
      touch(layer ? mlir::ValueRange(layer.getInputs()) : mlir::ValueRange(op.getOperands()));
      touch(op.getResults());
      int64_t start = step_++;
      if (layer)
        layerSteps.emplace_back(layer, start);
      if (!graph::isControlFlow(&op))
        continue;
      size_t earlier = touched_.size();
      branches_ += isa<graph::IfOp>(op);
      for (mlir::Region& region : op.getRegions())
        walk(region.front());
      branches_ -= isa<graph::IfOp>(op);
      touch(op.getResults());
      // What a loop takes from outside is read again in the next round.
      for (int64_t buffer : llvm::drop_begin(touched_, earlier))
        if (isa<graph::LoopOp>(op) && buffers[buffer].first <= start)
          buffers[buffer].last = step_;
      ++step_;
    }
  }

  int64_t step_ = 0;
  int branches_ = 0; ///< How many the walk is inside.
  Dims touched_;
};

} // namespace

std::optional<int64_t> upperBound(const Size& size) {
  bool bounded = true;
  size.forEachSymbol(
      [&](const Size::Atom& symbol) { bounded &= symbol.range.high < kMaxSymbolValue; });
  return bounded && size.range().high <= kMaxTensorBytes ? std::optional(size.range().high)
                                                         : std::nullopt;
}

std::optional<Size> plannedBytes(const Size& size) {
  if (!size.isLate())
    return size;
  std::optional<int64_t> most = upperBound(size);
  return most && *most <= kMaxLateBytes ? std::optional<Size>(*most) : std::nullopt;
}

ArenaPlan planArena(const std::vector<Lifetime>& buffers, int64_t alignment) {
  Shape sizes;
  for (const Lifetime& buffer : buffers)
    sizes.push_back(plannedBytesOf(buffer).value_or(0));
  bool fixed = llvm::all_of(sizes, [](const Size& size) { return upperBound(size); });
  ArenaPlan plan{.order = axesBetween(0, buffers.size())};
  Dims bytes;
  for (const Size& size : sizes) {
    plan.slots.push_back({roundUp(fixed ? *upperBound(size) : size, Size(alignment))});
    // A buffer that is typically empty still needs a place in the order.
    bytes.push_back(std::max(plan.slots.back().bytes.estimate(), fixed ? 0 : alignment));
  }
  llvm::stable_sort(plan.order, [&](int64_t a, int64_t b) { return bytes[a] > bytes[b]; });

  std::vector<Dims> conflicts = conflictsOf(buffers);
  assignPockets(plan, buffers, conflicts);
  Placement best = place(plan.order, bytes, conflicts);
  if (fixed)
    best = tightened(best, plan.order, buffers, bytes, conflicts);
  for (auto [slot, offset] : llvm::zip(plan.slots, best.offsets))
    slot.offset = offset;

  auto lower = [&](int64_t a, int64_t b) { return plan.slots[a].offset < plan.slots[b].offset; };
  llvm::stable_sort(plan.order, lower);
  // A model repeats its blocks, so few offsets need working out at run time.
  std::map<std::pair<std::set<int64_t>, std::string>, int64_t> twins;
  std::vector<Dims> allBelow(buffers.size());
  Dims coveredFor(buffers.size(), -1);
  for (int64_t buffer : plan.order) {
    ArenaPlan::Slot& slot = plan.slots[buffer];
    for (int64_t other : conflicts[buffer])
      if (lower(other, buffer) && !slot.pocket && !plan.slots[other].pocket)
        allBelow[buffer].push_back(plan.slots[other].twin);
    // One that lies below another of these cannot be the highest. Long-lived buffers would
    // otherwise make the code that lays the arena out grow with the square of the model.
    llvm::stable_sort(allBelow[buffer], [&](int64_t a, int64_t b) { return lower(b, a); });
    std::set<int64_t> below;
    for (int64_t other : allBelow[buffer]) {
      bool isNew = std::exchange(coveredFor[other], buffer) != buffer;
      if (isNew)
        below.insert(other);
      for (int64_t under : isNew ? allBelow[other] : plan.slots[other].below)
        coveredFor[under] = buffer;
    }
    slot.below.assign(below.begin(), below.end());
    slot.twin = twins.try_emplace({below, slot.bytes.text()}, buffer).first->second;
  }
  std::erase_if(plan.order, [&](int64_t buffer) { return plan.slots[buffer].twin != buffer; });
  if (fixed)
    plan.bytes = best.total;
  return plan;
}

std::vector<Lifetime> lifetimesOf(Graph graph) { return LifetimeWalk(graph).buffers; }

llvm::DenseMap<Operation*, Size> liveBytesOf(Graph graph) {
  LifetimeWalk walk(graph);
  std::map<int64_t, Size> changes;
  for (const Lifetime& buffer : walk.buffers)
    if (std::optional<Size> bytes = plannedBytes(buffer.bytes); bytes && buffer.last >= 0) {
      changes[buffer.first] += *bytes;
      changes[buffer.last + 1] += -*bytes;
    }
  llvm::DenseMap<Operation*, Size> live;
  Size total;
  auto next = changes.begin();
  for (auto [layer, step] : walk.layerSteps) {
    for (; next != changes.end() && next->first <= step; ++next)
      total += next->second;
    live[layer] = total;
  }
  return live;
}

} // namespace wherry
