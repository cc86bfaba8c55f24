// Every tiling that the device's limits allow is priced by what one invocation does: multiply-adds,
// loads, and its share of the bytes that its group brings in. A launch that is too small to fill
// the GPU takes as long as one that just fills it, so a small product splits its depth and then
// shrinks its tile. The same order is the one in which `wherry tune` tries the others.
#include "compiler/gpu/product_tiling.h"

#include "base/error.h"
#include "compiler/gpu/schedules.h"
#include "compiler/memory/arena.h"
#include "compiler/target/gpu_family.h"

#include <bit>
#include <cmath>

namespace wherry::gpu {
namespace {

/// In multiply-adds: an invocation's start, a row's address at a tap, the maps of a vector of the
/// result, and a barrier.
constexpr double kStart = 32, kAddress = 8, kMaps = 16, kBarrier = 16;
/// A group of twice or half the size that suits the family is taken to be this much slower.
constexpr double kOddGroup = 1.15;
/// The multiply-adds of vectors in a turn, whose code is straight.
constexpr int64_t kMostInTurn = 256;
constexpr int64_t kMostSplit = 64, kLineColumns = 16;
/// The vectors that members add up at a time. More would leave room for too few groups on a core.
constexpr int64_t kMostJoined = 4;
/// Symbolic rows are priced for both of these, as far as their range allows.
constexpr int64_t kFewRows = 8, kManyRows = 256;

struct Candidate {
  Tiling tiling;
  double cost;
  /// One that may spill registers, or that the model cannot price, is taken only if it is measured.
  bool needsProof;
  bool tooLong;
};

class Planner {
public:
  Planner(const Kernel& k, const Contraction& c, const Pace& pace)
      : gpu_(k.gpu()), traits_(traitsOf(gpu_)), c_(c), pace_(pace),
        narrowResult_(!c.store && byteWidth(graph::dtypeOf(k.layer())) < 4),
        symbolic_(!isStatic(Shape{c.batches, c.rows, c.columns})),
        inQuads_(exactDiv(c.depth, 4).has_value()), columns_(typical(c.columns)),
        depth_(typical(c.depth)), mostDepth_(upperBound(c.depth)) {
    traits_.group = std::min<int64_t>(traits_.group, std::bit_floor(uint64_t(gpu_.groupSize)));
    // Narrow integers take a row's registers to unpack, and so do codes of other than four bits.
    bool unpacks = c.blocks ? !llvm::is_contained({0, 15}, c.blocks->largestCode())
                            : !isFloat(c.type) && byteWidth(c.left.type) < 4;
    if ((unpacks || pace.isHeavy) && !gpu_.software && traits_.tileVectors == 1)
      --traits_.tileRows;
    auto rows = [&](int64_t count) {
      return std::max<int64_t>(std::clamp(count, c.rows.range().low, c.rows.range().high), 1);
    };
    samples_ = {{typical(c.batches), rows(std::max(c.rows.estimate(), kManyRows))}};
    if (symbolic_)
      samples_.push_back({std::max<int64_t>(c.batches.range().low, 1), rows(kFewRows)});
  }

  /// The default first, and then the cheapest.
  std::vector<Tiling> ranked() const {
    std::vector<Candidate> all;
    for (const Tiling& tile : tiles())
      for (int64_t group : {traits_.group, traits_.group * 2, traits_.group / 2, traits_.group * 4})
        if (group >= 1 && group <= gpu_.groupSize)
          addGroups(tile, group, all);
    if (!llvm::all_of(all, std::mem_fn(&Candidate::tooLong)))
      llvm::erase_if(all, std::mem_fn(&Candidate::tooLong));
    llvm::stable_sort(all, [](const Candidate& a, const Candidate& b) { return a.cost < b.cost; });
    auto best = llvm::find_if_not(all, std::mem_fn(&Candidate::needsProof));
    if (best != all.end())
      std::rotate(all.begin(), best, best + 1);
    std::vector<Tiling> tilings(all.size());
    llvm::transform(all, tilings.begin(), std::mem_fn(&Candidate::tiling));
    return tilings;
  }

private:
  struct Sample {
    int64_t batches, rows;
  };

  static int64_t typical(const Size& size) { return std::max<int64_t>(size.estimate(), 1); }

