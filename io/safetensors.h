// safetensors files: the length of a header, the header in JSON, and then the tensors.
#pragma once

#include "base/os/file.h"
#include "io/stored_tensor.h"

namespace wherry {

/// The tensors last as long as `bytes` do.
StoredTensors parseSafetensors(std::string_view bytes);

/// The weights of a Hugging Face folder: model.safetensors, or the shards that its index names.
struct SafetensorsFolder {
  explicit SafetensorsFolder(const Path& folder);

  std::vector<FileContents> files;
  StoredTensors tensors;
};

} // namespace wherry
