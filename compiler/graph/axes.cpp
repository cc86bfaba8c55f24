#include "compiler/graph/axes.h"

#include <llvm/ADT/STLExtras.h>

#include <algorithm>
#include <numeric>

namespace wherry {
namespace {

Axes axesWithExtent(const Shape& shape) {
  Axes axes = axesBetween(0, shape.size());
  std::erase_if(axes, [&](int64_t axis) { return shape[axis] == 1; });
  return axes;
}

} // namespace

Axes axesBetween(int64_t first, int64_t end) {
  Axes axes(std::max<int64_t>(end - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Axes otherAxes(const Axes& axes, size_t rank) {
  Axes others = axesBetween(0, rank);
  for (int64_t axis : axes)
    std::erase(others, axis);
  return others;
}

bool isPermutation(const Axes& order, size_t rank) {
  return order.size() == rank && otherAxes(order, rank).empty();
}

Axes inverse(const Axes& order) {
  Axes result(order.size());
  for (size_t at = 0; at < order.size(); ++at)
    result[order[at]] = at;
  return result;
}

std::vector<ReshapeGroup> reshapeGroups(const Shape& from, const Shape& to) {
  Axes left = axesWithExtent(from), right = axesWithExtent(to);
  std::vector<ReshapeGroup> groups;
  Size taken = 1, given = 1;
  for (size_t i = 0, j = 0; i < left.size() || j < right.size();) {
    if (taken == given) {
      groups.emplace_back();
      taken = given = 1;
    }
    if (j == right.size() || (i < left.size() && taken.estimate() <= given.estimate())) {
      taken *= from[left[i]];
      groups.back().from.push_back(left[i++]);
    } else {
      given *= to[right[j]];
      groups.back().to.push_back(right[j++]);
    }
  }
  return groups;
}

Shape denseStrides(const Shape& shape, const Axes& order) {
  Shape strides(shape.size());
  Size stride = 1;
  for (int64_t axis : llvm::reverse(order)) {
    strides[axis] = stride;
    stride *= shape[axis];
  }
  return strides;
}

Shape denseStrides(const Shape& shape) { return denseStrides(shape, axesBetween(0, shape.size())); }

Axes memoryOrder(const Shape& shape, const Shape& strides) {
  Dims keys;
  for (size_t axis = 0; axis < shape.size(); ++axis)
    keys.push_back(shape[axis] == 1 || strides[axis] == 0 ? INT64_MAX
                                                          : std::abs(strides[axis].estimate()));
  Axes order = axesBetween(0, shape.size());
  std::stable_sort(order.begin(), order.end(),
                   [&](int64_t a, int64_t b) { return keys[a] > keys[b]; });
  return order;
}

} // namespace wherry
