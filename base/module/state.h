// State: an output of one run that is an input of the next. A graph knows nothing of it. The ties
// are in the module's description, and whatever runs the module feeds the values back.
#pragma once

#include "base/module/module_info.h"

namespace wherry {

/// Gives State to the inputs that `ties` name, each as OUT=IN, and to a TFLite model's variables.
/// Throws if a tie names nothing, or if its ends cannot have one type and shape.
void tieStates(ModuleInfo& info, const std::vector<std::string>& ties);

/// What an input with State holds in the first run, given the symbols of the other inputs.
Tensor firstValue(const TensorInfo& input, const Bindings& bindings);

/// The positions of a state's two ends.
struct StateEnds {
  size_t input, output;
};
std::vector<StateEnds> statesOf(const ModuleInfo& info);

} // namespace wherry
