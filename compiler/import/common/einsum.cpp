// Einsum, as matrix products of its operands from left to right.
#include "compiler/import/common/einsum.h"

#include <llvm/ADT/StringExtras.h>

namespace wherry::graph {
namespace {

/// A tensor, and a label for each axis. The axes of an ellipsis have digits, 0 for the last.
struct Term {
  Expr value;
  std::string labels;

  bool has(char label) const { return llvm::is_contained(labels, label); }

  Shape sizes(const std::string& some) const {
    Shape shape;
    for (char label : some)
      shape.push_back(has(label) ? value.size(labels.find(label)) : 1);
    return shape;
  }

  /// With its axes in `order`, which has all its labels; any other gets an axis of size 1.
  Expr arranged(const std::string& order) const {
    Axes axes;
    for (char label : order)
      if (has(label))
        axes.push_back(labels.find(label));
    return value.transpose(axes).reshape(sizes(order));
  }
};

std::string labelsOf(llvm::StringRef text, int64_t ellipsis) {
  auto [before, after] = text.split("...");
  if (!llvm::all_of(before.str() + after.str(), llvm::isAlpha))
    throw Error(format("the term {} of its equation is malformed", quote(text.str())));
  std::string labels = before.str();
  for (int64_t axis = text.contains("...") ? ellipsis : 0; axis-- > 0;)
    labels += char('0' + axis);
  return labels + after.str();
}

/// Takes the diagonal wherever a label repeats, and sums away the labels that are not `needed`.
Term simplified(Term term, const std::string& needed) {
  auto& [x, labels] = term;
  for (int64_t axis = labels.size(); axis-- > 0;) {
    int64_t first = labels.find(labels[axis]);
    if (first < axis) {
      x.g().requireEqual(x.size(first), x.size(axis), "axes of one label differ in size");
      x = x.gather(iota(x.g(), x.size(first)).along(first, x.rank()), axis);
    } else if (!llvm::is_contained(needed, labels[axis])) {
      x = x.sum({axis});
    } else {
      continue;
    }
    x = x.squeeze(axis);
    labels.erase(axis, 1);
  }
  return term;
}

Term contract(Term a, Term b, const std::string& needed) {
  a = simplified(a, needed + b.labels);
  b = simplified(b, needed + a.labels);
  std::string batch, rows, summed, columns;
  for (char label : a.labels)
    (!b.has(label) ? rows : llvm::is_contained(needed, label) ? batch : summed) += label;
  for (char label : b.labels)
    if (!a.has(label))
      columns += label;
  std::string labels = batch + rows + columns;
  if (summed.empty())
    return {a.arranged(labels) * b.arranged(labels), labels};

  Shape depth = a.value.g().broadcastShapes(a.sizes(summed), b.sizes(summed));
  auto matrices = [&](const Term& term, const std::string& own) {
    return term.arranged(batch + own + summed)
        .broadcast(depth)
        .reshape(join(term.sizes(batch), {product(term.sizes(own)), product(depth)}));
  };
  Expr left = matrices(a, rows), result = matmul(left, matrices(b, columns).moveAxis(-1, -2));
  return {result.reshape(join(join(result.shape(0, -2), a.sizes(rows)), b.sizes(columns))), labels};
}

/// Without an arrow, the result has the ellipsis and then the labels that occur once, in order.
std::string implicitLabels(const std::string& all, int64_t ellipsis) {
  std::string once;
  for (char label : all)
    if (llvm::isAlpha(label) && llvm::count(all, label) == 1)
      once += label;
  llvm::sort(once);
  return labelsOf("..." + once, ellipsis);
}

} // namespace

Expr einsum(std::string equation, const Operands& node, size_t count) {
  std::string all;
  std::erase(equation, ' ');
  auto [left, right] = llvm::StringRef(equation).split("->");
  llvm::SmallVector<llvm::StringRef> texts;
  left.split(texts, ',');
  checkLength("the list of inputs", count, texts.size());

  std::vector<Term> terms;
  int64_t ellipsis = 0;
  for (auto [at, text] : llvm::enumerate(texts)) {
    int64_t unnamed = node.input(at).rank() - labelsOf(text, 0).size();
    terms.push_back({node.input(at).widened(), labelsOf(text, unnamed)});
    if (terms.back().labels.size() != node.input(at).rank())
      throw Error(format("the term {} does not fit the shape {}", quote(text.str()),
                         toString(node.input(at).shape())));
    ellipsis = std::max(ellipsis, unnamed);
    all += terms.back().labels;
  }
  std::string wanted =
      left.size() < equation.size() ? labelsOf(right, ellipsis) : implicitLabels(all, ellipsis);
  for (char label : wanted)
    if (llvm::count(wanted, label) > 1 || !llvm::is_contained(all, label))
      throw Error(format("the result's label '{}' repeats, or no input has it", label));

  Term result = terms[0];
  all.erase(0, result.labels.size());
  for (const Term& term : llvm::drop_begin(terms))
    result = contract(result, term, wanted + all.erase(0, term.labels.size()));
  return simplified(result, wanted).arranged(wanted).to(node.input(0).type());
}

} // namespace wherry::graph
