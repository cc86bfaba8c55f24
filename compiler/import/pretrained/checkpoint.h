// A model's weights by name. Each is checked against the shape that its settings imply, and is
// decoded once, however many methods use it.
#pragma once

#include "base/block_rounding.h"
#include "base/os/file.h"
#include "compiler/graph/block_matrix.h"
#include "io/stored_tensor.h"

#include <set>

namespace wherry {

/// How a matrix of floats is rounded for --weights.
struct Rounding {
  int bits;
  /// Each is empty, or has a value for each column. The columns are multiplied by the gains first.
  std::vector<float> importance, gains;
};

/// No later layer evens out the errors of the matrix that gives the logits.
constexpr int kLeastBitsOfAHead = 6;

class Checkpoint {
public:
  /// The tensors lie in `files`.
  Checkpoint(StoredTensors tensors, std::vector<FileContents> files)
      : tensors_(std::move(tensors)), files_(std::move(files)) {}
  /// The safetensors files of a Hugging Face folder.
  static Checkpoint ofFolder(const Path& folder);

  bool has(const std::string& name) const { return tensors_.contains(name); }
  /// Throws if there is none.
  const StoredTensor& stored(const std::string& name) const;

  /// As narrow as it is stored.
  const graph::BlockMatrix& matrix(const std::string& name, int64_t rows, int64_t depth);
  /// As the first call for that name asked. This and the next throw unless it is stored as floats.
  const graph::BlockMatrix& rounded(const std::string& name, int64_t rows, int64_t depth,
                                    const Rounding& rounding);
  /// It reads the file, and keeps no copy.
  RowReader floatRows(const std::string& name, int64_t rows, int64_t depth) const;
  /// In float32.
  Tensor floats(const std::string& name, const Dims& dims);

  /// For those that take no part in what the model computes.
  void ignore(llvm::function_ref<bool(std::string_view name)> isIdle);
  /// A weight that nothing has read stands for a part of the model that would be missing.
  void requireAllRead() const;

private:
  const StoredTensor& checked(const std::string& name, const Dims& dims) const;
  const graph::BlockMatrix& decoded(const std::string& name, const Dims& dims);

  StoredTensors tensors_;
  std::vector<FileContents> files_;
  std::map<std::string, graph::BlockMatrix> decoded_;
  std::set<std::string> ignored_;
};

} // namespace wherry
