#include "compiler/graph/weight_table.h"

namespace wherry::graph {

int64_t WeightTable::add(Tensor tensor) {
  if (tensor.count() <= kSmall) {
    std::string key = std::string(nameOf(tensor.type())) + toString(tensor.dims());
    key.append(tensor.data<char>(), tensor.bytes().size());
    if (auto [entry, added] = small_.emplace(std::move(key), tensors_.size()); !added)
      return entry->second;
  }
  tensors_.push_back(std::move(tensor));
  return static_cast<int64_t>(tensors_.size()) - 1;
}

void WeightTable::keepOnly(const std::set<int64_t>& ids) {
  for (size_t id = 0; id < tensors_.size(); ++id)
    if (tensors_[id].count() > kSmall && !ids.contains(id))
      tensors_[id] = Tensor();
}

} // namespace wherry::graph
