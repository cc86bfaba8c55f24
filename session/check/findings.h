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
  /// The layers that did not run, or whose result is no value of the model's. Nothing if only the
  /// outputs were looked at.
  std::optional<size_t> layersNotCompared;
  /// The first node whose quantised lowering strays from the model.
  std::optional<Finding> lowering;
};

const Finding* firstDifference(const std::vector<Finding>& findings);

using Expectations = std::vector<std::optional<Expected>>;

/// The job runs once with an observer, which sees each layer's result as the shipping kernel left
/// it in memory. The reference judges those and the outputs.
Findings compareWithReference(Job& job, const Path& model, const Tolerance& tolerance);

/// The reference's outputs. What it finds of the lowering goes in `findings`.
Expectations askReference(const Path& model, const CompileOptions& options, Evidence evidence,
                          Findings& findings);

/// The outputs in a file, with the reference's bounds if they are needed and there is a model that
/// it can evaluate.
Expectations readExpected(const Path& file, const Path& model,
                          const std::optional<CompileOptions>& options, const Evidence& evidence);

/// The outputs that both sides have. It notes the others, which `source` lacks.
std::vector<Finding> compareOutputs(const std::vector<TensorInfo>& outputs,
                                    const std::vector<std::optional<Tensor>>& actual,
                                    const Expectations& expected, const Tolerance& tolerance,
                                    const std::string& source);

/// The first difference, as an error. `expect` is empty for the reference, and `hint` serves if
/// only an output differs.
std::optional<Error> mismatchOf(const Findings& findings, const Path& expect,
                                const std::string& hint);

constexpr const char* kAllowIt =
    "if so small a difference does not matter, allow it with --rtol or --atol";

} // namespace wherry::session
