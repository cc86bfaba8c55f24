// The anchors whose elements depend on those before them in a row, and so are made one at a time.
#include "compiler/emit/sums.h"
#include "compiler/kernels/schedules.h"

namespace wherry {

using namespace graph;

namespace {

void forEachLine(Kernel& k, Value x, int64_t axis, const Epilogue& out, int cost,
                 function_ref<void(const View&, const Epilogue&)> body) {
  View input = k.view(x);
  Axes others = otherAxes({axis}, rankOf(x));
  k.parallel(k.size(product(pick(shapeOf(x), others))), double(countOf(x).estimate()) * cost,
             [&](Index line) { body(input.at(others, line), out.at(others, line)); });
}

/// The positions of the best elements so far, with the worst of them at the root.
class Heap {
public:
  Heap(Kernel& k, TopOp op, View line)
      : k_(k), op_(op), line_(std::move(line)),
        entries_(k.scratch(k.wordDType(), sizeOf(op, op.getAxis()))) {}

  Index operator[](Index at) const { return (entries_ + at).load().toIndex(); }
  void set(Index at, Index position) const { (entries_ + at).store(word(position)); }

  Condition precedes(Index a, Index b) {
    Vector x = element(op_.getLargest() ? b : a), y = element(op_.getLargest() ? a : b);
    auto less = [](Vector x, Vector y) {
      return ((x < y) | (isNan(y) & equal(x, x))).toCondition();
    };
    return less(x, y) | (!less(y, x) & (a < b));
  }

  /// Puts `position` at `start`, or as far below it as it belongs, in a heap of `size` entries.
  void sink(Index position, Index start, Index size) {
    // The state is the place of the hole, and the end of the entries that are still in question.
    auto hasChild = [&](const Vectors& s) { return s[0].toIndex() < s[1].toIndex() / 2; };
    Vectors end = k_.repeat({word(start), word(size)}, hasChild, [&](const Vectors& s) -> Vectors {
      Index hole = s[0].toIndex(), left = hole * 2 + 1, right = min(left + 1, size - 1);
      Index child = select(precedes((*this)[left], (*this)[right]), right, left);
      Condition sinks = precedes(position, (*this)[child]);
      k_.when(sinks, [&] { set(hole, (*this)[child]); });
      return {word(select(sinks, child, hole)), word(select(sinks, size, 0))};
    });
    set(end[0].toIndex(), position);
  }

private:
  Vector word(Index value) const { return Vector::of(k_, k_.wordDType(), value); }
  Vector element(Index position) { return line_.at(op_.getAxis(), position).pointer().load(); }

  Kernel& k_;
  TopOp op_;
  View line_;
  Pointer entries_;
};

} // namespace

std::string schedule(Kernel& k, TopOp op, const Epilogue& out) {
  int64_t axis = op.getAxis();
  forEachLine(k, op.getInput(), axis, out, /*cost=*/8, [&](const View& line, const Epilogue& to) {
    Index count = k.size(sizeOf(op, axis)), length = k.size(sizeOf(op.getInput(), axis));
    Heap heap(k, op, line);
    k.loop(count, [&](Index at) { heap.sink(count - 1 - at, count - 1 - at, count); });
    k.loop(count, select(0 < count, length, 0), 1, [&](Index position) {
      k.when(heap.precedes(position, heap[0]), [&] { heap.sink(position, 0, count); });
    });
    k.loop(count, [&](Index taken) {
      Index last = count - 1 - taken;
      to.at(axis, last).store(View::kNoAxis, 1, Vector::of(k, DType::I64, heap[0]));
      heap.sink(heap[last], 0, last);
    });
  });
  return "heap";
}

std::string schedule(Kernel& k, AccumulateOp op, const Epilogue& out) {
  int64_t axis = op.getAxis();
  forEachLine(k, op.getInput(), axis, out, /*cost=*/4, [&](const View& line, const Epilogue& to) {
    foldRunning(
        k, op.getFn(), dtypeOf(op), k.size(sizeOf(op, axis)), {sizeOf(op, axis)},
        [&](Index at) { return line.at(axis, at).pointer().load(); },
        [&](Index at, Vector total) { to.at(axis, at).store(View::kNoAxis, 1, total); });
  });
  return "running";
}

} // namespace wherry
