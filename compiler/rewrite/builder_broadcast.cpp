// NumPy's broadcasting, where a size may turn out to be 1 only at run time.
//
// Two sizes that have no symbol in common, such as `n` and `m` or `n` and 3, get the full rule, at
// the cost of a stride that is chosen at run time. Two that do, such as `seq` and `min(seq, 512)`,
// are nearly always one size reached by two routes. They are required to be equal, which keeps the
// rest of the graph's algebra and fusion simple.
#include "base/error.h"
#include "compiler/rewrite/builder.h"

namespace wherry::graph {
namespace {

bool mayBeOne(const Size& size) { return size.range().low <= 1 && size.range().high >= 1; }

/// The sizes of which `size` is the largest.
Shape membersOf(const Size& size) {
  if (size.constant() != 0 || size.terms().size() != 1)
    return {size};
  const auto& [coefficient, atoms] = size.terms()[0];
  if (coefficient != 1 || atoms.size() != 1 || atoms[0]->kind != Size::Atom::Max)
    return {size};
  return join(membersOf(atoms[0]->left), membersOf(atoms[0]->right));
}

bool shareASymbol(const Size& a, const Size& b) {
  std::set<std::string> names;
  a.forEachSymbol([&](const Size::Atom& symbol) { names.insert(symbol.name); });
  bool shared = false;
  b.forEachSymbol([&](const Size::Atom& symbol) { shared |= names.contains(symbol.name); });
  return shared;
}

bool areIndependent(const Size& a, const Size& b) {
  Shape others = membersOf(b);
  return llvm::all_of(membersOf(a), [&](const Size& member) {
    return llvm::all_of(
        others, [&](const Size& other) { return member == other || !shareASymbol(member, other); });
  });
}

/// Whether an operand of `size` may have to be repeated to fill `result`.
bool mayRepeat(const Size& size, const Size& result) {
  return size != result && !size.isConstant() && mayBeOne(size) && areIndependent(size, result);
}

Size distance(const Size& a, const Size& b) { return max(a - b, b - a); }

} // namespace

Shape Builder::broadcastShapes(const Shape& a, const Shape& b) {
  Shape result = a.size() >= b.size() ? a : b;
  const Shape& shorter = a.size() >= b.size() ? b : a;
  for (auto [size, other] : llvm::zip(llvm::reverse(result), llvm::reverse(shorter))) {
    if (size == 1)
      size = other;
    if (other == 1 || other == size)
      continue;
    std::string problem = format("the shapes {} and {} do not broadcast", toString(a), toString(b));
    if (!mayRepeat(size, other) && !mayRepeat(other, size)) {
      size = requireEqual(size, other, problem);
      continue;
    }
    Size both = mayBeOne(size) ? other : size;
    if (mayBeOne(size) && mayBeOne(other))
      for (const Size& member : membersOf(size))
        both = llvm::is_contained(membersOf(both), member) ? both : max(both, member);
    for (const Size& operand : {size, other})
      if (operand != both)
        requireAtLeast(0, min(distance(operand, 1), distance(operand, both)), problem);
    size = both;
  }
  return result;
}

Value Builder::conformed(Value x, const Shape& shape) {
  x = withRank(x, shape.size());
  Shape repeated = shapeOf(x);
  for (auto [size, result] : llvm::zip(repeated, shape))
    if (mayRepeat(size, result))
      size = result;
  return repeated == shapeOf(x) ? x : create<BroadcastOp>(dtypeOf(x), repeated, x);
}

Value Builder::broadcast(Value x, const Shape& shape) {
  Shape result = broadcastShapes(shapeOf(x), shape);
  x = withRank(x, result.size());
  return shapeOf(x) == result ? x : create<BroadcastOp>(dtypeOf(x), result, x);
}

} // namespace wherry::graph
