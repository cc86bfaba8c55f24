// What `check` finds out about layers and outputs.
#pragma once

#include "session/job.h"

namespace wherry::session {

struct Finding {
  std::string name, detail;
  Comparison comparison;
  std::optional<size_t> position; ///< Among the module's layers, or its outputs.
};

struct Findings {
  std::vector<Finding> layers, outputs;
};

const Finding* firstDifference(const std::vector<Finding>& findings);

/// The job runs once with an observer, which sees each layer's result as the shipping kernel left
/// it in memory. Each is compared with the value that the reference evaluator gives the same node.
Findings compareWithReference(Job& job, const Path& model, const Tolerance& tolerance);

/// The outputs that both sides have. It notes the others, which `source` lacks.
std::vector<Finding> compareOutputs(const std::vector<TensorInfo>& outputs,
                                    const std::vector<std::optional<Tensor>>& actual,
                                    const std::vector<std::optional<Tensor>>& expected,
                                    const Tolerance& tolerance, const std::string& source);

constexpr const char* kAllowIt =
    "if so small a difference does not matter, allow it with --rtol or --atol";

} // namespace wherry::session
