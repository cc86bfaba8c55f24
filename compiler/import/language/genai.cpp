// The ONNX graph is imported as it is, whatever its architecture, inside a method that gives it
// what GenAI's own loop would: one sequence, with nothing masked. So every length is a size that is
// known while compiling, and the few edits here only tell the graph so.
#include "compiler/import/language/genai.h"

#include "compiler/import/common/halves.h"
#include "compiler/import/common/problems.h"
#include "compiler/import/language/language_model.h"
#include "compiler/import/onnx/model.h"
#include "io/onnx_tensor.h"
#include "io/settings.h"

#include <onnx/onnx-ml.pb.h>

namespace wherry::language {
namespace {

/// The tensors that the edits add.
constexpr const char *kLastPosition = "wherry.last_position", *kIsLong = "wherry.is_long",
                     *kFirstScored = "wherry.first_scored", *kEnd = "wherry.end",
                     *kTokenAxis = "wherry.token_axis", *kScored = "wherry.scored";

/// What the graph calls its ends.
struct Ports {
  explicit Ports(const Settings& decoder, int64_t layers) {
    Settings in = decoder.under("inputs."), out = decoder.under("outputs.");
    tokens = in.text("input_ids", "input_ids");
    mask = in.text("attention_mask", "attention_mask");
    positions = in.text("position_ids", "position_ids");
    logits = out.text("logits", "logits");
    for (int64_t layer = 0; layer < layers; ++layer)
      for (const char* kind : {"key", "value"}) {
        auto numbered = [&](std::string name) {
          size_t at = name.find("%d");
          return at == name.npos ? name : name.replace(at, 2, std::to_string(layer));
        };
        past.push_back(numbered(
            in.text(format("past_{}_names", kind), format("past_key_values.%d.{}", kind))));
        present.push_back(
            numbered(out.text(format("present_{}_names", kind), format("present.%d.{}", kind))));
      }
  }

  std::string tokens, mask, positions, logits;
  /// In the order of Step::cache.
  std::vector<std::string> past, present;
};

onnx::NodeProto* producerOf(onnx::GraphProto& graph, const std::string& tensor) {
  for (onnx::NodeProto& node : *graph.mutable_node())
    if (llvm::is_contained(node.output(), tensor))
      return &node;
  return nullptr;
}

std::optional<int64_t> integerNamed(onnx::GraphProto& graph, const std::string& name,
                                    const Path& file) {
  const onnx::TensorProto* found = nullptr;
  for (const onnx::TensorProto& initializer : graph.initializer())
    found = initializer.name() == name ? &initializer : found;
  if (const onnx::NodeProto* node = producerOf(graph, name);
      node && node->op_type() == "Constant" && node->attribute_size() == 1)
    found = node->attribute(0).has_t() ? &node->attribute(0).t() : nullptr;
  Tensor value = found ? decodeTensor(*found, file) : Tensor();
  return value.count() == 1 ? std::optional(value.getInteger(0)) : std::nullopt;
}

/// LongRoPE picks its tables of angles by an If on the length, which kIsLong decides instead, for
/// the whole context. Gives the longest context that takes the short tables.
int64_t settleRotaryTables(onnx::GraphProto& graph, const Path& file) {
  for (onnx::NodeProto& node : *graph.mutable_node()) {
    if (node.op_type() != "If" || node.input_size() != 1 ||
        !llvm::is_contained(node.output(), "cos_cache"))
      continue;
    const onnx::NodeProto* test = producerOf(graph, node.input(0));
    if (!test || test->op_type() != "Greater" || test->input_size() != 2)
      break;
    if (std::optional<int64_t> limit = integerNamed(graph, test->input(1), file); limit > 0) {
      node.set_input(0, kIsLong);
      return *limit;
    }
  }
  return INT64_MAX;
}

/// Gives the names of the caches that GroupQueryAttention then extends in their own type.
std::set<std::string> settleLengths(onnx::GraphProto& graph) {
  std::set<std::string> caches;
  for (onnx::NodeProto& node : *graph.mutable_node())
    if (node.op_type() == "GroupQueryAttention" && node.input_size() > 5) {
      caches.insert({node.input(3), node.input(4)});
      node.set_input(5, kLastPosition);
      // It lets a cache forget what has left the window, which one that can be rewound must not.
      auto& attributes = *node.mutable_attribute();
      auto forgets = [](const auto& attribute) {
        return attribute.name() == "sliding_window_cache";
      };
      attributes.erase(llvm::remove_if(attributes, forgets), attributes.end());
    }
  return caches;
}

/// Has the head, if it is one product and then maps, read only the tokens from kFirstScored on.
void narrowHead(onnx::GraphProto& graph, const std::string& logits) {
  onnx::NodeProto* node = producerOf(graph, logits);
  auto isOneOf = [&](std::initializer_list<std::string_view> types) {
    return node && node->input_size() > 0 && llvm::is_contained(types, node->op_type());
  };
  for (int steps = 0; steps < 8 && isOneOf({"Cast", "Add", "Mul", "Div", "Tanh"}); ++steps)
    node = producerOf(graph, node->input(0));
  if (!isOneOf({"MatMul", "MatMulNBits"}))
    return;
  std::string hidden = std::exchange(*node->mutable_input(0), kScored);
  onnx::NodeProto& slice = *graph.add_node();
  slice.set_op_type("Slice");
  slice.add_output(kScored);
  for (const char* input : {hidden.c_str(), kFirstScored, kEnd, kTokenAxis})
    slice.add_input(input);
}

class GenAi : public LanguageModel {
public:
  GenAi(const CacheShape& cache, OnnxModel model, Ports ports, int64_t shortContext)
      : LanguageModel(cache), model_(std::move(model)), ports_(std::move(ports)),
        shortContext_(shortContext), extended_(settleLengths(*model_.proto().mutable_graph())) {
    narrowHead(*model_.proto().mutable_graph(), ports_.logits);
  }

