// `quantize`: a float model and a folder of samples become an int8 model.
#pragma once

#include "quantize/quantize.h"
#include "session/model.h"

namespace wherry::session {

struct QuantizeRequest : ModelRequest {
  Path calibrate, output;
  std::vector<std::string> keepFloat;
  /// Apart from what the members above decide.
  quantize::Options settings;
};

struct QuantizeResult : quantize::Report {
  size_t samples = 0;
};

Options optionsOf(QuantizeRequest& request);
QuantizeResult quantize(const QuantizeRequest& request);
std::string toJson(const QuantizeResult& result);

} // namespace wherry::session
