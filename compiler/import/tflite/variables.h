// What a model keeps from one run to the next: resource variables, and the variable tensors of
// recurrent operators. Each becomes an input, and an output that the caller passes back in.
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
  size_t add(std::string name);

  const File& file_;
  std::map<int64_t, Reached> reached_;
  std::map<std::pair<std::string, std::string>, size_t> byHandle_;
  std::map<std::pair<int64_t, int64_t>, size_t> byTensor_;
  std::set<std::string> names_;
  bool anyMayChange_ = false; ///< One is written through a handle that was passed in.
};

} // namespace wherry::tflite_import
