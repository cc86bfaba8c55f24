// ONNX files that are refused for what they are, and not for one node.
#pragma once

#include "compiler/import/onnx/order.h"

namespace onnx {
class GraphProto;
class ValueInfoProto;
} // namespace onnx

namespace wherry::onnx_import {

/// Throws if these nodes are of an opset that is too old or too new.
void requireOpset(int64_t opset, const NodeList& nodes);

/// For an input that is no tensor of numbers.
[[noreturn]] void refuseInput(const onnx::GraphProto& graph, const onnx::ValueInfoProto& input);

/// Throws if ONNX Runtime saved the graph after fitting it to one machine.
void refuseFittedGraph(const onnx::GraphProto& graph);

} // namespace wherry::onnx_import
