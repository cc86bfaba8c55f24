// Weights that an ONNX model keeps in other files. Only those in the model's own folder are read.
#pragma once

#include "base/os/file.h"
#include "base/tensor.h"

namespace onnx {
class TensorProto;
}

namespace wherry {

Tensor decodeExternal(const onnx::TensorProto& proto, DType type, const Dims& dims,
                      const Path& model);

/// The files that the tensors of `model` take their data from. A file that is not an ONNX model has
/// none.
std::vector<Path> externalDataFiles(const Path& model);

} // namespace wherry
