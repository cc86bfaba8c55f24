#include "compiler/import/pretrained/checkpoint.h"

#include "base/error.h"
#include "compiler/import/pretrained/weight_types.h"
#include "io/safetensors.h"

#include <cmath>

namespace wherry {
namespace {

/// As the activations' blocks, so that a sum of integers takes both scales at once.
constexpr int64_t kBlock = graph::RoundedBlock::kSteps;

/// Float16, unless a few rows show that the weights are far from the usual size.
DType scaleTypeFor(const RowReader& read, int64_t rows, int64_t depth) {
  std::vector<float> weights(depth);
  float largest = 0;
  for (int64_t row = 0; row < rows; row += rows / 16 + 1) {
    read(row, weights.data());
    for (float weight : weights)
      largest = std::max(largest, std::abs(weight));
  }
  return largest > 0x1p-10F && largest < 0x1p10F ? DType::F16 : DType::F32;
}

} // namespace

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

const StoredTensor& Checkpoint::checked(const std::string& name, const Dims& dims) const {
  const StoredTensor& tensor = stored(name);
  requireDecodable(name, tensor);
  if (tensor.dims != dims)
    throw Error(format("its tensor {} has the shape {}, where its settings imply {}", quote(name),
                       toString(tensor.dims), toString(dims)),
                "its weights and its settings may be of different models: download it again");
  return tensor;
}

const graph::BlockMatrix& Checkpoint::decoded(const std::string& name, const Dims& dims) {
  const StoredTensor& tensor = checked(name, dims);
  auto found = decoded_.find(name);
  return (found != decoded_.end() ? found : decoded_.emplace(name, decode(tensor)).first)->second;
}

const graph::BlockMatrix& Checkpoint::matrix(const std::string& name, int64_t rows, int64_t depth) {
  return decoded(name, {rows, depth});
}

RowReader Checkpoint::floatRows(const std::string& name, int64_t rows, int64_t depth) const {
  const StoredTensor& tensor = checked(name, {rows, depth});
  std::optional<DType> type = floatTypeOf(tensor);
  if (!type)
    throw UsageError(
        format("--weights rounds floats, and its tensor {} is quantised already, to {}",
               quote(name), tensor.type),
        "leave out --weights, or give the model's Hugging Face folder or a GGUF file "
        "of F16, BF16 or F32");
  return rowsOf(*type, tensor.bytes, depth);
}

const graph::BlockMatrix& Checkpoint::rounded(const std::string& name, int64_t rows, int64_t depth,
                                              const Rounding& rounding) {
  RowReader plain = floatRows(name, rows, depth);
  if (auto found = decoded_.find(name); found != decoded_.end())
    return found->second;
  RowReader read = [&](int64_t row, float* to) {
    plain(row, to);
    for (float gain : rounding.gains)
      *to++ *= gain;
  };
  BlockFormat form{rounding.bits, kBlock, /*zeroPoints=*/false, scaleTypeFor(read, rows, depth)};
  try {
    RoundedMatrix made = roundInBlocks(rows, depth, read, form, rounding.importance);
    return decoded_[name] = {.codes = made.codes,
                             .block = kBlock,
                             .scales = made.scales,
                             .zeros = graph::BlockMatrix::shared(1 << (rounding.bits - 1))};
  } catch (const Error& error) {
    throw Error(format("its tensor {} cannot be rounded: {}", quote(name), error.what()),
                "download the model again, or leave out --weights");
  }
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
