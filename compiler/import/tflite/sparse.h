// Pruned weights, which the file stores as a tree with one level for each axis.
#pragma once

#include "compiler/import/tflite/file.h"

namespace wherry::tflite_import {

/// The whole of `tensor`, given the vector of its `stored` elements.
Tensor densified(const fb::SparsityParameters& sparsity, const Tensor& stored,
                 const Declared& tensor);

} // namespace wherry::tflite_import
