#include "compiler/import/pretrained/checkpoint.h"

#include "base/error.h"
#include "compiler/import/pretrained/weight_types.h"
#include "io/safetensors.h"

namespace wherry {

Checkpoint Checkpoint::ofFolder(const Path& folder) {
  SafetensorsFolder weights(folder);
  return {std::move(weights.tensors), std::move(weights.files)};
}

const StoredTensor& Checkpoint::stored(const std::string& name) const {
  auto found = tensors_.find(name);
  if (found == tensors_.end())
    throw Error(format("it has no tensor {}", quote(name)),
                "its weights and its settings may be of different models: download it again");
  return found->second;
}

const graph::BlockMatrix& Checkpoint::decoded(const std::string& name, const Dims& dims) {
  const StoredTensor& tensor = stored(name);
  requireDecodable(name, tensor);
  if (tensor.dims != dims)
    throw Error(format("its tensor {} has the shape {}, where its settings imply {}", quote(name),
                       toString(tensor.dims), toString(dims)),
                "its weights and its settings may be of different models: download it again");
  auto found = decoded_.find(name);
  return (found != decoded_.end() ? found : decoded_.emplace(name, decode(tensor)).first)->second;
}

const graph::BlockMatrix& Checkpoint::matrix(const std::string& name, int64_t rows, int64_t depth) {
  return decoded(name, {rows, depth});
}

Tensor Checkpoint::floats(const std::string& name, const Dims& dims) {
  const graph::BlockMatrix& matrix = decoded(name, dims);
  if (isFloat(matrix.codes.type()))
    return matrix.codes.converted(DType::F32).reshaped(dims);
  Tensor whole(DType::F64, dims);
  for (int64_t row = 0; row < matrix.rows(); ++row)
    matrix.decodeRow(row, whole.data<double>() + row * matrix.depth());
  return whole.converted(DType::F32);
}

void Checkpoint::ignore(llvm::function_ref<bool(std::string_view)> isIdle) {
  for (const std::string& name : llvm::make_first_range(tensors_))
    if (isIdle(name))
      ignored_.insert(name);
}

void Checkpoint::requireAllRead() const {
  for (const std::string& name : llvm::make_first_range(tensors_))
    if (!decoded_.contains(name) && !ignored_.contains(name))
      throw Error(
          format("its tensor {} is no part of the architecture as Wherry knows it", quote(name)),
          "use a model without it, or export this one to ONNX");
}

} // namespace wherry
