#include "compiler/rewrite/quantized/tables.h"

#include "compiler/reference/primitives.h"

namespace wherry::graph {
namespace {

constexpr int kMaxLength = 64;

bool isByte(Value x) { return isNarrow(x) && byteWidth(dtypeOf(x)) == 1; }

Dims everyValueOf(DType type) {
  auto [low, high] = limitsOf(type);
  return axesBetween(int64_t(low), int64_t(high) + 1);
}

/// Every 2^bits-th of `values` and one beyond them, if the lines between those stay within a step.
std::optional<Dims> knotsOf(const Dims& values, int bits, DType type) {
  int64_t spacing = int64_t{1} << bits;
  Dims knots;
  for (size_t at = 0; at < values.size(); at += spacing)
    knots.push_back(values[at]);
  knots.push_back(knots.back() + (values.back() - knots.back()) * spacing / (spacing - 1));
  auto [low, high] = limitsOf(type);
  for (auto [at, due] : llvm::enumerate(values)) {
    int64_t first = knots[at >> bits], rise = knots[(at >> bits) + 1] - first;
    int64_t value = first + ((rise * int64_t(at % spacing) + spacing / 2) >> bits);
    if (std::abs(value - due) > 1 || value < low || value > high)
      return std::nullopt;
  }
  return knots;
}

Expr pickFrom(const Tensor& table, const Expr& at) {
  Expr line = at.rank() == 0 ? at.flat() : at;
  return at.like(at.g().constant(table))
      .along(-1, line.rank())
      .gather(line, -1)
      .reshape(at.shape());
}

} // namespace

Value ChainFinder::sourceOf(Value x) { return chainOf(x, 0).source; }

ChainFinder::Chain ChainFinder::chainOf(Value x, int depth) {
  if (auto found = chains_.find(x); found != chains_.end())
    return found->second;
  Chain chain = depth < kMaxLength ? derive(x, depth) : Chain();
  // Only from bytes to bytes is a table exact and small, so that two are better as one.
  if (isNarrow(x) && !(chain.source && isByte(x) && isByte(chain.source)))
    chain = {x};
  return chains_[x] = chain;
}

ChainFinder::Chain ChainFinder::derive(Value x, int depth) {
  auto map = x.getDefiningOp<MapOp>();
  Chain chain;
  for (Value operand : map ? mlir::ValueRange(map.getInputs()) : mlir::ValueRange()) {
    if (scalarOf(operand))
      continue;
    Chain part = constantOf(operand) ? Chain() : chainOf(operand, depth + 1);
    if (!part.source || (chain.source && part.source != chain.source) ||
        part.length == kMaxLength || shapeOf(operand) != shapeOf(x))
      return {};
    chain = {part.source, std::max(chain.length, part.length + 1)};
  }
  return chain;
}

Tensor ChainFinder::tabulate(Value x) {
  Value source = sourceOf(x);
  Dims values = everyValueOf(dtypeOf(source));
  llvm::DenseMap<Value, Tensor> known{
      {source, Tensor::fromIntegers(dtypeOf(source), {int64_t(values.size())}, values)}};
  return evaluate(x, source, known);
}

Tensor ChainFinder::evaluate(Value x, Value source, llvm::DenseMap<Value, Tensor>& known) {
  if (auto found = known.find(x); found != known.end())
    return found->second;
  if (const Tensor* constant = constantOf(x))
    return constant->reshaped({constant->count()});
  auto map = x.getDefiningOp<MapOp>();
  std::vector<Tensor> operands;
  for (Value operand : map.getInputs())
    operands.push_back(evaluate(operand, source, known));
  Tensor result = map.getTable()
                      ? reference::lookup(operands[0], *map.getTable(), dtypeOf(x))
                      : reference::map(map.getFn(), operands, dtypeOf(x), known[source].dims());
  return known[x] = result;
}

Value lookUp(Builder& g, Value source, const Tensor& table) {
  DType from = dtypeOf(source), to = table.type();
  Dims inputs = everyValueOf(from), values = table.toIntegers();
  if (from == to && values == inputs)
    return source;
  if (byteWidth(from) == 1 && byteWidth(to) == 1) {
    // A lookup goes by the bits, so negative values come last.
    std::rotate(values.begin(), values.begin() - inputs[0], values.end());
    return g.lookup(source, Tensor::fromIntegers(to, {256}, values));
  }
  Expr at = Expr(g, source).to(DType::I32) - double(inputs[0]);
  for (int bits = 8; bits > 1 && byteWidth(from) == 2; --bits) {
    std::optional<Dims> knots = knotsOf(values, bits, to);
    if (!knots)
      continue;
    Tensor points = Tensor::fromIntegers(DType::I32, {int64_t(knots->size())}, *knots);
    Expr segment = at >> double(bits), first = pickFrom(points, segment);
    Expr rise = (pickFrom(points, segment + 1) - first) * (at & double((1 << bits) - 1));
    return (first + ((rise + double(1 << (bits - 1))) >> double(bits))).to(to);
  }
  return pickFrom(table, at);
}

} // namespace wherry::graph
