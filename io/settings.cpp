#include "io/settings.h"

#include "base/error.h"
#include "io/gguf.h"
#include "io/json_file.h"

#include <cmath>

namespace wherry {
namespace {

using nlohmann::json;

constexpr size_t kLongestConfig = 4 << 20, kLongestKey = 256;
constexpr const char* kRestore = "restore the file that came with the model";

} // namespace

Settings Settings::fromJson(const Path& file) {
  Settings settings;
  std::string name = file.filename().string();
  json root = parseJson(FileContents(file).text(), kLongestConfig, name);
  if (!root.is_object())
    throw Error(format("{} holds no object", name), kRestore);
  auto entryOf = [](const json& value) -> Entry {
    auto all = [&](auto is) {
      return value.is_array() && std::all_of(value.begin(), value.end(), std::mem_fn(is));
    };
    return value.is_null()         ? Entry()
           : value.is_boolean()    ? Entry(value.get<bool>())
           : value.is_number()     ? Entry(value.get<double>())
           : value.is_string()     ? Entry(value.get<std::string>())
           : all(&json::is_number) ? Entry(value.get<std::vector<double>>())
           : all(&json::is_string) ? Entry(value.get<std::vector<std::string>>())
                                   : Entry(Opaque());
  };
  std::vector<std::pair<std::string, const json*>> objects{{"", &root}};
  while (!objects.empty()) {
    auto [prefix, object] = objects.back();
    objects.pop_back();
    for (const auto& [key, value] : object->items())
      if (value.is_object() && prefix.size() + key.size() < kLongestKey)
        objects.emplace_back(prefix + key + ".", &value);
      else
        settings.shared_->entries[prefix + key] = entryOf(value);
  }
  return settings;
}

Settings Settings::fromGguf(const GgufFile& file, std::string_view prefix) {
  Settings settings;
  for (const auto& [key, value] : file.metadata()) {
    if (!key.starts_with(prefix))
      continue;
    bool isText = value.kind() == GgufValue::Kind::Text;
    settings.shared_->entries[std::string(key)] =
        value.isArray()                         ? isText ? Entry(Opaque()) : Entry(value.reals())
        : isText                                ? Entry(std::string(value.text()))
        : value.kind() == GgufValue::Kind::Flag ? Entry(value.flag())
                                                : Entry(value.real());
  }
  return settings.under(prefix);
}

Settings Settings::under(std::string_view prefix) const {
  Settings part = *this;
  part.prefix_ += prefix;
  return part;
}

std::vector<std::string> Settings::keys() const {
  std::vector<std::string> keys;
  for (const auto& [key, entry] : shared_->entries)
    if (key.starts_with(prefix_) && entry.index() != 0)
      keys.push_back(key);
  return keys;
}

const Settings::Entry* Settings::find(std::string_view key) const {
  auto found = shared_->entries.find(prefix_ + std::string(key));
  if (found == shared_->entries.end() || found->second.index() == 0)
    return nullptr;
  shared_->read.insert(found->first);
  return &found->second;
}

bool Settings::has(std::string_view key) const {
  return shared_->entries.contains(prefix_ + std::string(key)) && !isNull(key);
}

bool Settings::isNull(std::string_view key) const {
  auto found = shared_->entries.find(prefix_ + std::string(key));
  return found != shared_->entries.end() && found->second.index() == 0;
}

void Settings::fail(std::string_view key, std::string_view wanted) const {
  throw Error(format("its setting {} is {}, and must be {}", quote(prefix_ + std::string(key)),
                     has(key) ? "wrong" : "missing", wanted),
              kRestore);
}

template <typename Kind>
Kind Settings::get(std::string_view key, std::optional<Kind> fallback,
                   std::string_view wanted) const {
  const Entry* entry = find(key);
  if (entry ? !std::holds_alternative<Kind>(*entry) : !fallback)
    fail(key, wanted);
  return entry ? std::get<Kind>(*entry) : fallback.value();
}

int64_t Settings::integer(std::string_view key, int64_t low, int64_t high,
                          std::optional<int64_t> fallback) const {
  std::string wanted = format("an integer from {} to {}", low, high);
  auto value = get<double>(key, fallback, wanted);
  if (!(value >= low && value <= high) || value != std::floor(value))
    fail(key, wanted);
  return static_cast<int64_t>(value);
}

double Settings::real(std::string_view key, std::optional<double> fallback) const {
  auto value = get<double>(key, fallback, "a number");
  if (!std::isfinite(value))
    fail(key, "finite");
  return value;
}

double Settings::positive(std::string_view key, std::optional<double> fallback) const {
  double value = real(key, fallback);
  if (value <= 0)
    fail(key, "above 0");
  return value;
}

bool Settings::flag(std::string_view key, bool fallback) const {
  return get<bool>(key, fallback, "true or false");
}

std::string Settings::text(std::string_view key, std::optional<std::string> fallback) const {
  return get<std::string>(key, std::move(fallback), "a string");
}

std::vector<double> Settings::reals(std::string_view key) const {
  if (const double* one = std::get_if<double>(find(key)))
    return {*one};
  return get<std::vector<double>>(key, std::vector<double>(), "a list of numbers");
}

std::vector<std::string> Settings::texts(std::string_view key) const {
  if (const std::string* one = std::get_if<std::string>(find(key)))
    return {*one};
  // An empty list has no kind.
  if (const auto* numbers = std::get_if<std::vector<double>>(find(key));
      numbers && numbers->empty())
    return {};
  return get<std::vector<std::string>>(key, std::vector<std::string>(), "a list of strings");
}

void Settings::requireAllRead() const {
  for (const std::string& key : keys())
    if (!shared_->read.contains(key))
      refuse(key.substr(prefix_.size()));
}

void Settings::refuse(std::string_view key, std::string_view choices) const {
  const Entry* entry = find(key);
  std::string value;
  if (const auto* text = std::get_if<std::string>(entry))
    value = " = " + quote(text->substr(0, kLongestKey));
  else if (const auto* number = std::get_if<double>(entry))
    value = format(" = {}", *number);
  else if (const auto* flag = std::get_if<bool>(entry))
    value = format(" = {}", *flag);
  throw Error(format("its setting {}{} is not supported", quote(prefix_ + std::string(key)), value),
              choices.empty() ? "use a model without it, or export this one to ONNX"
                              : format("Wherry has {}", choices));
}

} // namespace wherry