  std::vector<Tiling> tiles() const {
    int lanes = gpu_.software && !gpu_.loadsAreSlow() ? int(gpu_.lanes) : 4;
    while (lanes > 4 && columns_ <= lanes / 2)
      lanes /= 2;
    if (byteWidth(c_.type) == 8 || c_.columns == 1)
      lanes = 1;
    std::vector<Tiling> all;
    auto add = [&](const Tiling& tile) {
      auto same = [&](const Tiling& t) {
        return t.rows == tile.rows && t.columns() == tile.columns();
      };
      if (llvm::none_of(all, same))
        all.push_back(tile);
    };
    for (int64_t rows = traits_.tileRows * 2; rows > 0; rows = rows == 3 ? 2 : rows / 2)
      for (int64_t vectors = traits_.tileVectors * 2; vectors > 0; vectors /= 2)
        if (rows * vectors <= 2 * traits_.tileRows * traits_.tileVectors)
          add({evenShare(c_.rows, rows), evenShare(ceilDiv(c_.columns, Size(lanes)), vectors),
               lanes});
    // Less than a word of the result could only be stored with atomics.
    if (!narrowResult_ && !gpu_.software)
      add({1, 1, 1});
    return all;
  }

  void addGroups(Tiling t, int64_t group, std::vector<Candidate>& all) const {
    int64_t steps = pace_.stretch;
    while (steps > 4 && steps * t.rows * t.vectors > kMostInTurn)
      steps /= 2;
    int64_t count = t.rows * t.vectors, bytes = t.lanes * std::max<int64_t>(byteWidth(c_.type), 4);
    t.joined = std::clamp<int64_t>(gpu_.sharedBytes / 4 / (group * bytes), 1, kMostJoined);
    while (count % t.joined != 0)
      --t.joined;
    int64_t turns = std::max<int64_t>(ceilDiv(mostDepth_.value_or(depth_), steps), 1);
    for (t.split = 1; t.split <= std::min({group, kMostSplit, 2 * std::max(turns, c_.taps) - 1});
         t.split *= 2) {
      bool tapsAreEvener = roundUp(c_.taps, t.split) * turns < roundUp(turns, t.split) * c_.taps;
      for (t.across = group / t.split; t.across > 0; t.across /= 2) {
        t.down = group / t.split / t.across;
        t.staged = false;
        t.splitsTaps = tapsAreEvener;
        t.steps = steps;
        t.adapts = symbolic_ && t.split > 1 && !gpu_.software;
        add(t, all);
        t.staged = true;
        t.adapts = t.splitsTaps = false;
        if (t.lanes == 4 && inQuads_ && t.down > 1 && t.across > 1 && t.split < 2 * turns)
          for (t.steps = 16; t.steps >= 4; t.steps /= 2)
            if (t.steps == 4 || t.steps * t.split <= depth_)
              add(t, all);
      }
    }
  }

  /// The vectors that an invocation holds on their way to shared memory.
  static int64_t inFlight(const Tiling& t) {
    int64_t quads = t.steps * t.split / 4;
    return t.staged ? ceilDiv(t.blockRows() * quads, t.group()) +
                          ceilDiv(t.blockColumns() * quads, t.group())
                    : 0;
  }

  int64_t sharedBytes(const Tiling& t) const {
    int64_t elements = t.staged ? (t.stagedRows() + t.blockColumns()) * t.steps * t.split : 0;
    elements += t.split > 1 ? t.group() * t.joined * t.lanes : 0;
    return elements * std::max<int64_t>(byteWidth(c_.type), 4);
  }

  void add(const Tiling& t, std::vector<Candidate>& all) const {
    if (sharedBytes(t) > gpu_.sharedBytes || inFlight(t) > 8)
      return;
    double cost = 0;
    for (const Sample& sample : samples_)
      cost += costOf(t, sample);
    cost *= std::pow(kOddGroup, std::abs(std::log2(double(t.group()) / double(traits_.group))));
    all.push_back({t, cost, needsProof(t),
                   mostDepth_ && roundsOf(t, *mostDepth_, c_.taps) > gpu_.can().mostRounds});
  }

  bool needsProof(const Tiling& t) const {
    if (t.rows > traits_.tileRows || t.vectors > traits_.tileVectors ||
        (t.staged && !traits_.stages))
      return true;
    if (gpu_.software)
      return t.group() != traits_.group || t.split > 1;
    // A core needs a second group to work on while the first waits at a barrier.
    if (sharedBytes(t) > std::max(gpu_.sharedBytes / 2, Gpu().sharedBytes))
      return true;
    // A long sum keeps a total beside each of its tile's registers.
    int64_t terms = mostDepth_.value_or(INT32_MAX) * (t.staged ? c_.taps : 1) /
                    (t.splitsTaps ? 1 : t.leastSplit());
    int64_t copies = isFloat(c_.type) && terms > SumLength().mostAtOnce ? 2 : 1;
    int64_t most = traits_.tileRows * traits_.tileVectors;
    // Without staging, only other invocations hide a load's time, and large tiles leave too few.
    most /= traits_.stages && !t.staged ? 2 : 1;
    return copies * t.rows * t.vectors > most || inFlight(t) > 4;
  }

