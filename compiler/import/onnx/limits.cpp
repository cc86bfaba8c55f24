#include "compiler/import/onnx/limits.h"

#include "base/error.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>
#include <onnx/onnx-ml.pb.h>

#include <array>
#include <map>

namespace wherry::onnx_import {
namespace {

using Wire = google::protobuf::internal::WireFormatLite;

void checkLimits(int64_t nodes, int nesting) {
  if (nodes > kMaxNodes)
    throw Error(format("it has more than {} nodes, which is the limit", kMaxNodes),
                "split the model, or write its repeated parts as a Loop");
  if (nesting > kMaxNesting)
    throw Error(format("its subgraphs and functions nest more than {} deep", kMaxNesting),
                "flatten the model's control flow, and check that no function calls itself");
}

enum class Message : uint8_t { Model, Function, Graph, Node, Attribute };

/// The fields that lead from a model to its nodes.
constexpr struct {
  Message outer;
  int field;
  Message inner;
} kRoutes[] = {
    {Message::Graph, onnx::GraphProto::kNodeFieldNumber, Message::Node},
    {Message::Node, onnx::NodeProto::kAttributeFieldNumber, Message::Attribute},
    {Message::Attribute, onnx::AttributeProto::kGFieldNumber, Message::Graph},
    {Message::Attribute, onnx::AttributeProto::kGraphsFieldNumber, Message::Graph},
    {Message::Model, onnx::ModelProto::kGraphFieldNumber, Message::Graph},
    {Message::Model, onnx::ModelProto::kFunctionsFieldNumber, Message::Function},
    {Message::Function, onnx::FunctionProto::kNodeFieldNumber, Message::Node},
};

/// False if the file is damaged.
bool scan(google::protobuf::io::CodedInputStream& in, Message message, int nesting,
          int64_t& nodes) {
  checkLimits(nodes += message == Message::Node, nesting);
  while (uint32_t tag = in.ReadTag()) {
    const auto* route = std::ranges::find_if(kRoutes, [&](const auto& route) {
      return route.outer == message &&
             tag == Wire::MakeTag(route.field, Wire::WIRETYPE_LENGTH_DELIMITED);
    });
    if (route == std::end(kRoutes)) {
      if (!Wire::SkipField(&in, tag))
        return false;
      continue;
    }
    auto limit = in.ReadLengthAndPushLimit();
    if (!scan(in, route->inner, nesting + (message == Message::Attribute), nodes) ||
        !in.CheckEntireMessageConsumedAndPopLimit(limit))
      return false;
  }
  return true;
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
    checkLimits(0, nesting);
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

void checkEncodedSize(std::string_view file) {
  google::protobuf::io::CodedInputStream in(reinterpret_cast<const uint8_t*>(file.data()),
                                            static_cast<int>(file.size()));
  int64_t nodes = 0;
  scan(in, Message::Model, 0, nodes);
}

void checkInlinedSize(const onnx::ModelProto& model) {
  Inliner(model).measure(model.graph().node(), 0);
}

} // namespace wherry::onnx_import
