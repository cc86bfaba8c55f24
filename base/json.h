// The one way in which JSON becomes text. Include this only where it is needed: it is slow to
// compile.
#pragma once

#include <nlohmann/json.hpp>

#include <optional>

/// An optional that has no value is null.
template <typename T>
struct nlohmann::adl_serializer<std::optional<T>> {
  static void to_json(auto& json, const std::optional<T>& value) {
    if (value)
      json = *value;
  }
  static void from_json(const auto& json, std::optional<T>& value) {
    value = json.is_null() ? std::nullopt : std::optional(json.template get<T>());
  }
};

namespace wherry {

using Json = nlohmann::ordered_json;

/// On one line. JSON is UTF-8, so any other bytes in a name show as U+FFFD.
inline std::string toText(const Json& json) {
  return json.dump(-1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

/// A structure becomes an object, and back, through one function `listKeys(auto& key, T&)`. That
/// calls `key(name, member)` for each, after asking `key.has(name, isWritten)` of any that may be
/// left out.
struct KeyWriter {
  Json& json;
  void operator()(const char* name, const auto& member) { json[name] = member; }
  bool has(const char*, bool isWritten) const { return isWritten; }
};

struct KeyReader {
  const Json& json;
  void operator()(const char* name, auto& member) const { json.at(name).get_to(member); }
  bool has(const char* name, bool) const { return json.contains(name); }
};

template <typename T>
concept HasKeys = requires(KeyWriter& key, T& value) { listKeys(key, value); };

// The library finds these two by their names.
void to_json(Json& json, HasKeys auto value) {
  KeyWriter key{json};
  listKeys(key, value);
}

void from_json(const Json& json, HasKeys auto& value) {
  KeyReader key{json};
  listKeys(key, value);
}

} // namespace wherry