  Graph import(mlir::ModuleOp module, const std::string& method,
               const ImportOptions& options) override {
    Graph graph = LanguageModel::import(module, method, options);
    graph::computeInFloat32(graph);
    return graph;
  }

private:
  Expr valueOf(const std::string& input, DType type, const Step& step) const {
    graph::Builder& g = step.tokens.g();
    Size count = step.tokens.count();
    if (input == ports_.tokens)
      return step.tokens.to(type).unsqueeze(0);
    if (input == ports_.mask)
      return Expr(g, g.scalar(type, 1)).broadcast({1, step.past + count});
    if (input == ports_.positions)
      return (iota(g, count) + step.past).to(type).unsqueeze(0);
    auto past = llvm::find(ports_.past, input);
    if (past == ports_.past.end())
      throw Error(
          format("its input {} is not tokens, a mask, positions, keys or values", quote(input)),
          "compile its ONNX file by itself, with --state");
    const Expr& cache = step.cache[past - ports_.past.begin()];
    return extended_.contains(input) ? cache : cache.to(type);
  }

  Expr forward(Step& step, const ImportOptions& options) override {
    if (options.weightBits != 0)
      throw UsageError("--weights cannot round the weights of a GenAI folder's ONNX graph",
                       "leave it out, or give the Hugging Face folder that this was built from");
    graph::Builder& g = step.tokens.g();
    Size count = step.tokens.count(), scored = step.scoresEveryToken ? count : 1;
    std::map<std::string, Value> given{
        {kLastPosition, g.sizes({step.past + count - 1}, {1}, DType::I32)},
        {kIsLong, g.scalar(DType::Bool, step.context > shortContext_)},
        {kFirstScored, g.sizes({step.scoresEveryToken ? 0 : -1}, {1})},
        {kEnd, g.sizes({INT64_MAX}, {1})},
        {kTokenAxis, g.sizes({-2}, {1})}};
    for (const TensorInfo& input : model_.inputs())
      given[input.name] = valueOf(input.name, input.type, step);
    graph::Values results = model_.importInto(g, given, join({ports_.logits}, ports_.present));

    auto latest = [&](Value value, const Size& rows, int64_t rank) {
      Expr x(g, value);
      if (x.rank() != rank)
        throw Error(format("one of its outputs has the shape {}", toString(x.shape())));
      g.requireAtLeast(x.size(-2), rows, "an output leaves out some of the tokens");
      return x.slice(-2, x.size(-2) - rows, rows);
    };
    for (auto [cache, present] : llvm::zip(step.cache, llvm::drop_begin(results))) {
      auto grown = present.getDefiningOp<graph::ConcatOp>();
      cache = grown && grown.getOperand(0) == cache
                  ? Expr(g, present)
                  : graph::concat({cache, latest(present, count, 4).to(DType::F16)}, 2);
    }
    return latest(results[0], scored, 3).squeeze(0).to(DType::F32);
  }

  OnnxModel model_;
  Ports ports_;
  int64_t shortContext_;
  std::set<std::string> extended_;
};

} // namespace

std::unique_ptr<Pretrained> openGenAi(const Path& folder) {
  Settings config = Settings::fromJson(folder / "genai_config.json").under("model.");
  Settings decoder = config.under("decoder.");
  for (const char* part : {"encoder", "embedding", "vision", "speech"})
    if (!config.under(format("{}.", part)).empty())
      config.refuse(part, "only models that are one decoder");
  // Without these, a window is the graph's own affair.
  Settings window = decoder.under("sliding_window.");
  for (const char* key : {"slide_inputs", "slide_key_value_cache"})
    if (!window.empty() && window.flag(key, true))
      window.refuse(key, "only models whose inputs and cache may have any length");
  if (decoder.has("pipeline"))
    decoder.refuse("pipeline", "only models that are one decoder");
  std::string name = decoder.text("filename");
  // The compile cache sees only the folder's own files.
  if (std::error_code ignored;
      name.find('/') != name.npos || !std::filesystem::is_regular_file(folder / name, ignored))
    throw Error(format("its decoder, {}, is no file of the folder", quote(name)),
                "keep the ONNX file and its data beside genai_config.json");

  CacheShape cache{decoder.integer("num_hidden_layers", 1, kMostLayers),
                   decoder.integer("num_key_value_heads", 1, kMostHeads),
                   decoder.integer("head_size", 1, kWidestHead),
                   config.integer("context_length", 1, kLongestContext)};
  OnnxModel model(folder / name, FileContents(folder / name).text(), {});
  int64_t shortContext = settleRotaryTables(*model.proto().mutable_graph(), folder / name);
  cache.context = std::min(cache.context, shortContext);
  return std::make_unique<GenAi>(cache, model, Ports(decoder, cache.layers), shortContext);
}

} // namespace wherry::language
