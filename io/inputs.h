// From the files that a user names to the tensors that a model takes.
#pragma once

#include "base/module/module_info.h"
#include "base/os/file.h"
#include "io/picture.h"

namespace wherry {

/// Reads each `[NAME=]FILE`, and returns one tensor for each of `inputs`, of its type and of a
/// shape that it allows. State that is not given has its initial value.
std::vector<Tensor> readInputs(const std::vector<std::string>& arguments,
                               const std::vector<TensorInfo>& inputs,
                               const PictureOptions& pictures);

/// Likewise for some or all of `outputs`, which keep the types and shapes that the files give them.
std::vector<std::optional<Tensor>> readOutputs(const std::vector<std::string>& arguments,
                                               const std::vector<TensorInfo>& outputs);

/// Seeded values, the same on every machine: floats from -1 to 1, bytes of any value, and wider
/// integers, which are often indices, of 0 or 1. A symbolic first axis gets `batch`.
std::vector<Tensor> makeInputs(const std::vector<TensorInfo>& inputs, int64_t batch);

/// In lower case, as Windows and cameras often write capitals.
std::string extensionOf(const Path& path);

/// "'image' float32 [1, 3, 224, 224], 'scale' float32 []"
std::string listTensors(const std::vector<TensorInfo>& tensors);

} // namespace wherry
