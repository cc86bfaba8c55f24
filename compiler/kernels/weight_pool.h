// The module's read-only data, in the order in which kernels first ask for it, which is the order
// in which a run reads it.
#pragma once

#include "compiler/program.h"

#include <unordered_map>

namespace wherry {

class WeightPool {
public:
  /// It starts with `earlier`, which are another variant's.
  explicit WeightPool(int64_t alignment, std::vector<WeightBlock> earlier = {});

  /// The tensor's offset in bytes. Equal contents are stored once.
  int64_t add(Tensor tensor);
  /// The offset of text that ends with a zero byte.
  int64_t add(const std::string& text);

  int64_t bytes() const { return bytes_; }
  std::vector<WeightBlock> take() { return std::move(blocks_); }

private:
  int64_t alignment_;
  int64_t bytes_ = 0;
  std::vector<WeightBlock> blocks_;
  std::unordered_multimap<uint64_t, size_t> byHash_;
};

} // namespace wherry
