#include "compiler/gpu/tiling.h"

#include "base/error.h"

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
