// A level is dense, or lists the positions that each node of the level above has, as a compressed
// sparse row does. The axes past the tensor's own run inside a block.
#include "compiler/import/tflite/sparse.h"

#include "compiler/graph/axes.h"

namespace wherry::tflite_import {
namespace {

Dims indicesOf(fb::SparseIndexVector type, const void* table) {
  using enum fb::SparseIndexVector;
  switch (table ? type : NONE) {
  case Int32Vector: return listOf(static_cast<const fb::Int32Vector*>(table)->values());
  case Uint16Vector: return listOf(static_cast<const fb::Uint16Vector*>(table)->values());
  case Uint8Vector: return listOf(static_cast<const fb::Uint8Vector*>(table)->values());
  default: return {};
  }
}

} // namespace

Tensor densified(const fb::SparsityParameters& sparsity, const Tensor& stored,
                 const Declared& tensor) {
  auto check = [&](bool holds) {
    if (!holds)
      throw Error(format("the sparse tensor {} is inconsistent", quote(tensor.name)), kDamaged);
  };
  Dims order = listOf(sparsity.traversal_order()), blocked = listOf(sparsity.block_map());
  std::vector<const fb::DimensionMetadata*> levels = listOf(sparsity.dim_metadata());
  size_t rank = tensor.dims.size();
  check(isPermutation(order, rank + blocked.size()) && levels.size() == order.size());
  Tensor dense(stored.type(), tensor.dims);
  Dims sizes = tensor.dims, strides = rowMajorStrides(sizes);
  for (int64_t axis : blocked) {
    int64_t block = levels[inverse(order)[sizes.size()]]->dense_size();
    check(axis >= 0 && axis < rank && block > 0 && sizes[axis] % block == 0);
    sizes.push_back(block);
    strides.push_back(strides[axis]);
    sizes[axis] /= block;
    strides[axis] *= block;
  }

  Dims positions(dense.count() > 0);
  for (size_t level = 0; level < levels.size(); ++level) {
    const fb::DimensionMetadata& given = *levels[level];
    int64_t size = sizes[order[level]], stride = strides[order[level]];
    Dims starts = indicesOf(given.array_segments_type(), given.array_segments());
    Dims indices = indicesOf(given.array_indices_type(), given.array_indices()), next;
    bool listed = given.format() != 0;
    check(listed ? starts.size() > positions.size()
                 : std::ssize(positions) * size <= std::max<int64_t>(stored.count(), 1 << 24));
    for (size_t node = 0; node < positions.size(); ++node) {
      int64_t first = listed ? starts[node] : 0, end = listed ? starts[node + 1] : size;
      check(!listed || (first >= 0 && first <= end && end <= indices.size()));
      for (int64_t at = first; at < end; ++at) {
        int64_t index = listed ? indices[at] : at;
        check(index >= 0 && index < size);
        next.push_back(positions[node] + index * stride);
      }
    }
    positions = std::move(next);
  }
  check(positions.size() <= stored.count());
  size_t width = byteWidth(stored.type());
  for (size_t at = 0; at < positions.size(); ++at)
    std::memcpy(&dense.bytes()[positions[at] * width], &stored.bytes()[at * width], width);
  return dense;
}

} // namespace wherry::tflite_import
