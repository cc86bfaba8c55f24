// What is wrong with a graph's nodes. A node that fails does not stop the import, so that one run
// reports them all.
#pragma once

#include "compiler/import/common/cut.h"

namespace wherry {

constexpr const char* kExportAgain = "the file is damaged; export the model again";

/// It is also what the import of a subgraph throws, for the graph around it to add to its own.
class Problems : public std::exception {
public:
  void add(const std::string& op, const std::string& node, const Error& error);
  void add(const Problems& others);

  /// A node of this very graph has failed, and so does not give these.
  void lose(const Names& tensors) { lost_.insert(tensors.begin(), tensors.end()); }
  /// Has report() throw a Blocked, if these nodes of the main graph might be got round.
  void suggestWaysRound(const Network& network) { network_ = network; }

  bool empty() const { return nodes_.empty(); }
  /// Whether each is that operands do not fit, which does no harm in code that never runs.
  bool areMisfits() const { return misfits_; }
  /// The first, on one line.
  std::string summary() const;
  /// Throws an Error that lists them, with `hint` if none has one of its own. Its kind is the first
  /// that one of them has, but for an unknown operator, which no sizes can cure.
  [[noreturn]] void report(const char* hint) const;

private:
  std::map<std::string, std::vector<std::string>> nodes_; ///< The nodes that have each.
  Names hints_;
  ErrorKind kind_ = ErrorKind::Failure;
  std::set<std::string> neededInputs_;
  std::set<std::string> lost_, unknown_;
  std::optional<Network> network_;
  bool misfits_ = true;
};

/// Puts the file's name before the errors of `work`, and gives `hint` to those that have none.
template <typename Work>
auto namingFile(const Path& path, const char* hint, Work work) {
  try {
    return work();
  } catch (Error& error) {
    // What a subclass adds stays with it.
    error = Error(error.kind(), format("{}: {}", quote(path.string()), error.what()),
                  error.hint().empty() ? hint : error.hint());
    throw;
  }
}

} // namespace wherry
