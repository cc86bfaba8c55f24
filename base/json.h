// The one way in which JSON becomes text. Include this only where it is needed: it is slow to
// compile.
#pragma once

#include <nlohmann/json.hpp>

namespace wherry {

using Json = nlohmann::ordered_json;

/// On one line. JSON is UTF-8, so any other bytes in a name show as U+FFFD.
inline std::string toText(const Json& json) {
  return json.dump(-1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

} // namespace wherry
