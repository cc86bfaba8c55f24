// ONNX's TensorProto, which holds a model's weights and is also the format of `.pb` inputs.
#pragma once

#include "base/file.h"
#include "base/tensor.h"

namespace onnx {
class TensorProto;
}

namespace wherry {

/// Throws unless the data is exactly as much as the shape says. External data is read only from
/// inside `modelFolder`.
Tensor decodeTensor(const onnx::TensorProto& proto, const Path& modelFolder);

/// A `.pb` file, which is one TensorProto.
NamedTensor decodeTensorFile(std::string_view file, const Path& folder);

/// The files beside `model` that its tensors take their data from. A file that is not an ONNX
/// model has none.
std::vector<Path> externalDataFiles(const Path& model);

} // namespace wherry
