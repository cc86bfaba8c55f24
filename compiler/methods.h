// A module's methods: the model and the options of each, and the states that they share.
#pragma once

#include "base/module/module_info.h"
#include "base/options/compile.h"
#include "compiler/graph/ops.h"

namespace wherry {

struct MethodSource {
  std::string name;
  Path model;
  /// Those that concern it.
  CompileOptions options;
  /// The ties of the states that its model has of itself, as for --state.
  std::vector<std::string> states = {};
};

/// What --method names, or else the methods that `model` has of itself, or else `model` alone.
std::vector<MethodSource> methodsOf(const Path& model, const CompileOptions& options);

/// The inputs, outputs and states of each method, whose graphs are as imported. With `byRows`, it
/// has them keep the states that grow as memory/state.h describes.
std::vector<ModuleInfo> describeMethods(const std::vector<MethodSource>& sources,
                                        ArrayRef<Graph> graphs, bool byRows);

} // namespace wherry
