#include "compiler/import/mlir/loop_nest.h"

#include <llvm/Support/SaveAndRestore.h>

namespace wherry::mlir_import {

using namespace graph;
using mlir::AffineDimExpr;
using mlir::AffineExpr;
using mlir::AffineMap;

namespace {

/// No step or offset is larger, which keeps their products from overflowing.
constexpr int64_t kMaxStep = INT32_MAX;

bool addTerms(AffineExpr expression, int64_t scale, Subscript& sum) {
  if (auto loop = dyn_cast<AffineDimExpr>(expression)) {
    sum.steps[loop.getPosition()] += scale;
    if (sum.steps[loop.getPosition()] == 0)
      sum.steps.erase(loop.getPosition());
    return true;
  }
  auto pair = dyn_cast<mlir::AffineBinaryOpExpr>(expression);
  if (pair && pair.getKind() == mlir::AffineExprKind::Add)
    return addTerms(pair.getLHS(), scale, sum) && addTerms(pair.getRHS(), scale, sum);
  auto constant = dyn_cast<mlir::AffineConstantExpr>(pair ? pair.getRHS() : expression);
  if (!constant || llvm::MulOverflow(scale, constant.getValue(), scale) || scale > kMaxStep ||
      scale < -kMaxStep)
    return false;
  if (pair)
    return pair.getKind() == mlir::AffineExprKind::Mul && addTerms(pair.getLHS(), scale, sum);
  sum.offset += scale;
  return true;
}

/// The loop of each axis, or -1 where the subscript is anything else.
Axes loopsOf(AffineMap map) {
  Axes loops;
  for (AffineExpr expression : map.getResults())
    loops.push_back(isa<AffineDimExpr>(expression)
                        ? int64_t{cast<AffineDimExpr>(expression).getPosition()}
                        : -1);
  return loops;
}

Axes withoutGaps(Axes loops) {
  std::erase(loops, -1);
  return loops;
}

/// The order that sorts `axes`.
Axes sortingOrder(const Axes& axes) {
  Axes order = axesBetween(0, axes.size());
  llvm::sort(order, [&](int64_t a, int64_t b) { return axes[a] < axes[b]; });
  return order;
}

} // namespace

std::optional<Subscript> subscriptOf(AffineExpr expression) {
  Subscript subscript;
  return addTerms(expression, 1, subscript) ? std::optional(subscript) : std::nullopt;
}

LoopNest::LoopNest(Translator& t, Operation* op)
    : t(t), g(t.g), op(op), body(op->getRegion(0).front()),
      inputs(op->getNumOperands() - op->getNumResults()) {
  for (auto map :
       op->getAttrOfType<mlir::ArrayAttr>("indexing_maps").getAsValueRange<mlir::AffineMapAttr>())
    maps.push_back(map);
  renumberLoops();
  findExtents();
  starts_.assign(extents.size(), 0);
  counts_ = extents;
}

void LoopNest::renumberLoops() {
  size_t loops = maps[0].getNumDims();
  Axes kept = withoutGaps(loopsOf(maps[inputs]));
  for (size_t output = inputs; output < maps.size(); ++output) {
    bool isPlain = maps[output].isProjectedPermutation(/*allowZeroInResults=*/true) &&
                   std::ranges::is_permutation(withoutGaps(loopsOf(maps[output])), kept);
    for (auto [loop, size] : llvm::zip(loopsOf(maps[output]), operand(output).shape))
      isPlain &= loop >= 0 || size == 1;
    if (!isPlain)
      throw Error(format("an output is indexed by {}", textOf(maps[output])),
                  "index every output by the same loops, each alone and once");
  }
  parallel = axesBetween(0, kept.size());
  reducing = axesBetween(kept.size(), loops);
  numberOf_ = inverse(join(kept, otherAxes(kept, loops)));
  llvm::SmallVector<AffineExpr> renumbered;
  for (int64_t number : numberOf_)
    renumbered.push_back(mlir::getAffineDimExpr(number, op->getContext()));
  for (AffineMap& map : maps)
    map = map.replaceDimsAndSymbols(renumbered, {}, loops, 0);
}

void LoopNest::findExtents() {
  std::string problem = "its operands' shapes do not fit:";
  for (size_t number = 0; number < maps.size(); ++number)
    problem += " " + toString(operand(number).shape);
  std::vector<std::optional<Size>> found(numberOf_.size());
  for (auto [number, map] : llvm::enumerate(maps)) {
    for (auto [loop, size] : llvm::zip(loopsOf(map), operand(number).shape)) {
      if (loop >= 0 && found[loop])
        g.requireEqual(*found[loop], size, problem);
      if (loop >= 0 && (!found[loop] || size.isConstant()))
        found[loop] = size;
    }
  }
  // MLIR's verifier has seen to it that each loop indexes some axis alone.
  for (const std::optional<Size>& extent : found)
    extents.push_back(*extent);

  for (auto [number, map] : llvm::enumerate(maps)) {
    for (auto [expression, size] : llvm::zip(map.getResults(), operand(number).shape)) {
      std::optional<Subscript> subscript = subscriptOf(expression);
      if (!subscript || isa<AffineDimExpr>(expression))
        continue;
      Size least = subscript->offset, most = least;
      for (auto [loop, step] : subscript->steps)
        (step < 0 ? least : most) += (extents[loop] - 1) * step;
      g.requireAtLeast(least, 0, problem);
      g.requireAtLeast(size, most + 1, problem);
    }
  }
}

int64_t LoopNest::loopOf(Operation* index) const {
  return numberOf_[index->getAttrOfType<mlir::IntegerAttr>("dim").getInt()];
}

LoopNest::Needs LoopNest::needsOf(mlir::ValueRange wanted) const {
  Needs needs;
  llvm::DenseSet<Value> used(wanted.begin(), wanted.end());
  for (Operation& candidate : llvm::reverse(body.without_terminator())) {
    // What has no results is there for its effect.
    if (candidate.getNumResults() > 0 &&
        llvm::none_of(candidate.getResults(), [&](Value result) { return used.contains(result); }))
      continue;
    needs.operations.push_back(&candidate);
    for (Operation* part : operationsIn(&candidate)) {
      used.insert_range(part->getOperands());
      if (nameOf(part) == "linalg.index")
        needs.loops.insert(loopOf(part));
    }
  }
  std::ranges::reverse(needs.operations);
  for (auto [number, argument] : llvm::enumerate(body.getArguments())) {
    if (!used.contains(argument))
      continue;
    needs.operands.insert(number);
    for (size_t loop = 0; loop < extents.size(); ++loop)
      if (maps[number].isFunctionOfDim(loop))
        needs.loops.insert(loop);
  }
  return needs;
}

Values LoopNest::evaluateAll(mlir::ValueRange wanted, const std::map<size_t, Value>& given) {
  llvm::SaveAndRestore inside(t.inBody, true);
  Needs needs = needsOf(wanted);
  for (size_t number : needs.operands)
    t.bind(body.getArgument(number), given.contains(number) ? given.at(number) : view(number));
  for (Operation* next : needs.operations) {
    for (Operation* part : operationsIn(next))
      if (nameOf(part) == "linalg.index")
        t.bind(part->getResult(0), positions(loopOf(part)));
    t.translate(next);
  }
  Values values;
  for (Value source : wanted)
    values.push_back(g.withRank(t.whole(source), extents.size()));
  return values;
}

Values LoopNest::runInOrder() {
  Shape shape = join(pick(extents, parallel), Shape(reducing.size(), 1));
  auto oneRound = [&](const Size& round, const Values& carried) {
    llvm::SaveAndRestore starts(starts_);
    llvm::SaveAndRestore counts(counts_, shape);
    Size inner = 1;
    for (int64_t loop : llvm::reverse(reducing)) {
      starts_[loop] = floorDiv(round, inner);
      inner *= extents[loop];
      if (loop != reducing[0])
        starts_[loop] = starts_[loop] - floorDiv(round, inner) * extents[loop];
    }
    std::map<size_t, Value> outputs;
    for (auto [output, value] : llvm::enumerate(carried))
      outputs[inputs + output] = value;
    Values next = evaluateAll(body.getTerminator()->getOperands(), outputs);
    if (!carried.empty())
      for (Value& value : next)
        value = g.broadcast(value, shape);
    return Round{next};
  };
  Size rounds = product(pick(extents, reducing));
  if (rounds == 1)
    return oneRound(0, {}).next;
  Values initial;
  for (size_t output = inputs; output < maps.size(); ++output)
    initial.push_back(g.broadcast(view(output), shape));
  return g.loop(rounds, initial, oneRound);
}

Value LoopNest::positions(int64_t loop) {
  return t.positions(extents.size(), loop, starts_[loop], counts_[loop]);
}

Value LoopNest::view(size_t number) {
  Compact x = operand(number);
  Shape starts, shape;
  Dims steps;
  Axes loops;
  for (auto [expression, stored] : llvm::zip(maps[number].getResults(), shapeOf(x.value))) {
    std::optional<Subscript> at = stored == 1 ? Subscript() : subscriptOf(expression);
    auto [loop, step] =
        at && at->steps.size() == 1 ? *at->steps.begin() : std::pair<const int64_t, int64_t>(-1, 1);
    // A diagonal, a window or a division is no view.
    if (!at || at->steps.size() > 1 || (loop >= 0 && llvm::is_contained(loops, loop))) {
      Values variables, indices;
      for (size_t each = 0; each < extents.size(); ++each)
        variables.push_back(positions(each));
      for (AffineExpr index : maps[number].getResults())
        indices.push_back(applyAffine(g, index, variables, variables.size()));
      return t.elementsAt(t.whole(x), indices);
    }
    starts.push_back(at->offset + (loop < 0 ? 0 : starts_[loop] * step));
    shape.push_back(loop < 0 ? 1 : counts_[loop]);
    steps.push_back(step);
    loops.push_back(loop);
  }
  // An axis that only repeats keeps its loop, so that views of views cancel.
  for (auto [loop, plain] : llvm::zip(loops, loopsOf(maps[number])))
    if (loop < 0 && !llvm::is_contained(loops, plain))
      loop = plain;
  return placed(g.slice(x.value, starts, steps, shape), loops);
}

Value LoopNest::placed(Value x, const Axes& loops) {
  Shape shape(extents.size(), 1);
  for (auto [loop, size] : llvm::zip(loops, shapeOf(x)))
    if (loop >= 0)
      shape[loop] = size;
  return g.reshape(g.transpose(x, sortingOrder(loops)), shape);
}

Value LoopNest::grouped(Value x, const Shape& sizes, const std::vector<Axes>& groups) {
  Axes order;
  Shape shape;
  for (const Axes& group : groups) {
    llvm::append_range(order, group);
    shape.push_back(product(pick(sizes, group)));
  }
  Axes sorted = pick(order, sortingOrder(order));
  x = g.broadcast(g.reshape(x, pick(shapeOf(x), sorted)), pick(sizes, sorted));
  return g.reshape(g.transpose(x, inverse(sortingOrder(order))), shape);
}

Compact LoopNest::result(size_t output, Value x) {
  Axes loops = loopsOf(maps[inputs + output]);
  Shape stored, shape;
  for (int64_t loop : loops) {
    stored.push_back(loop < 0 ? 1 : sizeOf(x, loop));
    shape.push_back(loop < 0 ? 1 : extents[loop]);
  }
  return {g.reshape(g.transpose(x, withoutGaps(loops)), stored), shape};
}

} // namespace wherry::mlir_import
