// The builder's control flow, and the sizes that depend on data.
#include "base/error.h"
#include "compiler/rewrite/builder/builder.h"

#include <llvm/Support/SaveAndRestore.h>

namespace wherry::graph {
namespace {

constexpr int64_t kMaxMeasured = 4096;

/// The range of a size that may be either of two.
Range covering(const Size& a, const Size& b) {
  return {0, std::clamp(std::max(a.range().high, b.range().high), int64_t{1}, kMaxSymbolValue)};
}

void checkAlike(const char* what, Value a, Value b) {
  if (dtypeOf(a) != dtypeOf(b) || rankOf(a) != rankOf(b))
    throw UnlikeResults(format("{} {} {} and {} {}, which differ in type or rank", what,
                               nameOf(dtypeOf(a)), toString(shapeOf(a)), nameOf(dtypeOf(b)),
                               toString(shapeOf(b))));
}

void checkCondition(Value condition) {
  if (dtypeOf(condition) != DType::Bool)
    throw Error(format("its condition is {}, but must be bool", nameOf(dtypeOf(condition))));
}

bool mentionsSymbolFrom(const Size& size, int64_t firstNumber) {
  bool found = false;
  size.forEachSymbol(
      [&](const Size::Atom& symbol) { found |= symbol.lateNumber() >= firstNumber; });
  return found;
}

llvm::SmallVector<mlir::Type> typesOf(const Values& values, const std::vector<Shape>& shapes) {
  llvm::SmallVector<mlir::Type> types;
  for (auto [value, shape] : llvm::zip_equal(values, shapes))
    types.push_back(tensorType(value.getContext(), dtypeOf(value), shape));
  return types;
}

/// Results' types are known only once the bodies are built, so those are built in a draft.
Values takeBodies(Operation* op, Operation* draft) {
  for (auto [region, built] : llvm::zip_equal(op->getRegions(), draft->getRegions()))
    region.takeBody(built);
  return {op->result_begin(), op->result_end()};
}

} // namespace

Size Builder::lateSymbol(Range range) {
  return Size::lateSymbol(builder_.getContext()->getLoadedDialect<GraphDialect>()->lateSymbols++,
                          range);
}

Shape Builder::measureAnew(Value x, Range range) {
  Shape symbols(countOf(x).constant());
  for (Size& symbol : symbols)
    symbol = lateSymbol(range);
  if (!isStatic(symbols))
    MeasureOp::create(builder_, location_, convert(x, DType::I64), symbols);
  return symbols;
}

Shape Builder::measure(Value x, Range range) {
  if (std::optional<Shape> known = sizesOf(x))
    return *known;
  if (!isStatic(shapeOf(x)) || countOf(x).constant() > kMaxMeasured)
    throw Error(ErrorKind::NeedsSizes,
                format("a tensor of shape {} cannot be a list of sizes", toString(shapeOf(x))),
                "fix the model's sizes with --dim or --shape");
  // A shape is often put together from one size that depends on data and others that do not.
  while (auto reshape = x.getDefiningOp<ReshapeOp>()) {
    if (!isStatic(shapeOf(reshape.getInput())))
      break;
    x = reshape.getInput();
  }
  auto isPart = [](Value part) { return !part.getDefiningOp<ConcatOp>(); };
  if (auto concat = x.getDefiningOp<ConcatOp>();
      concat && concat.getAxis() == 0 && llvm::all_of(concat.getInputs(), isPart)) {
    Shape sizes;
    for (Value part : concat.getInputs())
      llvm::append_range(sizes, measure(part, range));
    return sizes;
  }
  for (Operation* user : x.getUsers()) {
    Shape symbols = isa<MeasureOp>(user) ? symbolsDefinedBy(user) : Shape();
    if (!symbols.empty() && user->getBlock() == builder_.getBlock() &&
        symbols[0].range().low == range.low && symbols[0].range().high == range.high)
      return symbols;
  }
  return measureAnew(x, range);
}

Size Builder::abbreviate(const Size& size) {
  return size.isLate() && !size.asSymbol() ? nameLate(size) : size;
}

Size Builder::nameLate(const Size& size) {
  Range range = size.range();
  if (range.high > kMaxSymbolValue)
    requireAtLeast(kMaxSymbolValue, size, format("a size is over {}", kMaxSymbolValue));
  return measureAnew(sizes({size}, {}), {std::max(range.low, -kMaxSymbolValue),
                                         std::min(range.high, kMaxSymbolValue)})[0];
}

Value Builder::withShortSizes(Value x) {
  Shape shape = shapeOf(x);
  for (Size& size : shape) {
    // To make a size late costs it its place in the plan, and so is a last resort.
    bool late = size.isLate();
    if (size.terms().size() <= (late ? 1 : 5) && size.text().size() <= (late ? 200 : 2000))
      continue;
    Size& name = shortNames_[size.text()];
    size = name = name == 0 ? nameLate(max(size, 0)) : name;
  }
  return slice(x, Shape(shape.size(), 0), Dims(shape.size(), 1), shape);
}

void Builder::require(Value condition, const std::string& problem) {
  checkCondition(condition);
  Value all = reduce(Fn::Min, condition, axesBetween(0, rankOf(condition)));
  requireAtLeast(measure(all, {0, 1})[0], 1, problem);
}

Values Builder::buildBlock(mlir::Block& block, llvm::function_ref<Values()> body) {
  mlir::OpBuilder::InsertionGuard guard(builder_);
  llvm::SaveAndRestore name(location_);
  llvm::SaveAndRestore names(shortNames_);
  builder_.setInsertionPointToEnd(&block);
  Values results = body();
  PassOp::create(builder_, name.get(), results);
  return results;
}

Values Builder::branch(Value condition, llvm::function_ref<Values()> whenTrue,
                       llvm::function_ref<Values()> whenFalse) {
  checkCondition(condition);
  condition = reshape(condition, {});
  if (std::optional<double> known = scalarOf(condition))
    return *known != 0 ? whenTrue() : whenFalse();

  mlir::OwningOpRef<IfOp> draft =
      IfOp::create(builder_, location_, mlir::TypeRange(), condition, Shape());
  Values first = buildBlock(draft->getWhenTrue().emplaceBlock(), whenTrue);
  Values second = buildBlock(draft->getWhenFalse().emplaceBlock(), whenFalse);
  if (first.size() != second.size())
    throw Error(format("its branches give {} and {} results", first.size(), second.size()));
  Shape defines;
  std::vector<Shape> shapes;
  for (auto [a, b] : llvm::zip(first, second)) {
    checkAlike("its branches give", a, b);
    for (auto [size, other] : llvm::zip(shapes.emplace_back(shapeOf(a)), shapeOf(b)))
      if (size != other)
        size = defines.emplace_back(lateSymbol(covering(size, other)));
  }
  return takeBodies(IfOp::create(builder_, location_, typesOf(first, shapes), condition, defines),
                    *draft);
}

Values Builder::buildLoop(const Size& mostTrips, const Values& initial, bool conditional,
                          LoopBody body) {
  if (conditional) {
    checkCondition(initial[0]);
    if (countOf(initial[0]) != 1)
      throw Error(format("its condition has the shape {}", toString(shapeOf(initial[0]))));
  }
  Size trips = min(max(mostTrips, 0), kMaxSymbolValue), round = lateSymbol(covering(trips, 0));
  Shape defines{round};
  std::vector<Shape> shapes;
  for (Value value : initial)
    shapes.push_back(shapeOf(value));

  // Each attempt supposes that the carried sizes stay as they are, and frees those that do not.
  for (;;) {
    mlir::OwningOpRef<LoopOp> draft = LoopOp::create(builder_, location_, mlir::TypeRange(),
                                                     initial, Shape{trips}, defines, conditional);
    mlir::Block& block = draft->getRegion().emplaceBlock();
    for (mlir::Type type : typesOf(initial, shapes))
      block.addArgument(type, location_);
    Round made;
    Values passed = buildBlock(block, [&] {
      made = body(round, {block.args_begin(), block.args_end()});
      return join(made.next, made.slices);
    });
    if (made.next.size() != initial.size())
      throw Error(format("its body takes {} carried values, but gives {}", initial.size(),
                         made.next.size()));

    size_t supposed = defines.size();
    for (auto [first, next, shape] : llvm::zip(initial, made.next, shapes)) {
      checkAlike("it carries", first, next);
      for (auto [size, other] : llvm::zip(shape, shapeOf(next)))
        if (size != other && !llvm::is_contained(defines, size))
          size = defines.emplace_back(lateSymbol({0, kMaxSymbolValue}));
    }
    if (conditional && countOf(made.next[0]) != 1)
      throw Error(format("its condition has the shape {}", toString(shapeOf(made.next[0]))));
    if (defines.size() > supposed)
      continue;

    for (Value slice : made.slices) {
      Shape shape = shapeOf(slice);
      for (Size& size : shape)
        if (mentionsSymbolFrom(size, *round.asSymbol()->lateNumber()))
          size = defines.emplace_back(lateSymbol(covering(size, 0)));
      shapes.push_back(join({conditional ? round : trips}, shape));
    }
    return takeBodies(LoopOp::create(builder_, location_, typesOf(passed, shapes), initial,
                                     Shape{trips}, defines, conditional),
                      *draft);
  }
}

} // namespace wherry::graph
