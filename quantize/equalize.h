// Applies smoothing (see smoothing.h) to a model.
#pragma once

#include "quantize/plan.h"
#include "quantize/smoothing.h"

namespace wherry::quantize {

/// How a tensor comes of one that the model had before.
struct Rescaled {
  std::string source;
  int axis = -1;
  std::vector<float> factors;
};

/// `ranges` are those of the fitted products' inputs. It gives the tensors that change or are new.
std::map<std::string, Rescaled> equalize(Draft& draft, Plan& plan, const Types& types,
                                         const std::map<std::string, ChannelRanges>& ranges,
                                         const Prices& prices);

} // namespace wherry::quantize
