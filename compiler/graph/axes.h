// Lists of axes: permutations, and how a reshape regroups them.
#pragma once

#include "base/size.h"

namespace wherry {

using Axes = std::vector<int64_t>;

/// first, first + 1, ..., end - 1
Axes axesBetween(int64_t first, int64_t end);
Axes otherAxes(const Axes& axes, size_t rank);
bool isPermutation(const Axes& order, size_t rank);
Axes inverse(const Axes& order);

/// The entries of `items` at `axes`.
template <typename T>
std::vector<T> pick(const std::vector<T>& items, const Axes& axes) {
  std::vector<T> picked;
  picked.reserve(axes.size());
  for (int64_t axis : axes)
    picked.push_back(items[axis]);
  return picked;
}

template <typename T>
std::vector<T> join(std::vector<T> first, const std::vector<T>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// Runs of axes before and after a reshape that hold the same elements.
struct ReshapeGroup {
  Axes from, to;
};

/// The finest such runs that algebra can find. Axes of size 1 are in none.
std::vector<ReshapeGroup> reshapeGroups(const Shape& from, const Shape& to);

/// The strides of a dense tensor whose axes lie in memory in `order`, outermost first.
Shape denseStrides(const Shape& shape, const Axes& order);
Shape denseStrides(const Shape& shape);

/// The order in memory that `strides` suggest. Axes of size 1 and broadcast ones come first.
Axes memoryOrder(const Shape& shape, const Shape& strides);

} // namespace wherry
