#include "compiler/import/onnx/model.h"

#include "base/error.h"
#include "base/module/seed.h"
#include "base/options/asked_shape.h"
#include "compiler/graph/summary.h"
#include "compiler/import/common/input_shapes.h"
#include "compiler/import/common/problems.h"
#include "compiler/import/onnx/cut.h"
#include "compiler/import/onnx/limits.h"
#include "compiler/import/onnx/refusals.h"
#include "compiler/import/onnx/seed.h"
#include "compiler/rewrite/quantized/affine.h"
#include "io/onnx_tensor.h"

#include <wherry/abi.h>

#include <llvm/ADT/StringSet.h>
#include <onnx/onnx-ml.pb.h>

namespace wherry {
namespace {

DeclaredInput declare(const onnx::ValueInfoProto& input) {
  DeclaredInput declared{input.name()};
  if (!input.type().tensor_type().has_shape())
    return declared;
  if (int rank = input.type().tensor_type().shape().dim_size(); rank > WHERRY_MAX_RANK)
    throw Error(format("input {} has {} dimensions, and the limit is {}", quote(input.name()), rank,
                       WHERRY_MAX_RANK),
                "merge some of its axes, and export the model again");
  declared.shape.emplace();
  for (const auto& dim : input.type().tensor_type().shape().dim()) {
    if (dim.dim_value() > kMaxSymbolValue)
      throw Error(format("input {} has a size of {}, and the limit is {}", quote(input.name()),
                         dim.dim_value(), kMaxSymbolValue),
                  "if any size is meant, export the model with a named dimension there");
    if (dim.has_dim_value() && dim.dim_value() >= 0)
      declared.shape->emplace_back(dim.dim_value());
    else
      declared.shape->emplace_back(dim.dim_param());
  }
  return declared;
}

/// What the model's annotations say that the integers of an input or output stand for.
std::optional<Quantization> quantizationOf(const onnx::GraphProto& graph, const TensorInfo& tensor,
                                           const Path& path) {
  auto annotation = llvm::find_if(graph.quantization_annotation(),
                                  [&](auto& entry) { return entry.tensor_name() == tensor.name; });
  if (annotation == graph.quantization_annotation().end() || !graph::isNarrow(tensor.type))
    return std::nullopt;
  auto scalar = [&](std::string_view key) -> std::optional<Tensor> {
    for (const onnx::StringStringEntryProto& entry : annotation->quant_parameter_tensor_names())
      if (entry.key() == key)
        for (const onnx::TensorProto& initializer : graph.initializer())
          if (initializer.name() == entry.value() && initializer.dims().empty())
            return decodeTensor(initializer, path);
    return std::nullopt;
  };
  std::optional<Tensor> scale = scalar("SCALE_TENSOR"), zero = scalar("ZERO_POINT_TENSOR");
  if (!scale || !zero || zero->type() != tensor.type || !std::isnormal(float(scale->getDouble(0))))
    return std::nullopt;
  return Quantization{scale->getDouble(0), zero->getInteger(0)};
}

template <typename Work>
auto namingFile(const Path& path, Work work) {
  return wherry::namingFile(path, "check the model's shapes; docs/models.md has the limits", work);
}

} // namespace

OnnxModel::OnnxModel(Path path, std::string_view contents, const ImportOptions& options)
    : path_(std::move(path)), proto_(std::make_shared<onnx::ModelProto>()), options_(options) {
  if (contents.size() > INT32_MAX)
    throw Error(format("{} is over 2 GiB, which no ONNX file can be", quote(path_.string())),
                "save the model with its weights as external data");
  bool parsed =
      namingFile(path_, [&] { return onnx_import::parseWithinLimits(contents, *proto_); });
  // A file that is cut between two fields still parses, but has lost the opsets at its end.
  if (!parsed || !proto_->has_graph() || proto_->opset_import().empty())
    throw Error(format("{} is not an ONNX model, a TFLite model or MLIR, or is truncated",
                       quote(path_.string())),
                "download or export it again, and compare its size with the original's");
  if (isCut(options))
    namingFile(path_, [&] {
      onnx_import::cutGraph(*proto_->mutable_graph(), options,
                            [&](const std::string& tensor) { return infer(tensor); });
    });
}

std::optional<TensorInfo> OnnxModel::infer(const std::string& tensor) const {
  OnnxModel before = *this;
  before.options_ = {.functions = options_.functions};
  before.proto_ = std::make_shared<onnx::ModelProto>(*proto_);
  before.proto_->mutable_graph()->clear_output();
  before.proto_->mutable_graph()->add_output()->set_name(tensor);
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  context.loadDialect<graph::GraphDialect, mlir::func::FuncDialect>();
  mlir::OwningOpRef module(mlir::ModuleOp::create(mlir::UnknownLoc::get(&context)));
  try {
    return graph::summarize(before.import(*module)).outputs[0];
  } catch (const Error&) {
    // Such nodes are the usual reason for a cut.
    return std::nullopt;
  }
}

std::vector<TensorInfo> OnnxModel::inputs() const {
  llvm::StringSet<> constants;
  for (const onnx::TensorProto& initializer : proto_->graph().initializer())
    constants.insert(initializer.name());
  for (const onnx::SparseTensorProto& initializer : proto_->graph().sparse_initializer())
    constants.insert(initializer.values().name());
  return namingFile(path_, [&] {
    std::vector<TensorInfo> inputs;
    std::vector<DeclaredInput> declared;
    for (const onnx::ValueInfoProto& input : proto_->graph().input()) {
      if (constants.contains(input.name()))
        continue;
      std::optional<DType> type = dtypeNumbered(input.type().tensor_type().elem_type());
      if (!type)
        onnx_import::refuseInput(proto_->graph(), input);
      inputs.push_back({input.name(), *type});
      if (options_.shapes.contains(input.name()))
        unpackShape(options_.shapes.at(input.name())).requireTypeOf(inputs.back());
      inputs.back().quantization = quantizationOf(proto_->graph(), inputs.back(), path_);
      declared.push_back(declare(input));
    }
    if (std::optional<TensorInfo> seed = onnx_import::seedInputOf(*proto_)) {
      declared.push_back({seed->name, {{int64_t{1}}}});
      inputs.push_back(*seed);
    }
    for (auto [input, shape] : llvm::zip(inputs, resolveInputShapes(declared, options_)))
      input.shape = shape;
    std::erase_if(inputs, [&](const auto& input) { return options_.frozen.contains(input.name); });
    return inputs;
  });
}

Graph OnnxModel::import(mlir::ModuleOp module) const {
  std::vector<TensorInfo> resolved = inputs();
  return namingFile(path_, [&] {
    if (!isCut(options_))
      onnx_import::refuseFittedGraph(proto_->graph());
    Graph graph = importGraph(module, *proto_, path_, resolved, options_);
    std::vector<TensorInfo> outputs;
    for (auto [output, value] :
         llvm::zip(proto_->graph().output(), graph.front().getTerminator()->getOperands())) {
      outputs.push_back({output.name(), graph::dtypeOf(value)});
      outputs.back().quantization = quantizationOf(proto_->graph(), outputs.back(), path_);
    }
    if (outputs.size() < graph.getNumResults())
      outputs.push_back({std::string(kSeedOutput)});
    graph::describeResults(graph, outputs);
    return graph;
  });
}

} // namespace wherry
