// How the operators of ops/random.cpp get their keys.
#pragma once

#include "compiler/import/common/random.h"

namespace onnx {
class ModelProto;
class NodeProto;
} // namespace onnx

namespace wherry::onnx_import {

/// The input that a random operator gains, after all that ONNX defines.
constexpr size_t kKeyInput = 3;

/// The input that a model gains if it has random operators.
std::optional<TensorInfo> seedInputOf(const onnx::ModelProto& model);

/// Adds its key to the inputs of a node that may draw random numbers. The key is null if the model
/// has no seed. `prefix` names the calls that lead to the node.
void addKey(const onnx::NodeProto& node, const std::string& prefix,
            std::optional<graph::RandomKeys>& keys, graph::Values& inputs);

} // namespace wherry::onnx_import
