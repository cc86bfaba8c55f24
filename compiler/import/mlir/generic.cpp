// Chooses the primitive for a linalg.generic, which every named operation has become by now.
//
// It goes by what the loops compute and not by a name, so a front end's own contraction or
// convolution reaches the same kernel as linalg's or ONNX's. From best to worst: a convolution or a
// pool, a matrix product, a reduction, and a loop that runs the body for one round at a time.
#include "compiler/import/mlir/loop_nest.h"

#include <llvm/ADT/StringMap.h>

#include <cmath>

namespace wherry::mlir_import {

using namespace graph;

namespace {

/// An output that becomes `fn(output, term)` in each round.
struct Fold {
  Operation* combiner;
  Value term;
  Fn fn;
  bool isUnsigned = false, skipsNan = false;
};

std::optional<Fold> foldOf(LoopNest& nest, size_t output) {
  static const llvm::StringMap<Fn> combiners = {
      {"arith.addf", Fn::Add},     {"arith.addi", Fn::Add},     {"arith.mulf", Fn::Mul},
      {"arith.muli", Fn::Mul},     {"arith.maximumf", Fn::Max}, {"arith.maxnumf", Fn::Max},
      {"arith.maxsi", Fn::Max},    {"arith.maxui", Fn::Max},    {"arith.ori", Fn::Max},
      {"arith.minimumf", Fn::Min}, {"arith.minnumf", Fn::Min},  {"arith.minsi", Fn::Min},
      {"arith.minui", Fn::Min},    {"arith.andi", Fn::Min}};
  Value before = nest.body.getArgument(nest.inputs + output);
  Value after = nest.body.getTerminator()->getOperand(output);
  Operation* combiner = after.getDefiningOp();
  if (!combiner || !combiners.contains(nameOf(combiner)) || !before.hasOneUse() ||
      *before.user_begin() != combiner || !after.hasOneUse())
    return std::nullopt;
  StringRef name = nameOf(combiner);
  Fold fold{combiner, combiner->getOperand(combiner->getOperand(0) == before), combiners.at(name),
            name.ends_with("ui"), name.ends_with("numf")};
  // Where every term is NaN the answer is the first value, which then must not be NaN itself.
  std::optional<double> first = scalarOf(nest.operand(nest.inputs + output).value);
  if ((name == "arith.ori" || name == "arith.andi") != after.getType().isInteger(1) ||
      (fold.skipsNan && std::isnan(first.value_or(NAN))))
    return std::nullopt;
  return fold;
}

/// The operands of a term that is a product, where the fold is a sum.
std::optional<std::pair<Value, Value>> factorsOf(const Fold& fold) {
  Operation* op = fold.term.getDefiningOp();
  if (fold.fn != Fn::Add || !op || (nameOf(op) != "arith.mulf" && nameOf(op) != "arith.muli"))
    return std::nullopt;
  return std::pair(op->getOperand(0), op->getOperand(1));
}

/// The terms as the graph's `fn` must see them.
Value foldable(Builder& g, const Fold& fold, Value terms) {
  if (fold.skipsNan)
    return g.select(g.map(Fn::Equal, {terms, terms}), terms,
                    g.constant(identityOf(fold.fn, dtypeOf(terms))));
  return fold.isUnsigned ? asUnsigned(g, terms) : terms;
}

/// A tensor whose elements are in the order of `loops`, with an axis for each parallel loop.
Value ungrouped(LoopNest& nest, Value x, const Axes& loops) {
  Shape shape = pick(nest.extents, loops);
  Axes order = join(loops, otherAxes(loops, nest.parallel.size()));
  shape.resize(order.size(), 1);
  return nest.g.transpose(nest.g.reshape(x, shape), inverse(order));
}

/// An operand whose subscripts are loops or, at least once, `stride * output + dilation * tap`.
struct Sliding {
  size_t operand;
  Window window;
  Axes outputs, taps;
  Axes loops; ///< For each axis; a window's is its output's.
};

std::optional<Sliding> slidingOf(LoopNest& nest, size_t operand) {
  Sliding sliding{operand};
  std::set<int64_t> seen;
  for (mlir::AffineExpr expression : nest.maps[operand].getResults()) {
    std::optional<Subscript> at = subscriptOf(expression);
    if (!at || at->offset != 0 || at->steps.empty() || at->steps.size() > 2)
      return std::nullopt;
    for (auto [loop, step] : at->steps)
      if (!seen.insert(loop).second || step < 1)
        return std::nullopt;
    auto [output, stride] = *at->steps.begin();
    auto [tap, dilation] = *at->steps.rbegin();
    sliding.loops.push_back(output);
    if (output == tap && stride == 1)
      continue;
    if (output >= nest.parallel.size() || tap < nest.parallel.size() ||
        !nest.extents[tap].isConstant() || nest.extents[tap] == 0)
      return std::nullopt;
    sliding.outputs.push_back(output);
    sliding.taps.push_back(tap);
    sliding.window.taps.push_back(nest.extents[tap].constant());
    sliding.window.strides.push_back(stride);
    sliding.window.dilations.push_back(dilation);
    sliding.window.before.emplace_back(0);
  }
  return sliding.outputs.empty() ? std::nullopt : std::optional(sliding);
}

/// The window of `value`, if it is a function of one sliding operand and otherwise of scalars.
std::optional<Sliding> slidingBehind(LoopNest& nest, Value value) {
  LoopNest::Needs needs = nest.needsOf(value);
  std::erase_if(needs.operands,
                [&](size_t operand) { return nest.maps[operand].getNumResults() == 0; });
  for (Operation* op : needs.operations)
    if (op->getNumRegions() > 0 || nameOf(op) == "linalg.index")
      return std::nullopt;
  return needs.operands.size() == 1 ? slidingOf(nest, *needs.operands.begin()) : std::nullopt;
}

/// `value` at each position of the sliding operand itself, as [batch, channels, ...].
Value imageOf(LoopNest& nest, const Sliding& sliding, Value value, const Axes& batch,
              const Axes& channels) {
  Builder& g = nest.g;
  Compact x = nest.operand(sliding.operand);
  Shape sizes = nest.extents;
  std::vector<Axes> groups{batch, channels};
  for (auto [loop, size] : llvm::zip(sliding.loops, x.shape)) {
    if (llvm::is_contained(sliding.outputs, loop)) {
      groups.push_back({loop});
      sizes[loop] = size;
    }
  }
  Shape shape = pick(sizes, sliding.loops);
  Value placed = nest.placed(nest.t.conformed(x, shape).value, sliding.loops);
  Value image = nest.grouped(nest.evaluate(value, {{sliding.operand, placed}}), sizes, groups);

  // Padding that comes last can become part of the window.
  auto transpose = image.getDefiningOp<TransposeOp>();
  auto pad = transpose ? transpose.getInput().getDefiningOp<PadOp>() : nullptr;
  if (!pad)
    return image;
  Axes order = transpose.getOrder().vec();
  Value inner = g.transpose(pad.getInput(), order);
  Shape before = pick(pad.getBefore(), order), after;
  for (auto [outer, size, low] : llvm::zip(shapeOf(image), shapeOf(inner), before))
    after.push_back(outer - size - low);
  return g.pad(inner, pad.getFill(), before, after);
}

Value asPool(LoopNest& nest, const Fold& fold) {
  std::optional<Sliding> sliding = slidingBehind(nest, fold.term);
  if (!sliding || fold.fn == Fn::Mul || sliding->taps.size() != nest.reducing.size() ||
      fold.term.getType().isInteger(1))
    return nullptr;
  Axes batch, channels;
  for (int64_t loop : sliding->loops)
    if (!llvm::is_contained(sliding->outputs, loop))
      (batch.empty() ? batch : channels).push_back(loop);
  Builder& g = nest.g;
  // The least is the largest, once the order is turned round.
  auto turned = [&](Value x) {
    return fold.fn == Fn::Min ? g.map(isFloat(dtypeOf(x)) ? Fn::Neg : Fn::Not, x) : x;
  };
  Value x = foldable(g, fold, imageOf(nest, *sliding, fold.term, batch, channels));
  Value y = g.pool(fold.fn == Fn::Add ? Fn::Add : Fn::Max, turned(x), sliding->window,
                   pick(nest.extents, sliding->outputs));
  return ungrouped(nest, turned(y), join(join(batch, channels), sliding->outputs));
}

Value asConvolution(LoopNest& nest, Value input, Value filter) {
  std::optional<Sliding> sliding = slidingBehind(nest, input);
  if (!sliding)
    return nullptr;
  LoopNest::Needs needs = nest.needsOf(filter);
  Axes batch, groups, features, channels;
  for (int64_t loop : nest.parallel) {
    bool inInput = llvm::is_contained(sliding->loops, loop), inFilter = needs.loops.contains(loop);
    bool slides = llvm::is_contained(sliding->outputs, loop);
    if (slides && inFilter)
      return nullptr;
    if (!slides && (inInput || inFilter))
      (!inFilter ? batch : inInput ? groups : features).push_back(loop);
  }
  for (int64_t loop : nest.reducing)
    if (!llvm::is_contained(sliding->taps, loop))
      channels.push_back(loop);
  Size groupCount = product(pick(nest.extents, groups));
  if (!groupCount.isConstant() || groupCount == 0)
    return nullptr;

  std::vector<Axes> filterAxes{join(groups, features), channels};
  for (int64_t tap : sliding->taps)
    filterAxes.push_back({tap});
  Value x = imageOf(nest, *sliding, input, batch, join(groups, channels));
  Value weights = nest.grouped(nest.evaluate(filter), nest.extents, filterAxes);
  Value y = nest.g.conv(x, weights, sliding->window, groupCount.constant(),
                        pick(nest.extents, sliding->outputs));
  return ungrouped(nest, y, join(join(batch, filterAxes[0]), sliding->outputs));
}

Value asMatMul(LoopNest& nest, Value left, Value right) {
  std::set<int64_t> inLeft = nest.needsOf(left).loops, inRight = nest.needsOf(right).loops;
  // The last loop of each factor's own gives the rows and the columns, and any other is a batch.
  Axes rows, columns;
  for (int64_t loop : nest.parallel)
    if (inLeft.contains(loop) != inRight.contains(loop))
      (inLeft.contains(loop) ? rows : columns) = {loop};
  if (rows.empty() && columns.empty())
    return nullptr;
  if (!rows.empty() && !columns.empty() && rows[0] > columns[0])
    return asMatMul(nest, right, left);

  Axes batch;
  std::vector<Axes> leftAxes, rightAxes;
  for (int64_t loop : otherAxes(join(rows, columns), nest.parallel.size())) {
    if (!inLeft.contains(loop) && !inRight.contains(loop))
      continue;
    batch.push_back(loop);
    leftAxes.push_back(inLeft.contains(loop) ? Axes{loop} : Axes{});
    rightAxes.push_back(inRight.contains(loop) ? Axes{loop} : Axes{});
  }
  Value a = nest.grouped(nest.evaluate(left), nest.extents, join(leftAxes, {rows, nest.reducing}));
  Value b =
      nest.grouped(nest.evaluate(right), nest.extents, join(rightAxes, {nest.reducing, columns}));
  return ungrouped(nest, nest.g.matmul(a, b), join(join(batch, rows), columns));
}

/// Without the reducing axes, which have size 1.
Value parallelPart(LoopNest& nest, Value x) {
  return nest.g.reshape(x, pick(shapeOf(x), nest.parallel));
}

Value asReduction(LoopNest& nest, const Fold& fold) {
  Value terms = foldable(nest.g, fold, nest.evaluate(fold.term));
  terms = nest.g.broadcast(
      terms, join(pick(shapeOf(terms), nest.parallel), pick(nest.extents, nest.reducing)));
  return parallelPart(nest, nest.g.reduce(fold.fn, terms, nest.reducing));
}

Value folded(LoopNest& nest, size_t output, const Fold& fold) {
  Value total = asPool(nest, fold);
  if (auto factors = factorsOf(fold)) {
    auto [a, b] = *factors;
    total = total ? total : asConvolution(nest, a, b);
    total = total ? total : asConvolution(nest, b, a);
    total = total ? total : asMatMul(nest, a, b);
  }
  Value first = parallelPart(nest, nest.view(nest.inputs + output));
  total = nest.g.convert(total ? total : asReduction(nest, fold), dtypeOf(first));
  if (!fold.isUnsigned && dtypeOf(first) != DType::I64 &&
      scalarOf(first) == identityOf(fold.fn, dtypeOf(first)).getDouble(0))
    return total;
  return applyScalar(nest.g, nameOf(fold.combiner), fold.combiner, {total, first});
}

} // namespace

Compacts translateGeneric(Translator& t, Operation* op) {
  if (op->getNumResults() == 0)
    throw Error("it has no results", "give it tensors as its outs");
  LoopNest nest(t, op);
  std::vector<Fold> folds;
  for (size_t output = 0; output < op->getNumResults() && !nest.reducing.empty(); ++output)
    if (std::optional<Fold> fold = foldOf(nest, output))
      folds.push_back(*fold);

  Compacts results;
  if (folds.size() == op->getNumResults())
    for (auto [output, fold] : llvm::enumerate(folds))
      results.push_back(nest.result(output, folded(nest, output, fold)));
  else
    for (auto [output, last] : llvm::enumerate(nest.runInOrder()))
      results.push_back(nest.result(output, parallelPart(nest, last)));
  return results;
}

} // namespace wherry::mlir_import
