// ONNX's TensorProto, which holds a model's weights and is also the format of `.pb` inputs.
#pragma once

#include "base/os/file.h"
#include "base/tensor.h"

namespace onnx {
class TensorProto;
}

namespace wherry {

/// Throws unless the data is exactly as much as the shape says. External data is read only from
/// the folder of `model`, which is the file that holds the tensor.
Tensor decodeTensor(const onnx::TensorProto& proto, const Path& model);

/// Whether it holds integers of 4 or 2 bits, which decodeTensor refuses.
bool isSubByte(const onnx::TensorProto& proto);
/// Such a tensor as int8 or uint8.
Tensor decodeSubBytes(const onnx::TensorProto& proto, const Path& model);

/// A `.pb` file, which is one TensorProto.
NamedTensor decodeTensorFile(std::string_view file, const Path& path);

} // namespace wherry
