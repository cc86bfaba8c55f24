// What a model keeps from one run to the next: resource variables, the variable tensors of
// recurrent operators, and what Signal operators hold for themselves. Each becomes an input, and an
// output that the caller passes back in.
#pragma once

#include "compiler/import/tflite/file.h"

#include <set>

namespace wherry::tflite_import {

struct Variable {
  std::string name; ///< No other has it.
  /// From an operator that reads or writes it, if the file shows one.
  std::optional<Declared> declared;
  std::optional<Tensor> initial;
  bool changes = false; ///< After it is initialised. If not, it is a constant.
  bool used = false;    ///< By the subgraph that is compiled.

  bool isState() const { return changes && used && initial; }
};

/// What an operator keeps between runs in no tensor of the file. It starts as zeros.
std::vector<Declared> privateStateOf(const File& file, const fb::SubGraph& subgraph,
                                     const fb::Operator& op);

class Variables {
public:
  /// Also refuses a model whose subgraphs recurse, or would be too large once inlined.
  Variables(const File& file, int64_t entry);

  std::vector<Variable> all;
  /// The subgraphs that run once, before the first run.
  Dims initializers;

  /// Positions in `all`.
  size_t ofHandle(const fb::Operator& handle) const;
  std::optional<size_t> ofTensor(int64_t subgraph, int64_t tensor) const;
  /// Those of privateStateOf(), or the one seed that all random operators share.
  std::vector<size_t> privateTo(int64_t subgraph, const fb::Operator& op) const;
  /// Whether running a subgraph may change a variable.
  bool mayChangeAny(int64_t subgraph) const { return reached_.at(subgraph).changes; }

private:
  struct Reached {
    int64_t nodes = 0; ///< With its callees inlined.
    int depth = 0;
    bool changes = false;
  };

  Reached reach(int64_t number, int depth);
  void scan(int64_t number, bool used);
  void addPrivate(int64_t subgraph, const fb::Operator& op);
  size_t add(std::string name);

  const File& file_;
  std::map<int64_t, Reached> reached_;
  std::map<std::pair<std::string, std::string>, size_t> byHandle_;
  std::map<std::pair<int64_t, int64_t>, size_t> byTensor_;
  std::map<std::pair<int64_t, const fb::Operator*>, std::vector<size_t>> byOperator_;
  std::optional<size_t> seed_;
  std::set<std::string> names_;
  bool anyMayChange_ = false; ///< One is written through a handle that was passed in.
};

} // namespace wherry::tflite_import
