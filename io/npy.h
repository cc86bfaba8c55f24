// NumPy's files: one array in a `.npy`, and several by name in a `.npz`.
#pragma once

#include "base/os/file.h"
#include "base/tensor.h"

namespace wherry {

bool isNpy(std::string_view file);
bool isNpz(std::string_view file);

/// Takes either byte order, and C or Fortran order. Errors give the cause, and name no file.
Tensor decodeNpy(std::string_view file);
std::vector<NamedTensor> decodeNpz(std::string_view file);

/// NumPy has no bfloat16, so that is written as float32, which holds it exactly.
std::string encodeNpy(const Tensor& tensor);
void writeNpz(const Path& path, const std::vector<NamedTensor>& tensors);

} // namespace wherry
