#include "compiler/import/common/problems.h"

#include "compiler/import/common/functions.h"
#include "compiler/import/common/ways_round.h"
#include "compiler/rewrite/builder/builder.h"

#include <llvm/ADT/StringExtras.h>

namespace wherry {
namespace {

constexpr size_t kNamesShown = 4, kProblemsShown = 40, kHintsShown = 8;

void addHint(Names& hints, const std::string& hint) {
  if (!hint.empty() && hints.size() < kHintsShown && !llvm::is_contained(hints, hint))
    hints.push_back(hint);
}

} // namespace

void Problems::add(const std::string& op, const std::string& node, const Error& error) {
  nodes_[format("{}: {}", op, error.what())].push_back(node);
  addHint(hints_, error.hint());
  kind_ = kind_ == ErrorKind::Failure ? error.kind() : kind_;
  misfits_ &= dynamic_cast<const graph::Misfit*>(&error) != nullptr;
  if (dynamic_cast<const UnknownOperator*>(&error))
    unknown_.insert(op);
  if (const auto* needs = dynamic_cast<const NeedsValues*>(&error))
    neededInputs_.insert(needs->inputs.begin(), needs->inputs.end());
}

void Problems::add(const Problems& others) {
  for (const auto& [problem, nodes] : others.nodes_)
    llvm::append_range(nodes_[problem], nodes);
  for (const std::string& hint : others.hints_)
    addHint(hints_, hint);
  kind_ = kind_ == ErrorKind::Failure ? others.kind_ : kind_;
  misfits_ &= others.misfits_;
  unknown_.insert(others.unknown_.begin(), others.unknown_.end());
  neededInputs_.insert(others.neededInputs_.begin(), others.neededInputs_.end());
}

std::string Problems::summary() const {
  return format("node {}: {}", quote(nodes_.begin()->second[0]), nodes_.begin()->first);
}

void Problems::report(const char* hint) const {
  std::string text = "some of its nodes cannot be compiled";
  for (const auto& [number, entry] : llvm::enumerate(nodes_)) {
    if (number == kProblemsShown) {
      text += format("\n  and {} more", nodes_.size() - number);
      break;
    }
    const auto& [problem, nodes] = entry;
    std::string shown = quote(problem);
    text +=
        format("\n  {} (node{} ", shown.substr(1, shown.size() - 2), nodes.size() > 1 ? "s" : "");
    for (size_t at = 0; at < std::min(nodes.size(), kNamesShown); ++at)
      text += (at > 0 ? ", " : "") + quote(nodes[at]);
    text += nodes.size() > kNamesShown ? format(" and {} more)", nodes.size() - kNamesShown) : ")";
  }
  // Each has to be followed before the model compiles.
  std::string cures = hints_.empty() ? hint : llvm::join(hints_, "; and ");
  if (!neededInputs_.empty())
    throw NeedsValues(text, cures, {neededInputs_.begin(), neededInputs_.end()});
  ErrorKind kind = unknown_.empty() ? kind_ : ErrorKind::Compile;
  if (!network_ || misfits_)
    throw Error(kind, text, cures);
  Blocked blocked(kind, text, cures);
  blocked.network = *network_;
  blocked.lost = lost_;
  blocked.unknown = unknown_;
  throw Blocked(std::move(blocked));
}

} // namespace wherry
