// Text files, as editors and terminals save them.
#pragma once

#include "base/module/module_info.h"
#include "base/os/file.h"

namespace wherry {

/// Takes UTF-8, UTF-16 with a byte-order mark or Windows-1252. Gives UTF-8.
std::optional<std::string> decodeText(std::string_view bytes);

/// A vector of the numbers in a text, such as a board's printout. Between them may be spaces, line
/// ends, commas, semicolons and brackets. Errors give the cause, and name no file.
Tensor decodeNumbers(std::string_view bytes, DType type);

/// In lower case, as Windows and cameras often write capitals.
std::string extensionOf(const Path& path);

} // namespace wherry
