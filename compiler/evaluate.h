// What the reference evaluator says of a model, for `check` and for self-tests.
#pragma once

#include "base/options/compile.h"
#include "compiler/graph/ops.h"
#include "compiler/program.h"

#include <set>

namespace wherry {

struct ReferenceValues {
  std::vector<Tensor> outputs;
  std::map<int64_t, Tensor> byOrigin; ///< By LayerInfo::origin.
  Bindings bindings;                  ///< Late symbols included.
};

/// Evaluates the model as imported, before any optimisation. `inputs` are in the model's order, and
/// `options` are those that it was compiled with.
ReferenceValues evaluateReference(const Path& model, const CompileOptions& options,
                                  const std::vector<Tensor>& inputs,
                                  const std::set<int64_t>& origins);

/// `graph` has been through the stages, and `info` describes its layers.
SelfTest planSelfTest(const Path& path, const CompileOptions& options, Graph graph,
                      const ModuleInfo& info);

} // namespace wherry
