// A scatter's updates count in their order, where two have one index. There are four ways to keep
// to that. In a small one, each element of the result looks through all the updates. The others
// change a copy of the input, or a state where it lies:
//
//   at once    if the indices are known to differ
//   by claims  each update writes its number at its index with an atomic maximum, and the one that
//              finds its own there is the last
//   in order   an invocation walks all the updates of a line, and makes those at its own indices
#include "compiler/emit/functions.h"
#include "compiler/gpu/schedules.h"
#include "compiler/memory/arena.h"
#include "compiler/memory/place.h"
#include "compiler/memory/state.h"

#include <bit>

namespace wherry::gpu {

using namespace graph;

namespace {

/// Of an element and an update. So few take less time than a second launch.
constexpr int64_t kFewPairs = 1 << 16;
/// Of a line. So few take less time in order than the launches of claims.
constexpr int64_t kFewUpdates = 64;

class Scatter {
public:
  Scatter(Kernel& k, ScatterOp op)
      : k(k), op(op), axis(op.getAxis()), count(sizeOf(op.getIndices(), axis)),
        length(sizeOf(op, axis)), inState(stateWrittenBy(k.layer())), lines(shapeOf(op)) {
    lines[axis] = 1;
    for (const Size& stride : placeOf(op.getIndices()).strides)
      claimed.push_back(stride == 0 ? 1 : lines[claimed.size()]);
    claimed[axis] = length;
  }

  std::string emit() {
    if (Size pairs = countOf(op) * count;
        !inState && pairs.isConstant() && pairs.constant() <= kFewPairs)
      return byPairs();
    // A cache is mostly given a few rows, however many it may be.
    bool isCache = inState && product(lines) != 1;
    bool few = upperBound(count).value_or(isCache ? 0 : INT64_MAX) <= kFewUpdates;
    bool atOnce = areDistinct();
    bool byClaims = !atOnce && !few && !op.getFn();
    if (!atOnce && !byClaims && !upperBound(count) && !isCache)
      throw Unsupported{"works in sequence"};

    k.passes = !inState + (byClaims ? 3 : 1);
    if (!inState && k.pass == 0)
      k.forEachResult(true, [&](const Point& point) {
        k.store(point, k.load(k.operand(op.getInput()), point));
      });
    else if (byClaims)
      claim(k.pass - !inState);
    else if (atOnce)
      forEach(count, [&](const Point& update) { make(update, positionOf(update.at)); });
    else
      inOrder();
    return std::string(inState ? "scatter in place" : "scatter") + (atOnce     ? ", at once"
                                                                    : byClaims ? ", by claims"
                                                                               : "");
  }

private:
  Index positionOf(const Indices& update) { return k.position(op.getIndices(), update, length); }

  bool areDistinct() {
    const Tensor* known = constantOf(op.getIndices());
    if (count == 1 || !known || known->count() != count)
      return count == 1;
    Dims indices = known->toIntegers();
    for (int64_t& index : indices)
      index += index < 0 && length.isConstant() ? length.constant() : 0;
    llvm::sort(indices);
    return std::ranges::adjacent_find(indices) == indices.end() &&
           (indices.empty() || indices.front() >= 0);
  }

  Vector folded(Vector old, Vector value) {
    return op.getFn() ? apply(*op.getFn(), {old, value}) : value;
  }

  /// Gives an invocation to each of `places` along the axis, for each line or four of them.
  void forEach(const Size& places, function_ref<void(const Point&)> body) {
    Shape shape = lines;
    shape[axis] = places;
    Axes order = memoryOrder(shapeOf(op), placeOf(k.layer()).strides);
    int64_t inner = order.back();
    bool sharesIndex = inner != axis && claimed[inner] == 1;
    k.forEachPoint(shape, order, inner, sharesIndex ? k.lanesFor(shape[inner]) : 1, body);
  }

  void make(const Point& update, Index position, Condition wanted = true) {
    k.when(wanted & (0 < k.size(length)), [&] {
      Point to{with(update.at, axis, position), update.axis, update.lanes};
      k.store(to,
              folded(k.load(k.operand(k.layer()), to), k.load(k.operand(op.getUpdates()), update)));
    });
  }

  std::string byPairs() {
    k.forEachResult(false, [&](const Point& point) {
      auto update = [&](Index number, const Vectors& old) {
        Indices at = with(point.at, axis, number);
        return Vectors{select(equal(positionOf(at), point.at[axis]),
                              folded(old[0], k.load(k.operand(op.getUpdates()), {at})), old[0])};
      };
      Vector first = k.load(k.operand(op.getInput()), point);
      k.store(point, k.loop(0, k.size(count), 1, {first}, update)[0]);
    });
    k.spend(count, count * 4);
    return "scatter";
  }

  /// The steps clear the claims, make them, and make the updates that have won. The first leaves
  /// the checked indices after the claims, which spares the others two bindings.
  void claim(int step) {
    Shape shape = claimed;
    shape[axis] = count;
    Axes order = axesBetween(0, shape.size());
    Operand claims = k.scratch(DType::I32, product(claimed) + product(shape)), checked = claims;
    claims.strides = densePlace(Storage::Arena, 0, claimed, order).strides;
    checked.strides = densePlace(Storage::Arena, 0, shape, order).strides;
    checked.start = product(claimed);
    auto body = [&](const Point& update) {
      Index position = step == 0 ? positionOf(update.at) : k.load(checked, {update.at}).toIndex();
      if (step == 0)
        k.storeAt(checked, k.offset(checked, update.at), Vector::of(k, DType::I32, position));
      Index at = k.offset(claims, with(update.at, axis, position));
      Vector number = Vector::of(k, DType::I32, update.at[axis]);
      k.when(0 < k.size(length), [&] {
        if (step == 0)
          k.storeAt(claims, at, number.like(0));
        else if (step == 1)
          k.intrinsic(Op::StoreMax, {}, {at.value(k), number.value()}, claims.number, 4);
        else
          make(update, position, equal(k.load(claims, at), number).toCondition());
      });
    };
    step < 2 ? k.forEachPoint(shape, order, 0, 1, body) : forEach(count, body);
  }

  void inOrder() {
    // With many parts, few updates are an invocation's own, and it seldom waits for its stores.
    int64_t most = upperBound(count).value_or(0), parts = 1, unroll = most > 4096 ? 8 : 1;
    if (most > kFewUpdates)
      parts = std::bit_ceil<uint64_t>(
          std::min(ceilDiv(fullLaunchOf(k.gpu()), std::max<int64_t>(product(lines).estimate(), 1)),
                   std::min(length.estimate(), most)));
    forEach(parts, [&](const Point& line) {
      k.loop(0, k.size(count), unroll, [&](Index first) {
        for (int64_t step = 0; step < unroll; ++step) {
          Point update = line;
          update.at[axis] = step == 0 ? first : min(first + step, k.size(count) - 1);
          Index position = positionOf(update.at);
          make(update, position,
               (unroll == 1 ? true : first + step < k.size(count)) &
                   equal(position % parts, line.at[axis]));
        }
      });
    });
    k.spend(ceilDiv(count, Size(unroll)), count * 4);
  }

  Kernel& k;
  ScatterOp op;
  const int64_t axis;
  /// Of the updates and of the elements in a line.
  const Size count, length;
  const bool inState;
  /// The result's shape without the axis, and without those along which the indices repeat.
  Shape lines, claimed;
};

} // namespace

std::string schedule(Kernel& k, ScatterOp op) { return Scatter(k, op).emit(); }

} // namespace wherry::gpu
