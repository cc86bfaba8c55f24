// A model that is published as weights and settings: a GGUF file, or a folder. Its architecture
// says which methods and states it has, so no option needs to.
#pragma once

#include "base/module/module_info.h"
#include "base/options/import.h"
#include "compiler/graph/ops.h"

namespace wherry {

class Pretrained {
public:
  virtual ~Pretrained() = default;

  /// Those that a module has unless --method says otherwise.
  virtual std::vector<std::string> methods() const = 0;
  /// Those that only --method gives.
  virtual std::vector<std::string> extraMethods() const { return {}; }
  /// Each is OUT=IN, as for --state. Those that name nothing in a module's methods must be left
  /// out.
  virtual std::vector<std::string> states(const std::vector<std::string>& methods) const = 0;

  /// Without reading any weight. Those that read a state have TensorInfo::state.
  virtual std::vector<TensorInfo> inputs(const std::string& method,
                                         const ImportOptions& options) const = 0;
  /// It may be called for several methods, whose constants then share their memory.
  virtual Graph import(mlir::ModuleOp module, const std::string& method,
                       const ImportOptions& options) = 0;

  /// The method that `key` names, or the first if that is empty.
  std::string methodNamed(const std::string& key) const;
};

/// Null if `path` is a file of any other kind.
std::unique_ptr<Pretrained> openPretrained(const Path& path);

} // namespace wherry
