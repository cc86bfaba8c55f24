// State: a tensor that lasts from run to run. Methods read it as an input of its name, and give its
// next value as an output.
#pragma once

#include "base/module/module_info.h"

#include <span>

namespace wherry {

/// Lists in every method the states that `ties` name, each as OUT=IN with any number of `*` on both
/// sides, and a TFLite model's variables. Throws if a tie names nothing, or if the ends of a state
/// cannot have one type and shape.
void tieStates(std::span<ModuleInfo> methods, const std::vector<std::string>& ties);

/// Whether one of `ties` names this input, for an importer, which has no outputs yet.
bool isTied(std::string_view input, const std::vector<std::string>& ties);

/// Gives each input that reads a state its first shape. None of `requirements` may be negative.
void inferFirstShapes(ModuleInfo& method, const Shape& requirements);

bool isAllZeros(const Tensor& tensor);

/// What an input with State holds in the first run, given the symbols of the other inputs.
Tensor firstValue(const TensorInfo& input, const Bindings& bindings);

} // namespace wherry
