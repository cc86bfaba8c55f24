// Results for scripts to read. Include this only where it is needed: it is slow to compile.
#pragma once

#include <fmt/core.h>
#include <nlohmann/json.hpp>

namespace wherry {

using Json = nlohmann::ordered_json;

/// A model's names need not be UTF-8, and JSON must be.
inline void print(const Json& json) {
  fmt::print("{}\n", json.dump(-1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace));
}

} // namespace wherry
