// A Squeeze with no axes also removes a symbolic size that turns out to be 1, such as the number of
// detections. A rank cannot depend on that, so the axis stays. The elements are the same either
// way, and only an operator that would notice the axis needs the size to be other than 1.
#pragma once

#include "compiler/rewrite/builder/builder.h"

namespace onnx {
class NodeProto;
}

namespace wherry::onnx_import {

/// Given the sizes in doubt of each of a node's inputs, requires what the node must, and returns
/// those of its result.
Shape passDoubts(graph::Builder& g, const onnx::NodeProto& node, const graph::Values& inputs,
                 const std::vector<Shape>& doubts);

} // namespace wherry::onnx_import
