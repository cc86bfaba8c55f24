// The general kernel: an invocation works out one element of the result, or four neighbours, by
// itself.
#include "compiler/emit/functions.h"
#include "compiler/emit/sums.h"
#include "compiler/gpu/schedules.h"
#include "compiler/memory/place.h"

namespace wherry::gpu {

using namespace graph;

namespace {

/// The vector of what `element` gives for each lane's own indices.
Vector laneByLane(const Point& point, function_ref<Vector(const Indices&)> element) {
  Vectors scalars{element(point.at)};
  for (int lane = 1; lane < point.lanes; ++lane)
    scalars.push_back(element(with(point.at, point.axis, point.at[point.axis] + lane)));
  return Vector::assemble(scalars);
}

/// Stores the whole result, given the anchor's at each point, and adds to `name` how.
std::string storeEach(Kernel& k, const std::string& name,
                      function_ref<Vector(const Point&)> anchorAt) {
  Shape shape = shapeOf(k.layer());
  Axes order = memoryOrder(shape, placeOf(k.layer()).strides);
  if (!order.empty() && prefersWholeWords(k, order.back(), k.lanesFor(shape[order.back()]))) {
    storeWholeWords(k, anchorAt);
    k.spend(4, 64);
    return name + " by words";
  }
  k.forEachResult(true, [&](const Point& point) { k.store(point, anchorAt(point)); });
  return name;
}

bool fitsWord(const Size& size) {
  return size.range().low >= INT32_MIN && size.range().high <= INT32_MAX &&
         size.constant() == static_cast<int32_t>(size.constant());
}

/// A size as an int64. Parameters are words, so one that may not fit is worked out from its
/// symbols.
Vector wideSize(Kernel& k, const Size& size) {
  if (fitsWord(size))
    return Vector::of(k, DType::I64, k.size(size));
  auto valueOf = [&](const Size::Atom& atom) {
    if (atom.kind == Size::Atom::Symbol)
      return Vector::of(k, DType::I64,
                        k.size(atom.lateNumber() ? Size::lateSymbol(*atom.lateNumber(), atom.range)
                                                 : Size::symbol(atom.name, atom.range)));
    Vector a = wideSize(k, atom.left), b = wideSize(k, atom.right);
    if (atom.kind != Size::Atom::FloorDiv)
      return atom.kind == Size::Atom::Min ? min(a, b) : max(a, b);
    return apply(Fn::Div, {select(a < a.like(0), a - b + 1, a), b});
  };
  Vector sum = Vector::integers(k, DType::I64, size.constant());
  for (const Size::Term& term : size.terms()) {
    Vector product = sum.likeInteger(term.coefficient);
    for (const auto& atom : term.atoms)
      product = product * valueOf(*atom);
    sum = sum + product;
  }
  return sum;
}

} // namespace

void forEachOfLines(Kernel& k, Value x, int64_t axis, const Size& count,
                    function_ref<void(const Point&)> body) {
  Shape shape = shapeOf(x);
  shape[axis] = count;
  k.forEachPoint(shape, memoryOrder(shape, placeOf(x).strides), axis, 1, body);
}

bool prefersWholeWords(Kernel& k, int64_t axis, int lanes) {
  Operand out = k.operand(k.layer());
  // A software driver's atomic operations are cheap beside the loads that this takes.
  if (!k.gpu().can().alignsVectors || byteWidth(out.type) >= 4 ||
      (lanes > 1 && k.isContiguous(out, axis)) ||
      bytesSpanned(k.layer()).estimate() > countOf(k.layer()).estimate() * byteWidth(out.type) * 4)
    return false;
  return k.choices().pick("stores", std::vector<int>{!k.gpu().software, 1, 0},
                          [](int whole) { return whole ? "words" : "atomic"; });
}

void storeWholeWords(Kernel& k, function_ref<Vector(const Point&)> anchorAt) {
  Shape shape = shapeOf(k.layer());
  Place place = placeOf(k.layer());
  DType type = dtypeOf(k.layer());
  Operand bits{k.operand(k.layer()).number, byteWidth(type) == 1 ? DType::U8 : DType::U16, {1}};
  Size span = floorDiv(bytesSpanned(k.layer()), byteWidth(type)) * min(countOf(k.layer()), 1);
  Size lead = place.offset - floorDiv(place.offset, 4) * 4;
  k.forEachPoint({ceilDiv(lead + span, Size(4))}, {0}, 0, 1, [&](const Point& four) {
    // Where vectors are aligned, the address of one is rounded down, here by `lead`.
    Index at = four.at[0] * 4, first = at - k.size(lead);
    auto fill = [&](Index lane, const Vectors& old) {
      Point point{Indices(shape.size())};
      Index rest = first + lane;
      Condition isOwn = isBelow(rest, k.size(span));
      for (int64_t axis : memoryOrder(shape, place.strides)) {
        // A symbolic size that is required to be 1 has no stride either.
        if (place.strides[axis] == 0)
          continue;
        point.at[axis] = rest / k.size(place.strides[axis]);
        rest = rest - point.at[axis] * k.size(place.strides[axis]);
        isOwn = isOwn & (point.at[axis] < k.size(shape[axis]));
      }
      auto made = [&] {
        Vector value = k.evaluate(partsOf(k.layer()).back(), point, anchorAt(point));
        value = isFloat(type) ? narrowFloat(value, type) : value.convert(bits.type);
        Vector here = equal(Vector::integers(k, DType::I32, {0, 1, 2, 3}),
                            Vector::of(k, DType::I32, lane).broadcast(4));
        return Vectors{select(here, value.broadcast(4), old[0])};
      };
      return k.choose(isOwn & equal(rest, 0), made, old);
    };
    k.storeAt(bits, at, k.loop(0, 4, 1, {k.load(bits, at, 0, 4)}, fill)[0]);
  });
}

std::string scheduleMaps(Kernel& k) {
  return storeEach(k, "map", [](const Point&) { return Vector(); });
}

std::string schedule(Kernel& k, IotaOp op) {
  // A position fits a word, which is cheaper than an int64.
  bool onlyCast = llvm::all_of(op->getUsers(), [](Operation* user) {
    auto map = dyn_cast<MapOp>(user);
    return map && map.getFn() == Fn::Cast;
  });
  k.forEachResult(false, [&](const Point& point) {
    k.store(point, Vector::of(k, onlyCast ? DType::I32 : DType::I64, point.at[0]));
  });
  return "iota";
}

std::string schedule(Kernel& k, SizesOp op) {
  Shape values = op.getValues();
  // The graph requires the sizes to fit their type.
  bool wide = dtypeOf(op) != DType::I32 && !llvm::all_of(values, fitsWord);
  k.forEachResult(false, [&](const Point& point) {
    Index position = k.offset({.strides = denseStrides(shapeOf(op))}, point.at);
    Vector chosen = Vector::constant(k, wide ? DType::I64 : DType::I32, 1, 0);
    for (auto [at, value] : llvm::enumerate(values))
      chosen = select(equal(position, at),
                      wide ? wideSize(k, value) : Vector::of(k, DType::I32, k.size(value)), chosen);
    k.store(point, chosen.convert(dtypeOf(op)));
  });
  return "sizes";
}

std::string schedule(Kernel& k, PadOp op) {
  Shape before = op.getBefore(), sizes = shapeOf(op.getInput());
  Operand x = k.operand(op.getInput());
  return storeEach(k, "pad", [&](const Point& point) {
    Vector fill = scalarOf(op.getFill()) ? constantVector(k, *constantOf(op.getFill()), 1)
                                         : k.load(k.operand(op.getFill()), Point());
    auto read = [&](Indices at, int lanes) {
      Condition inside = true;
      for (size_t axis = 0; axis < at.size(); ++axis) {
        at[axis] = at[axis] - k.size(before[axis]);
        if (before[axis] != 0 || sizes[axis] != sizeOf(op, axis))
          inside = inside & isBelow(at[axis], k.size(sizes[axis]));
      }
      return k.choose(inside, [&] { return Vectors{k.load(x, {at, point.axis, lanes})}; },
                      {fill.broadcast(lanes)})[0];
    };
    bool whole = point.lanes == 1 ||
                 (before[point.axis] == 0 && sizes[point.axis] == sizeOf(op, point.axis));
    return whole ? read(point.at, point.lanes)
                 : laneByLane(point, [&](const Indices& at) { return read(at, 1); });
  });
}

std::string schedule(Kernel& k, GatherOp op) {
  int64_t axis = op.getAxis();
  Operand x = k.operand(op.getInput()), indices = k.operand(op.getIndices());
  Size length = sizeOf(op.getInput(), axis);
  return storeEach(k, "gather", [&](const Point& point) {
    auto read = [&](const Indices& at, int lanes) {
      Index position = k.position(op.getIndices(), at, length);
      return k.choose(
          0 < k.size(length),
          [&] { return Vectors{k.load(x, {with(at, axis, position), point.axis, lanes})}; },
          {Vector::constant(k, x.type, lanes, 0)})[0];
    };
    bool whole = point.lanes == 1 || (point.axis != axis && indices.strides[point.axis] == 0);
    return whole ? read(point.at, point.lanes)
                 : laneByLane(point, [&](const Indices& at) { return read(at, 1); });
  });
}

std::string schedule(Kernel& k, AccumulateOp op) {
  int64_t axis = op.getAxis();
  Operand x = k.operand(op.getInput());
  forEachOfLines(k, op.getInput(), axis, 1, [&](const Point& line) {
    foldRunning(
        k, op.getFn(), dtypeOf(op), k.size(sizeOf(op, axis)), {sizeOf(op, axis)},
        [&](Index at) { return k.load(x, {with(line.at, axis, at)}); },
        [&](Index at, Vector total) { k.store({with(line.at, axis, at)}, total); });
  });
  k.spend(sizeOf(op, axis), sizeOf(op, axis) * 4);
  return "running";
}

} // namespace wherry::gpu
