// The flags that get round what cannot be compiled. Each set is tried before it is offered.
#pragma once

#include "base/options/asked_shape.h"
#include "compiler/import/common/cut.h"

#include <llvm/ADT/STLFunctionalExtras.h>

namespace wherry {

/// A refusal whose cause lies in some of a network's nodes, and may spare the others.
class Blocked : public Error {
public:
  using Error::Error;

  Network network;
  /// What those nodes would have given.
  std::set<std::string> lost;
  /// The operators among them that Wherry lacks.
  std::set<std::string> unknown;
  /// What the lost tensors may well be, if they come from an input that no module can take.
  std::vector<AskedShape> guesses;
};

/// Where the part before the nodes that give `lost` ends, and where the part after them starts.
struct Parts {
  Names ends, starts;
};

Parts partsAround(const Network& network, const std::set<std::string>& lost);

/// A space, the flag and a value, for each of `values`, as a shell would take them.
std::string flagsFor(const char* flag, const Names& values);

/// Imports the model with other options, and gives its outputs or throws.
using Trial = llvm::function_ref<std::vector<TensorInfo>(const ImportOptions&)>;

/// Clauses for the end of the hint, each of which starts with "; or".
std::string waysRound(const Blocked& blocked, const ImportOptions& options, Trial trial);

} // namespace wherry
