// One number as people and spreadsheets write it, where "1,234" may mean two things.
#pragma once

#include "base/tensor.h"

#include <string_view>

namespace wherry {

/// Stores `text` as that element, if it is a value of the tensor's type. `decimalMark` is '.' or
/// ','. The other one, a space or an apostrophe may separate thousands.
bool storeNumber(std::string_view text, char decimalMark, Tensor& tensor, int64_t at);

/// Whether it is a number with either decimal mark.
bool isNumber(std::string_view text);

} // namespace wherry
