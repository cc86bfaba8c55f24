// NumPy's broadcasting, where a size may turn out to be 1 only at run time.
//
// Two sizes that have no symbol in common, such as `n` and `m` or `n` and 3, get the full rule, at
// the cost of a stride that is chosen at run time. Two that do, such as `seq` and `min(seq, 512)`,
// are nearly always one size reached by two routes. They are required to be equal, which keeps the
// rest of the graph's algebra and fusion simple. The exception is a size that is never above 1,
// such as that of `x[-1:]`.
#include "base/error.h"
#include "compiler/rewrite/builder/builder.h"

namespace wherry::graph {
namespace {

constexpr const char* kRelatedSizes =
    ", as sizes that depend on one dimension must be equal unless --dim fixes it";

bool mayBeOne(const Size& size) { return size.range().low <= 1 && size.range().high >= 1; }

bool isAtMostOne(const Size& size) { return Size(1).isAtLeast(size); }

/// What independent sizes broadcast to: the largest, unless one is 0.
Size unionOf(const Shape& members) {
  Size most = members[0], least = 1;
  for (const Size& member : members) {
    most = max(most, member);
    least = min(least, member);
  }
  return most * least;
}

/// The sizes of which `atom` is the largest.
Shape operandsOfMax(const Size::Atom& atom) {
  Shape operands;
  for (const Size& side : {atom.left, atom.right}) {
    const Size::Atom* inner = side.terms().size() == 1 ? side.terms()[0].atoms[0].get() : nullptr;
    bool nests = inner && inner->kind == Size::Atom::Max && side == max(inner->left, inner->right);
    llvm::append_range(operands, nests ? operandsOfMax(*inner) : Shape{side});
  }
  return operands;
}

bool textBefore(const Size& a, const Size& b) { return a.text() < b.text(); }

/// The sizes that `size` is the union of, in order.
Shape membersOf(const Size& size) {
  if (size.terms().size() != 1)
    return {size};
  for (const auto& atom : size.terms()[0].atoms) {
    if (atom->kind != Size::Atom::Max)
      continue;
    Shape members = operandsOfMax(*atom);
    llvm::sort(members, textBefore);
    // MLIR's lowerings write a union as the plain largest of some dimensions.
    bool plain =
        size == max(atom->left, atom->right) && llvm::all_of(members, [](const Size& member) {
          return member.asSymbol() && member.isAtLeast(0);
        });
    if (plain || unionOf(members) == size)
      return members;
  }
  return {size};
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

Size unionOf(const Size& a, const Size& b) {
  if (!mayBeOne(a) || (isAtMostOne(b) && !areIndependent(a, b)))
    return a;
  if (!mayBeOne(b) || (isAtMostOne(a) && !areIndependent(a, b)))
    return b;
  Shape members = join(membersOf(a), membersOf(b));
  llvm::sort(members, textBefore);
  members.erase(llvm::unique(members), members.end());
  return unionOf(members);
}

/// Whether an operand of `size` may have to be repeated to fill `result`.
bool mayRepeat(const Size& size, const Size& result) {
  return size != result && !size.isConstant() && mayBeOne(size) &&
         (isAtMostOne(size) || areIndependent(size, result));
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
      bool free = !size.isConstant() && !other.isConstant();
      size = requireEqual(size, other, problem + (free ? kRelatedSizes : ""));
      continue;
    }
    Size both = unionOf(size, other);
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
  for (auto [size, result] : llvm::zip(repeated, shape)) {
    if (mayRepeat(size, result))
      size = result;
    else if (size != 1 && size != result)
      requireEqual(size, result,
                   format("the shapes {} and {} do not broadcast{}", toString(shapeOf(x)),
                          toString(shape), kRelatedSizes));
  }
  return repeated == shapeOf(x) ? x : create<BroadcastOp>(dtypeOf(x), repeated, x);
}

Value Builder::broadcast(Value x, const Shape& shape) {
  Shape result = broadcastShapes(shapeOf(x), shape);
  x = withRank(x, result.size());
  return shapeOf(x) == result ? x : create<BroadcastOp>(dtypeOf(x), result, x);
}

} // namespace wherry::graph
