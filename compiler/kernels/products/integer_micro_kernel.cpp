// The micro-kernel of narrow integers. A step is one group of the depth.
#include "compiler/emit/integers.h"
#include "compiler/emit/lanes.h"
#include "compiler/kernels/products/micro_kernel.h"

namespace wherry {
namespace {

class IntegerSteps {
public:
  IntegerSteps(const Kernel& k, const Dot& d, ArrayRef<Pointer> rows, Index stride,
               const Panel& right)
      : d(d), rows(rows), stride(stride), right(right),
        byLane(k.processor().multiplyByLane && stride.is(1) && d.sum == DType::I32) {}

  /// How many steps a round of the loop takes.
  int unroll() const {
    // A whole register of each row is loaded, and each step takes its lanes.
    if (byLane)
      return d.group > 1 ? 16 / d.group : 8;
    return d.group > 4 ? 2 : 4;
  }

  /// Adds `steps` steps, whose rows of the panel start at `first` and whose left elements at
  /// `start`. A lone step may have only `readable` of those.
  Vectors add(Tile sums, Index first, Index start, int steps, int64_t readable) const {
    Panel panel = right.from(first);
    if (steps > 1)
      panel.prefetchAhead(steps);
    Vectors runs;
    for (const Pointer& row : byLane&& steps == unroll() ? rows : ArrayRef<Pointer>())
      runs.push_back(inRegister((row + start).load(steps * d.group)));
    for (int step = 0; step < steps; ++step) {
      auto left = [&](int r) {
        r = std::min<int>(r, rows.size() - 1);
        if (!runs.empty())
          return someLanes(runs[r], step * d.group, d.group);
        return inRegister((rows[r] + (start + step * d.group) * stride).load({d.group, readable}));
      };
      Vectors w = loadWeights(panel.from(step), sums.vectors());
      if (d.squares) {
        addSquares(sums, w, left);
        continue;
      }
      for (int r = 0; r < sums.rows(); ++r) {
        Vector x = runs.empty() ? repeated(left(r), d.lanes) : laneOf(runs[r], step);
        for (int v = 0; v < sums.vectors(); ++v)
          sums(r, v) = dot(sums(r, v), x, w[v]);
      }
    }
    return sums.values;
  }

private:
  /// Instructions that do not take bytes take 16-bit values.
  Vector inRegister(Vector x) const {
    bool bytes = d.group >= 4 && byteWidth(d.left) == 1 && (d.group != 8 || d.squares);
    return bytes || d.lanes * d.group == 1 ? x : x.convert(DType::I16);
  }

  Vector laneOf(Vector run, int step) const {
    if (d.group == 1)
      return run.lane(step).broadcast(d.lanes);
    return reinterpret(reinterpret(run, DType::I32).lane(step).broadcast(d.lanes), run.type());
  }

  Vectors loadWeights(const Panel& panel, int vectors) const {
    int width = d.lanes * d.group;
    // NEON widens half a register at a time, which is two vectors of sums.
    int together = byLane && d.group == 1 ? 2 : 1;
    Vectors w;
    for (int v = 0; v < vectors; v += together) {
      int count = std::min(together, vectors - v);
      Lanes lanes(count * width, max(min(panel.readable - v * width, count * width), 0));
      Vector loaded = inRegister((panel.data + v * width).load(lanes));
      for (int part = 0; part < count; ++part)
        w.push_back(someLanes(loaded, part * width, width));
    }
    return w;
  }

  /// Of two rows' sums, the first holds both rows of two columns, and the second of the next two.
  static void addSquares(Tile& sums, const Vectors& w, function_ref<Vector(int)> left) {
    for (int r = 0; r < sums.rows(); r += 2) {
      Vector x = concatenate({left(r), left(r + 1)});
      for (int v = 0; v < sums.vectors(); ++v)
        for (int half : {0, 1})
          sums(r + half, v) = dotSquare(sums(r + half, v), x, someLanes(w[v], 16 * half, 16));
    }
  }

  const Dot& d;
  ArrayRef<Pointer> rows;
  Index stride;
  const Panel& right;
  bool byLane;
};

} // namespace

Tile multiplyIntegersInto(Kernel& k, const Dot& dot, Tile tile, ArrayRef<Pointer> rows,
                          Index stride, const Size& depth, int64_t readable, const Panel& right) {
  IntegerSteps steps(k, dot, rows, stride, right);
  auto add = [&](Index first, int count, Vectors sums) {
    return steps.add(tile.with(std::move(sums)), first, first * dot.group, count, dot.group);
  };
  Groups groups{dot.group, depth.constant(), readable};
  Size regular = dot.group == 1 ? depth : groups.regular();
  int unroll = steps.unroll();
  Index whole = k.size(floorDiv(regular, unroll) * unroll), rest = k.size(regular) - whole;
  Vectors sums = k.loop(0, whole, unroll, tile.values,
                        [&](Index at, Vectors sums) { return add(at, unroll, std::move(sums)); });
  if (rest.known())
    sums = add(whole, rest.constant(), sums);
  else
    sums = k.loop(whole, k.size(regular), 1, sums,
                  [&](Index at, Vectors sums) { return add(at, 1, std::move(sums)); });
  if (int64_t last = groups.regular(); dot.group > 1 && last < groups.count())
    sums = steps.add(tile.with(sums), last, groups.startOf(last), 1,
                     std::min<int64_t>(readable, dot.group));
  return tile.with(sums);
}

Tile unfoldSquares(Tile sums) {
  for (int r = 0; r < sums.rows(); r += 2) {
    for (int v = 0; v < sums.vectors(); ++v) {
      Vector first = sums(r, v), second = sums(r + 1, v);
      sums(r, v) = pickLanes(first, second, {0, 1, 4, 5});
      sums(r + 1, v) = pickLanes(first, second, {2, 3, 6, 7});
    }
  }
  return sums;
}

} // namespace wherry
