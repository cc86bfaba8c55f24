// Every chain of layers, at every height of band, has an estimated peak and a price in calls and
// code. For a budget, dynamic programming picks the cheapest chains that keep every step within it.
// Budgets fall a little at a time, and the first whose real arena is small enough wins.
#include "base/error.h"
#include "compiler/memory/arena.h"
#include "compiler/memory/bands.h"
#include "compiler/memory/least_memory.h"

namespace wherry::graph {
namespace {

constexpr int64_t kMaxChain = 32;
constexpr int64_t kBandCounts[] = {2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64};
/// A layer's first and last bands have kernels of their own, which cost as much as this many calls.
constexpr int64_t kLayerPrice = 16;

/// The steps from `first` to `last`, with the last advancing `rows` at a time; or one step as it
/// is.
struct Choice {
  int64_t first, last, rows, peak, price;
};
using Choices = std::vector<Choice>;

/// In order of their last steps.
Choices allChoices(Graph graph, const Processor& processor) {
  Steps steps(graph);
  Choices choices;
  for (int64_t last = 0; last < steps.size(); ++last) {
    choices.push_back({last, last, 0, steps.bytesBefore(last) + steps[last].bytes, 0});
    for (int64_t first = std::max<int64_t>(last - kMaxChain + 1, 0); first < last; ++first) {
      std::optional<Chain> chain = Chain::of(steps, first, last, processor);
      if (!chain)
        continue;
      int64_t before = chain->members.back().rows;
      for (int64_t count : kBandCounts) {
        int64_t rows = ceilDiv(chain->members.back().rows, count);
        if (rows == std::exchange(before, rows))
          continue;
        if (std::vector<Chain::Band> bands = chain->schedule(rows); !bands.empty())
          choices.push_back({first, last, rows, steps.bytesBefore(first) + chain->peakBytes(bands),
                             std::ssize(bands) + kLayerPrice * (last - first + 1)});
      }
    }
  }
  return choices;
}

int64_t leastPeak(const Choices& choices) {
  Dims least(choices.back().last + 2, INT64_MAX);
  least[0] = 0;
  for (const Choice& choice : choices)
    least[choice.last + 1] =
        std::min(least[choice.last + 1], std::max(least[choice.first], choice.peak));
  return least.back();
}

/// The cheapest that cover all steps, last first. `budget` is at least leastPeak().
Choices cheapestWithin(const Choices& choices, int64_t budget) {
  Dims price(choices.back().last + 2, INT64_MAX / 2);
  std::vector<const Choice*> ending(price.size());
  price[0] = 0;
  for (const Choice& choice : choices) {
    if (choice.peak <= budget && price[choice.first] + choice.price < price[choice.last + 1]) {
      price[choice.last + 1] = price[choice.first] + choice.price;
      ending[choice.last + 1] = &choice;
    }
  }
  Choices chosen;
  for (int64_t end = std::ssize(price) - 1; end > 0; end = chosen.back().first)
    chosen.push_back(*ending[end]);
  return chosen;
}

/// From the fewest bands to as many as help.
std::vector<Choices> ladderOf(const Choices& choices) {
  std::vector<Choices> ladder;
  if (choices.empty())
    return ladder;
  int64_t least = leastPeak(choices), peak = 0;
  for (const Choice& choice : choices)
    peak = choice.rows == 0 ? std::max(peak, choice.peak) : peak;
  while (peak > least) {
    ladder.push_back(cheapestWithin(choices, std::max(peak - peak / 16 - 1, least)));
    peak = std::ranges::max(ladder.back(), {}, &Choice::peak).peak;
  }
  return ladder;
}

/// Rewriting a chain leaves the numbers of the steps before it as they were.
void applyChoices(Graph graph, const Choices& chosen, const Processor& processor) {
  for (const Choice& choice : chosen)
    if (std::optional<Chain> chain =
            choice.rows > 0 ? Chain::of(Steps(graph), choice.first, choice.last, processor)
                            : std::nullopt)
      chain->rewrite(chain->schedule(choice.rows));
}

int64_t known(std::optional<int64_t> bytes) {
  if (!bytes)
    throw Error(ErrorKind::NeedsSizes,
                "--max-arena cannot be met, because the arena depends on the model's inputs",
                "fix or bound its sizes with --dim or --shape, or leave out --max-arena");
  return *bytes;
}

/// A finished copy of a graph, with some chains in bands.
class Trial {
public:
  Trial(Graph graph, const Choices& chosen, const Processor& processor, const ArenaGoal& goal)
      : goal_(goal), copy_(graph.clone()) {
    applyChoices(*copy_, chosen, processor);
    goal.finish(*copy_);
    tensorBytes = known(planArena(lifetimesOf(*copy_), goal.alignment).bytes);
  }

  /// Kernels add scratch space to the tensors. Only generating them tells how much, which is slow.
  int64_t totalBytes() { return known(goal_.measure(*copy_)); }

  int64_t tensorBytes;

private:
  const ArenaGoal& goal_;
  mlir::OwningOpRef<Graph> copy_;
};

} // namespace

void fitArena(Graph graph, const Processor& processor, const ArenaGoal& goal) {
  Trial plain(graph, {}, processor, goal);
  int64_t least = plain.totalBytes();
  if (least <= goal.limit)
    return;

  // What the kernels of the last trial added stands in until a trial looks as if it fits.
  int64_t added = least - plain.tensorBytes, fewest = INT64_MAX;
  std::vector<Choices> ladder = ladderOf(allChoices(graph, processor));
  const Choices* smallest = nullptr;
  for (const Choices& chosen : ladder) {
    Trial trial(graph, chosen, processor, goal);
    if (trial.tensorBytes < fewest)
      std::tie(smallest, fewest) = std::pair(&chosen, trial.tensorBytes);
    if (trial.tensorBytes + added > goal.limit)
      continue;
    int64_t total = trial.totalBytes();
    if (total <= goal.limit)
      return applyChoices(graph, chosen, processor);
    added = total - trial.tensorBytes;
  }
  if (smallest)
    least = std::min(least, Trial(graph, *smallest, processor, goal).totalBytes());
  if (least > goal.limit)
    throw Error(format("the arena does not fit in {} bytes: the least that it can be is {}",
                       goal.limit, least),
                format("use --max-arena {}, or a model with smaller inputs or layers", least));
  applyChoices(graph, *smallest, processor);
}

} // namespace wherry::graph
