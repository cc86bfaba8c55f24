// The elements of constants. MLIR attributes are copied and hashed when made and live as long as
// their context, which is wrong for hundreds of megabytes that rewrites keep replacing.
#pragma once

#include "base/tensor.h"

#include <deque>
#include <set>
#include <unordered_map>

namespace wherry::graph {

class WeightTable {
public:
  /// Constants this small are shared by content, and are printed in IR.
  static constexpr int64_t kSmall = 64;

  int64_t add(Tensor tensor);
  const Tensor& operator[](int64_t id) const { return tensors_[id]; }

  /// Frees the large tensors that are not in `ids`.
  void keepOnly(const std::set<int64_t>& ids);

private:
  std::deque<Tensor> tensors_;
  std::unordered_map<std::string, int64_t> small_;
};

} // namespace wherry::graph
