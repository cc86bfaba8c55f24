// JSON that comes with a model, and so cannot be trusted. It is slow to compile.
#pragma once

#include <nlohmann/json.hpp>

namespace wherry {

/// Takes time and memory in proportion to the text, which may have `mostBytes`. An Error starts
/// with `what`.
nlohmann::json parseJson(std::string_view text, size_t mostBytes, std::string_view what);

} // namespace wherry
