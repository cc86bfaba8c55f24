// A tensor as it lies in a weight file.
#pragma once

#include "base/tensor.h"

#include <map>
#include <string>

namespace wherry {

struct StoredTensor {
  /// As both safetensors and GGUF spell it: "F32", "BF16", "Q4_K".
  std::string type;
  /// The outermost first.
  Dims dims;
  /// Within the file, and as many as the type and the sizes need. Empty if the type is not known.
  std::span<const std::byte> bytes;
};

using StoredTensors = std::map<std::string, StoredTensor, std::less<>>;

constexpr const char* kDownloadAgain =
    "the file is truncated or damaged: download it again, and compare its size with the original's";

} // namespace wherry