  /// Of a step of the depth, for one invocation.
  double stepCost(const Tiling& t, int64_t rows) const {
    double tiles = double(t.down * t.across), load = traits_.loadCost;
    double masks = c_.taps > 1 ? 1 : 0, decoding = double(pace_.decoding);
    double cost = double(t.rows * t.columns());
    double columns = double(std::min(std::max(t.blockColumns(), kLineColumns), columns_));
    double bytes = 4 * double(std::min(t.blockRows(), rows)) + (c_.blocks ? 1 : 4) * columns;
    cost += traits_.byteCost * bytes / tiles;
    if (!t.staged)
      return cost + double(t.rows) * (load / pace_.left + masks) +
             double(t.vectors) * (c_.blocks ? load / 4 : load) + double(t.columns()) * decoding;
    double fetches = double(t.blockRows()) * (load / 4 + masks) +
                     double(t.blockColumns()) * (load / 4 + decoding);
    return cost + (double(t.rows) / 4 + double(t.vectors)) * load / 4 + 1.5 * fetches / tiles +
           2 * kBarrier / double(t.steps);
  }

  double costOf(Tiling t, const Sample& sample) const {
    int64_t tiles = sample.batches * ceilDiv(sample.rows, t.rows) * ceilDiv(columns_, t.columns());
    bool joins = t.split > 1;
    while (t.adapts && t.split > 1 && tiles >= traits_.fullLaunch / (t.split / 2)) {
      t.split /= 2;
      t.down *= 2;
    }
    int64_t count = t.rows * t.vectors, parts = joins ? count / t.joined : 1,
            stored = parts * ceilDiv(count / parts, t.split);
    int64_t taps = ceilDiv(c_.taps, t.splitsTaps ? t.split : 1),
            turns = ceilDiv(depth_, t.steps * (t.splitsTaps ? 1 : t.split));
    double each = kStart + kAddress * double(taps * t.rows) +
                  double(taps * turns * t.steps) * stepCost(t, sample.rows) +
                  double(stored) * (kMaps + 2 * traits_.loadCost);
    if (joins)
      each += kBarrier * double(2 * parts - 1) +
              double(count + stored * t.split) * traits_.loadCost / (traits_.stages ? 4 : 1);
    double invocations = double(sample.batches) * double(ceilDiv(sample.rows, t.blockRows())) *
                         double(ceilDiv(columns_, t.blockColumns()) * t.group());
    // Work that fills a gap is not quite free: it takes power, and the memory's time.
    return each * (std::max(invocations, double(traits_.fullLaunch)) + invocations / 8);
  }

  const Gpu& gpu_;
  GpuTraits traits_;
  const Contraction& c_;
  const Pace& pace_;
  bool narrowResult_, symbolic_, inQuads_;
  int64_t columns_, depth_;
  std::optional<int64_t> mostDepth_;
  std::vector<Sample> samples_;
};

/// One or two numbers, as in "64" and "4x8".
using Answer = std::pair<int64_t, int64_t>;

constexpr struct {
  const char* name;
  Answer (*of)(const Tiling&);
} kQuestions[] = {
    {"tile", [](const Tiling& t) { return Answer(t.rows, t.columns()); }},
    {"split", [](const Tiling& t) { return Answer(t.split, 0); }},
    {"group", [](const Tiling& t) { return Answer(t.group(), 0); }},
    {"shape", [](const Tiling& t) { return Answer(t.down, t.across); }},
    {"staged", [](const Tiling& t) { return Answer(t.staged ? t.steps : 0, 0); }},
};

} // namespace

Tiling chooseTiling(const Kernel& k, const Contraction& c, const Pace& pace) {
  std::vector<Tiling> tilings = Planner(k, c, pace).ranked();
  for (const auto& question : kQuestions) {
    std::vector<Answer> answers;
    for (const Tiling& t : tilings)
      if (!llvm::is_contained(answers, question.of(t)))
        answers.push_back(question.of(t));
    Answer taken = k.choices().pick(question.name, answers, [](const Answer& answer) {
      return answer.second ? format("{}x{}", answer.first, answer.second)
                           : std::to_string(answer.first);
    });
    llvm::erase_if(tilings, [&](const Tiling& t) { return question.of(t) != taken; });
  }
  return tilings.front();
}

Size growthOf(const Tiling& t, const Contraction& c, const Gpu& gpu) {
  Size growth = 1;
  if (!t.adapts)
    return growth;
  Size tiles = c.batches * ceilDiv(c.rows, Size(t.rows)) * ceilDiv(c.columns, Size(t.columns()));
  // It doubles for each halving of the split that still leaves the launch full.
  for (int64_t added = 1; added < t.split; added *= 2)
    growth += min(floorDiv(tiles, traitsOf(gpu).fullLaunch / (t.split / added / 2)), 1) * added;
  return growth;
}

} // namespace wherry::gpu
