// A model's hyperparameters, from a config.json or from GGUF's metadata. Each read checks the kind
// and the range, and throws an Error that names the key. It is noted too, so that a setting which
// no code has read can be refused.
#pragma once

#include "base/os/file.h"

#include <map>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

namespace wherry {

class GgufFile;

class Settings {
public:
  /// The members of an object have dotted keys, as in "rope_scaling.factor".
  static Settings fromJson(const Path& file);
  /// The keys that start with `prefix`.
  static Settings fromGguf(const GgufFile& file, std::string_view prefix);

  /// Those whose keys start with `prefix`, without it.
  Settings under(std::string_view prefix) const;

  bool empty() const { return keys().empty(); }
  /// Whether it is there, and not null.
  bool has(std::string_view key) const;
  /// Whether it is there, and null.
  bool isNull(std::string_view key) const;

  /// Without a fallback, the key is required. A null counts as missing.
  int64_t integer(std::string_view key, int64_t low, int64_t high,
                  std::optional<int64_t> fallback = {}) const;
  /// Finite, and above 0.
  double positive(std::string_view key, std::optional<double> fallback = {}) const;
  /// Finite.
  double real(std::string_view key, std::optional<double> fallback = {}) const;
  bool flag(std::string_view key, bool fallback) const;
  std::string text(std::string_view key, std::optional<std::string> fallback = {}) const;
  /// Empty if they are missing. One value alone is a list too, and flags count as 0 and 1.
  std::vector<double> reals(std::string_view key) const;
  std::vector<std::string> texts(std::string_view key) const;

  /// For a setting that cannot change what the model computes.
  void ignore(std::string_view key) const { find(key); }
  /// Throws if any has been neither read nor ignored.
  void requireAllRead() const;
  /// Throws that the key's value is not supported, though those in `choices` are.
  [[noreturn]] void refuse(std::string_view key, std::string_view choices = "") const;

private:
  /// Lists of anything else are `Opaque`.
  struct Opaque {};
  using Entry = std::variant<std::monostate, bool, double, std::string, std::vector<double>,
                             std::vector<std::string>, Opaque>;
  struct Shared {
    std::map<std::string, Entry, std::less<>> entries;
    std::set<std::string> read;
  };

  /// Whole, of those that are not null.
  std::vector<std::string> keys() const;
  const Entry* find(std::string_view key) const;
  template <typename Kind>
  Kind get(std::string_view key, std::optional<Kind> fallback, std::string_view wanted) const;
  [[noreturn]] void fail(std::string_view key, std::string_view wanted) const;

  std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();
  std::string prefix_;
};

} // namespace wherry
