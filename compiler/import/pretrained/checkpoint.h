// A model's weights by name. Each is checked against the shape that its settings imply, and is
// decoded once, however many methods use it.
#pragma once

#include "base/os/file.h"
#include "compiler/graph/block_matrix.h"
#include "io/stored_tensor.h"

#include <set>

namespace wherry {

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
  /// In float32.
  Tensor floats(const std::string& name, const Dims& dims);

  /// For those that take no part in what the model computes.
  void ignore(llvm::function_ref<bool(std::string_view name)> isIdle);
  /// A weight that nothing has read stands for a part of the model that would be missing.
  void requireAllRead() const;

private:
  const graph::BlockMatrix& decoded(const std::string& name, const Dims& dims);

  StoredTensors tensors_;
  std::vector<FileContents> files_;
  std::map<std::string, graph::BlockMatrix> decoded_;
  std::set<std::string> ignored_;
};

} // namespace wherry
