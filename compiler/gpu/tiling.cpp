#include "compiler/gpu/tiling.h"

#include "base/error.h"
#include "compiler/graph/sharing.h"

namespace wherry::gpu {
namespace {

/// The most steps of a team's member, where a team can be large enough.
constexpr int64_t kLongestFold = 1024;

/// The least tile, of `most` or fewer, that covers `size` in as few tiles as `most` does.
int64_t fittingTile(const Size& size, int64_t most) {
  int64_t known = std::max<int64_t>(size.constant(), 1);
  return size.isConstant() ? ceilDiv(known, ceilDiv(known, most)) : most;
}

} // namespace

Tiling chooseTiling(const Kernel& k, const Contraction& c) {
  const Gpu& gpu = k.gpu();
  int64_t groupSize = k.groupSize();
  Tiling t = gpu.can().widestVector < 8 || gpu.discrete ? Tiling{4, 2, 4} : Tiling{4, 1, 8};
  if (gpu.loadsAreSlow()) {
    // A load costs as much as dozens of multiplications there, and a spilt register little.
    t = {8, 4, 4};
    groupSize = std::min<int64_t>(groupSize, 8);
  } else if (gpu.software) {
    // One invocation fills a core's vector registers.
    t = {6, gpu.lanes == 16 ? 4 : 2, static_cast<int>(gpu.lanes)};
    groupSize = 1;
  }
  int64_t columns = c.columns.estimate();
  while (t.lanes > 4 && columns <= t.lanes / 2)
    t.lanes /= 2;
  if (byteWidth(c.type) == 8 || c.columns == 1)
    t.lanes = 1;
  int64_t tallest = t.rows;
  std::vector<Tiling> tiles;
  auto half = [](int64_t count) { return (count + 1) / 2; };
  for (auto [rows, vectors] : {std::pair(t.rows, t.vectors),
                               {t.rows * 2, t.vectors},
                               {t.rows, t.vectors * 2},
                               {t.rows * 2, half(t.vectors)},
                               {half(t.rows), t.vectors * 2},
                               {t.rows, half(t.vectors)},
                               {half(t.rows), t.vectors}})
    tiles.push_back({fittingTile(c.rows, rows),
                     fittingTile(ceilDiv(c.columns, Size(t.lanes)), vectors), t.lanes});
  t = k.choices().pick(
      "tile", tiles, [](const Tiling& tile) { return format("{}x{}", tile.rows, tile.columns()); });
  Dims groupSizes{groupSize, groupSize * 2, half(groupSize), groupSize * 4};
  llvm::erase_if(groupSizes, [&](int64_t size) { return size > gpu.groupSize; });
  groupSize = k.choices().pick("group", groupSizes);

  // The block that wastes least, and of those the squarest.
  // Weights are packed by blocks.
  int64_t rowTiles = graph::isSharedWeight(c.right) ? ceilDiv(graph::kRowsOfSharedWeights, tallest)
                                                    : ceilDiv(c.rows.estimate(), t.rows),
          columnTiles = ceilDiv(columns, t.columns());
  auto cost = [&](int64_t across) {
    int64_t down = groupSize / across;
    return std::pair(roundUp(rowTiles, down) * roundUp(columnTiles, across), down + across);
  };
  t.across = 1;
  for (int64_t across = 2; across <= groupSize; across *= 2)
    t.across = cost(across) <= cost(t.across) ? across : t.across;
  t.down = groupSize / t.across;

  Dims staged;
  if (t.lanes == 4 && t.down > 1 && t.across > 1)
    for (int64_t depth : {16, 8, 4})
      if (exactDiv(c.depth, depth) &&
          (t.blockRows() + t.blockColumns()) * depth * 4 <= gpu.sharedBytes)
        staged.push_back(depth);
  staged.insert(gpu.discrete ? staged.end() : staged.begin(), 0);
  t.staged = k.choices().pick("staged", staged);
  return t;
}

int64_t chooseRun(const Kernel& k, const graph::Window& window, int64_t unrolled,
                  const Size& pixels) {
  bool overlaps = unrolled > window.strides.back() && window.dilations.back() == 1;
  if (!overlaps)
    return 1;
  int64_t most = k.gpu().software ? 8 : 4;
  return k.choices().pick("pixels", {fittingTile(pixels, most), fittingTile(pixels, most / 2),
                                     fittingTile(pixels, most * 2), 1});
}

int64_t chooseQueries(const Kernel& k, const Size& queries) {
  // Where loads are dear, each key and value serves several queries.
  return k.gpu().loadsAreSlow() ? fittingTile(queries, 4) : 1;
}

TeamSize chooseTeam(const Kernel& k, const Size& loads) {
  const Gpu& gpu = k.gpu();
  // A symbolic row may turn out far longer than is typical.
  int64_t steps = loads.estimate(), most = std::min(loads.range().high, steps * 64);
  TeamSize team{1, k.groupSize()};
  auto hasRoom = [&](int64_t size) { return 2 * size * 16 <= gpu.sharedBytes; };
  while (most > team.group * kLongestFold && team.group < 256 && 2 * team.group <= gpu.groupSize &&
         hasRoom(2 * team.group))
    team.group *= 2;
  while (team.members < team.group && hasRoom(team.group) &&
         (most > team.members * kLongestFold || (!gpu.software && steps > team.members * 8)))
    team.members *= 2;
  return team;
}

} // namespace wherry::gpu
