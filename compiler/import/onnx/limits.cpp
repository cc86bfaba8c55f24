#include "compiler/import/onnx/limits.h"

#include "base/error.h"
#include "compiler/import/common/limits.h"
#include "io/onnx_model.h"

#include <onnx/onnx-ml.pb.h>

#include <array>
#include <map>

namespace wherry::onnx_import {
namespace {

void checkLimits(int64_t nodes, int nesting) {
  if (nodes > kMaxNodes)
    throw Error(format("it has more than {} nodes, which is the limit", kMaxNodes),
                "split the model, or write its repeated parts as a Loop");
  if (nesting > kMaxNesting)
    throw Error(format("its subgraphs and functions nest more than {} deep", kMaxNesting),
                "flatten the model's control flow, and check that no function calls itself");
}

/// Measures each function once, however often it is called.
class Inliner {
public:
  struct Extent {
    int64_t nodes = 0;
    int depth = 0;
  };

  explicit Inliner(const onnx::ModelProto& model) {
    for (const onnx::FunctionProto& function : model.functions())
      functions_[keyOf(function, function.name())].proto = &function;
  }

  Extent measure(const google::protobuf::RepeatedPtrField<onnx::NodeProto>& nodes, int nesting) {
    checkLimits(nodes.size(), nesting);
    Extent extent{nodes.size()};
    auto add = [&](Extent inner) {
      extent = {extent.nodes + inner.nodes, std::max(extent.depth, inner.depth + 1)};
      checkLimits(extent.nodes, nesting + extent.depth);
    };
    for (const onnx::NodeProto& node : nodes) {
      for (const onnx::AttributeProto& attribute : node.attribute())
        if (attribute.has_g())
          add(measure(attribute.g().node(), nesting + 1));
      if (auto found = functions_.find(keyOf(node, node.op_type())); found != functions_.end()) {
        auto& [proto, known] = found->second;
        if (!known)
          known = measure(proto->node(), nesting + 1);
        add(*known);
      }
    }
    return extent;
  }

private:
  using Key = std::array<std::string_view, 3>;

  struct Function {
    const onnx::FunctionProto* proto = nullptr;
    std::optional<Extent> extent;
  };

  template <typename Proto>
  static Key keyOf(const Proto& proto, std::string_view name) {
    std::string_view domain = proto.domain();
    return {domain == "ai.onnx" ? "" : domain, name, proto.overload()};
  }

  std::map<Key, Function> functions_;
};

} // namespace

bool parseWithinLimits(std::string_view file, onnx::ModelProto& model) {
  static_assert(kMaxParsedNodes == kMaxNodes);
  bool parsed = parseModel(file, model);
  // Where the parser stopped at its own limit on nesting, what it has read shows the cause.
  Inliner(model).measure(model.graph().node(), 0);
  return parsed;
}

} // namespace wherry::onnx_import
