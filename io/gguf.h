// GGUF files, of versions 2 and 3: metadata, and then tensors. Nothing is copied, so what is read
// lasts only as long as the bytes do. Every failure is an Error.
#pragma once

#include "io/stored_tensor.h"

#include <string_view>

namespace wherry {

/// The value of one key. Asking for a kind that it is not throws an Error that names the key.
class GgufValue {
public:
  enum class Kind { Integer, Real, Flag, Text };

  Kind kind() const;
  bool isArray() const { return isArray_; }

  int64_t integer() const;
  /// An integer will do.
  double real() const;
  bool flag() const;
  std::string_view text() const;

  std::vector<int64_t> integers() const;
  /// Integers and flags will do.
  std::vector<double> reals() const;
  std::vector<std::string_view> texts() const;

private:
  friend class GgufFile;
  void expect(bool fits, const char* wanted) const;
  Tensor numbers() const;

  std::string_view key_, bytes_;
  uint32_t type_ = 0;
  uint64_t count_ = 1;
  bool isArray_ = false;
};

class GgufFile {
public:
  /// Checks that all of the metadata, and every tensor of a known type, lies within `bytes`.
  explicit GgufFile(std::string_view bytes);

  /// Null if there is no such key.
  const GgufValue* find(std::string_view key) const;
  const std::map<std::string_view, GgufValue>& metadata() const { return metadata_; }
  const StoredTensors& tensors() const { return tensors_; }

private:
  std::map<std::string_view, GgufValue> metadata_;
  StoredTensors tensors_;
};

inline bool isGguf(std::string_view bytes) { return bytes.starts_with("GGUF"); }

} // namespace wherry
