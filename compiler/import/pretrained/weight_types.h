// The types in which weight files store a matrix: floats, and GGUF's blocks.
#pragma once

#include "compiler/graph/block_matrix.h"
#include "io/stored_tensor.h"

namespace wherry {

/// Throws an Error that names the tensor and its type, unless decode() takes it.
void requireDecodable(const std::string& name, const StoredTensor& tensor);

/// Nothing for a type of blocks.
std::optional<DType> floatTypeOf(const StoredTensor& tensor);

/// Its rows run along the tensor's last axis.
graph::BlockMatrix decode(const StoredTensor& tensor);

} // namespace wherry
