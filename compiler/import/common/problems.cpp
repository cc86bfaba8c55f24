#include "compiler/import/common/problems.h"

#include "compiler/import/common/functions.h"
#include "compiler/rewrite/builder/builder.h"

namespace wherry {
namespace {

constexpr size_t kNamesShown = 4, kProblemsShown = 40;

} // namespace

void Problems::add(const std::string& op, const std::string& node, const Error& error) {
  nodes_[format("{}: {}", op, error.what())].push_back(node);
  hint_ = hint_.empty() ? error.hint() : hint_;
  kind_ = kind_ == ErrorKind::Failure ? error.kind() : kind_;
  misfits_ &= dynamic_cast<const graph::Misfit*>(&error) != nullptr;
  unknown_ |= dynamic_cast<const UnknownOperator*>(&error) != nullptr;
  if (const auto* needs = dynamic_cast<const NeedsValues*>(&error))
    neededInputs_.insert(needs->inputs.begin(), needs->inputs.end());
}

void Problems::add(const Problems& others) {
  for (const auto& [problem, nodes] : others.nodes_)
    llvm::append_range(nodes_[problem], nodes);
  hint_ = hint_.empty() ? others.hint_ : hint_;
  kind_ = kind_ == ErrorKind::Failure ? others.kind_ : kind_;
  misfits_ &= others.misfits_;
  unknown_ |= others.unknown_;
  neededInputs_.insert(others.neededInputs_.begin(), others.neededInputs_.end());
}

void Problems::suggestWaysRound(const Network& network) {
  if (unknown_)
    hint_ += suggestCut(network, lost_) + "; or give it a C function with --custom OP=FUNCTION";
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
  if (!neededInputs_.empty())
    throw NeedsValues(text, hint_, {neededInputs_.begin(), neededInputs_.end()});
  throw Error(unknown_ ? ErrorKind::Compile : kind_, text, hint_.empty() ? hint : hint_);
}

} // namespace wherry
