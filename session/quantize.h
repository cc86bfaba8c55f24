// `quantize`: a float model and a folder of samples become the smallest model within a goal.
#pragma once

#include "quantize/quantize.h"
#include "session/model.h"

namespace wherry::session {

struct QuantizeRequest : ModelRequest {
  Path calibrate, output, labels, classes, report;
  std::vector<std::string> keepFloat;
  /// The caller's own score for the outputs of a sample, which is given by its file and position.
  std::function<double(const Path&, size_t, const std::vector<NamedTensor>&)> metric;
  /// Apart from what the members above decide.
  quantize::Options settings;
};

struct QuantizeResult : quantize::Report {
  size_t samples = 0;
  std::string target; ///< Empty for any CPU.
};

Options optionsOf(QuantizeRequest& request);
QuantizeResult quantize(const QuantizeRequest& request);
std::string toJson(const QuantizeResult& result);

} // namespace wherry::session
