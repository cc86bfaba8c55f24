// The options of custom operators, in the three forms that they take.
#pragma once

#include "compiler/import/tflite/file.h"

namespace wherry::tflite_import {

/// Options by name: a FlexBuffers map, or the attributes of the TensorFlow node that a Flex
/// operator holds.
class Settings {
public:
  explicit Settings(const fb::Operator& op);

  double number(const char* name, std::optional<double> fallback = {}) const;
  int64_t integer(const char* name, int64_t low, int64_t high,
                  std::optional<double> fallback = {}) const;
  /// An integer from 1 to a limit.
  int64_t count(const char* name, std::optional<double> fallback = {}) const;
  /// Not empty, and each from `low` to `high`.
  Dims integers(const char* name, int64_t low, int64_t high) const;
  /// Empty if there is none.
  std::string text(const char* name) const;

private:
  void readAttributes(const std::string& node);

  std::map<std::string, std::vector<double>> values_;
  std::map<std::string, std::string> texts_;
};

/// Options that are the bytes of a C structure: its first `count` int32 members.
Dims wordsOf(const fb::Operator& op, size_t count);
fb::Padding paddingOfWord(int64_t word);

} // namespace wherry::tflite_import
