// Which nodes of an ONNX graph to run, and in what order. Files need not list them sorted.
#pragma once

#include <llvm/ADT/ArrayRef.h>

#include <string>
#include <vector>

namespace onnx {
class NodeProto;
}

namespace wherry::onnx_import {

using NodeList = std::vector<const onnx::NodeProto*>;

/// The node's own name or, as many have none, that of its first output.
std::string nodeName(const onnx::NodeProto& node);

/// Its inputs, and what its subgraphs take from the graphs around them.
std::vector<std::string> tensorsReadBy(const onnx::NodeProto& node);

/// The nodes that `outputs` depend on, in an order that can be run: the file's own, where that can.
NodeList runningOrder(const NodeList& nodes, const std::vector<std::string>& outputs);

} // namespace wherry::onnx_import
