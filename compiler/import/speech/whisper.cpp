// Activations are [positions, features], and each operation has the name of the tensor that it, or
// the last before it, reads.
#include "compiler/import/speech/whisper.h"

#include "compiler/graph/summary.h"
#include "compiler/import/common/arrays.h"
#include "compiler/import/common/input_shapes.h"
#include "compiler/import/language/language_model.h"
#include "compiler/import/pretrained/checkpoint.h"
#include "compiler/import/speech/mel.h"
#include "compiler/rewrite/builder/attention.h"
#include "io/speech_rules.h"

namespace wherry::speech {
namespace {

using graph::BlockMatrix, graph::Expr, graph::Exprs;

constexpr const char *kEncode = "encode", *kDecode = "decode", *kNext = "next_";
constexpr double kEpsilon = 1e-5;
/// Of the second convolution, so each position of the encoder is this many frames.
constexpr int64_t kStride = 2, kTaps = 3;
constexpr int64_t kLongestFrame = 4096, kMostPositions = 1 << 16;

/// The encoder or the decoder.
struct Stack {
  Stack(const Settings& config, const std::string& side, const char* positionsKey)
      : prefix("model." + side + "."),
        layers(config.integer(side + "_layers", 1, language::kMostLayers)),
        heads(config.integer(side + "_attention_heads", 1, language::kMostHeads)),
        feedWidth(config.integer(side + "_ffn_dim", 1, language::kWidest)),
        positions(config.integer(positionsKey, 2, kMostPositions)) {}

  std::string layer(int64_t number) const { return format("{}layers.{}.", prefix, number); }

  std::string prefix;
  int64_t layers, heads, feedWidth, positions;
};

struct Description {
  Description(const Path& folder, const Settings& config)
      : encoder(config, "encoder", "max_source_positions"),
        decoder(config, "decoder", "max_target_positions"),
        width(config.integer("d_model", 1, language::kWidest)),
        vocabulary(config.integer("vocab_size", 1, language::kWidest)) {
    Path path = folder / "preprocessor_config.json";
    Settings front = std::filesystem::exists(path) ? Settings::fromJson(path) : Settings();
    mel = {.sampleRate = parseSpeechRules(packSpeechRules(folder)).sampleRate,
           .bands = config.integer("num_mel_bins", 1, kLongestFrame),
           .frame = front.integer("n_fft", 2, kLongestFrame, 400)};
    mel.hop = front.integer("hop_length", mel.frame / 16 + 1, mel.frame, 160);
    if (width % encoder.heads != 0 || width % decoder.heads != 0)
      throw Error(format("its width of {} cannot be shared equally among its heads", width));
    if (samples() <= mel.frame)
      config.refuse("max_source_positions");
    if (config.text("activation_function", "gelu") != "gelu")
      config.refuse("activation_function", "gelu");
  }

  int64_t samples() const { return encoder.positions * kStride * mel.hop; }

  Stack encoder, decoder;
  int64_t width, vocabulary;
  MelSettings mel;
};

/// OpenAI trained in float16, and most folders hold those very values as float32. A token's time
/// goes on reading weights, so they are narrowed again where that changes none.
BlockMatrix narrowed(const BlockMatrix& matrix) {
  if (matrix.codes.type() != DType::F32)
    return matrix;
  Tensor halves = matrix.codes.converted(DType::F16);
  bool exact = std::ranges::equal(halves.converted(DType::F32).bytes(), matrix.codes.bytes());
  return exact ? BlockMatrix{.codes = halves} : matrix;
}

/// The layers that both methods are made of.
class Layers {
public:
  /// `bits` is that of --weights, or 0.
  Layers(graph::Builder& g, Checkpoint& weights, const Description& d, int bits)
      : g_(g), weights_(weights), d_(d), bits_(bits) {}

  /// The keys and the values for each layer of the decoder in turn.
  Exprs encode(const Expr& samples) {
    const Stack& stack = d_.encoder;
    Expr x = logMel(samples, d_.mel).transpose({1, 0}).unsqueeze(0);
    x = convolve(convolve(x, stack.prefix + "conv1", 1), stack.prefix + "conv2", kStride);
    x = x + floats(stack.prefix + "embed_positions.weight", {stack.positions, d_.width})
                .transpose({1, 0});
    x = x.squeeze(0).transpose({1, 0});
    for (int64_t layer = 0; layer < stack.layers; ++layer) {
      std::string name = stack.layer(layer) + "self_attn";
      Expr normal = normalize(x, name + "_layer_norm");
      Expr keys = heads(normal, name + ".k_proj", stack);
      x = x + attend(normal, keys, heads(normal, name + ".v_proj", stack), name, stack);
      x = x + feedForward(x, layer, stack);
    }
    x = normalize(x, stack.prefix + "layer_norm");
    Exprs heard;
    for (int64_t layer = 0; layer < d_.decoder.layers; ++layer)
      for (const char* part : {"encoder_attn.k_proj", "encoder_attn.v_proj"})
        heard.push_back(heads(x, d_.decoder.layer(layer) + part, d_.decoder).to(DType::F16));
    return heard;
  }

  /// Adds the token to `cache`, which like `heard` has keys and values for each layer in turn.
  Expr decode(const Expr& token, Exprs& cache, const Exprs& heard) {
    const Stack& stack = d_.decoder;
    std::string embedding = stack.prefix + "embed_tokens.weight";
    g_.setNodeName(stack.prefix + "embed_tokens");
    BlockMatrix table = matrix(embedding, d_.vocabulary, d_.width, kLeastBitsOfAHead);
    // As in transformers, the setting scale_embedding has no effect.
    Expr x = Expr(g_, g_.scaledRows(token, table)) +
             floats(stack.prefix + "embed_positions.weight", {stack.positions, d_.width})
                 .slice(0, cache[0].size(2), 1);
    for (int64_t layer = 0; layer < stack.layers; ++layer) {
      std::string name = stack.layer(layer) + "self_attn";
      Expr normal = normalize(x, name + "_layer_norm");
      Expr &keys = cache[2 * layer], &values = cache[2 * layer + 1];
      keys = graph::concat({keys, heads(normal, name + ".k_proj", stack).to(DType::F16)}, 2);
      values = graph::concat({values, heads(normal, name + ".v_proj", stack).to(DType::F16)}, 2);
      x = x + attend(normal, keys, values, name, stack);
      name = stack.layer(layer) + "encoder_attn";
      x = x + attend(normalize(x, name + "_layer_norm"), heard[2 * layer], heard[2 * layer + 1],
                     name, stack);
      x = x + feedForward(x, layer, stack);
    }
    x = normalize(x, stack.prefix + "layer_norm");
    g_.setNodeName("proj_out");
    if (std::string head = "proj_out.weight";
        weights_.has(head) &&
        !std::ranges::equal(weights_.stored(head).bytes, weights_.stored(embedding).bytes))
      table = matrix(head, d_.vocabulary, d_.width, kLeastBitsOfAHead);
    return Expr(g_, g_.scaledMatmul(x, table, /*roundsLeft=*/true)).flat();
  }

private:
  Expr floats(const std::string& name, const Dims& dims) {
    return {g_, g_.constant(weights_.floats(name, dims))};
  }

  BlockMatrix matrix(const std::string& name, int64_t rows, int64_t depth, int leastBits = 0) {
    return bits_ == 0 ? narrowed(weights_.matrix(name, rows, depth))
                      : weights_.rounded(name, rows, depth, {std::max(bits_, leastBits)});
  }

  Expr convolve(const Expr& x, const std::string& name, int64_t stride) {
    g_.setNodeName(name);
    Expr filter = floats(name + ".weight", {d_.width, x.size(1).constant(), kTaps});
    Expr sums(g_, g_.conv(x, filter, {{kTaps}, {stride}, {1}, {kTaps / 2}}, /*groups=*/1,
                          {floorDiv(x.size(2), stride)}));
    return graph::gelu(sums + floats(name + ".bias", {d_.width}).along(1, 3), /*byTanh=*/false);
  }

  Expr normalize(const Expr& x, const std::string& name) {
    g_.setNodeName(name);
    return Expr(g_, g_.normalize(x, 1, kEpsilon)) * floats(name + ".weight", {d_.width}) +
           floats(name + ".bias", {d_.width});
  }

  Expr project(const Expr& x, const std::string& name, int64_t width) {
    g_.setNodeName(name);
    Expr y(g_, g_.scaledMatmul(x, matrix(name + ".weight", width, x.size(1).constant()),
                               /*roundsLeft=*/true));
    return name.ends_with("k_proj") ? y : y + floats(name + ".bias", {width});
  }

  Expr heads(const Expr& x, const std::string& name, const Stack& stack) {
    return graph::splitHeads(project(x, name, d_.width).unsqueeze(0), stack.heads);
  }

  /// No query is ever earlier than a key, so none needs a mask.
  Expr attend(const Expr& x, const Expr& keys, const Expr& values, const std::string& name,
              const Stack& stack) {
    Expr queries = heads(x, name + ".q_proj", stack);
    g_.setNodeName(name);
    Expr mixed = graph::mergeHeads(graph::attend(queries, keys, values, {})).squeeze(0);
    return project(mixed, name + ".out_proj", d_.width);
  }

  Expr feedForward(const Expr& x, int64_t layer, const Stack& stack) {
    std::string name = stack.layer(layer);
    Expr inner = project(normalize(x, name + "final_layer_norm"), name + "fc1", stack.feedWidth);
    return project(graph::gelu(inner, /*byTanh=*/false), name + "fc2", d_.width);
  }

  graph::Builder& g_;
  Checkpoint& weights_;
  const Description& d_;
  int bits_;
};

class Whisper : public Pretrained {
public:
  Whisper(const Path& folder, const Settings& config)
      : d_(folder, config), weights_(Checkpoint::ofFolder(folder)) {}

  std::vector<std::string> methods() const override { return {kEncode, kDecode}; }

  std::vector<std::string> states(const std::vector<std::string>& methods) const override {
    if (!llvm::is_contained(methods, kDecode))
      return {};
    return {format("{}*=*", kNext)};
  }

  /// Where `decode` is alone, what `encode` would give is an input like any other.
  std::vector<TensorInfo> inputs(const std::string& method,
                                 const ImportOptions& options) const override {
    std::vector<TensorInfo> inputs{{"samples", DType::F32, {d_.samples()}}};
    if (method == kDecode) {
      inputs = {{"tokens", DType::I32, {1}}};
      Size past = Size::symbol("past", {0, d_.decoder.positions - 1});
      for (const std::string& name : stateNames(""))
        inputs.push_back({.name = name,
                          .type = DType::F16,
                          .shape = stateShape(past),
                          .state = State{kNext + name, stateShape(0)}});
      for (const std::string& name : stateNames("audio_"))
        inputs.push_back({name, DType::F16, stateShape(d_.encoder.positions)});
    }
    // No size is the user's to choose, so this only refuses any that is given.
    resolveInputShapes({{inputs[0].name, {{inputs[0].shape[0].constant()}}}}, options);
    return inputs;
  }

  Graph import(mlir::ModuleOp module, const std::string& method,
               const ImportOptions& options) override {
    Graph graph = graph::startGraph(module, inputs(method, options));
    graph::Builder g(module.getContext(), &graph.front());
    Layers layers(g, weights_, d_, static_cast<int>(options.weightBits));
    Exprs given, outputs;
    for (Value input : graph.getArguments())
      given.emplace_back(g, input);
    std::vector<std::string> names =
        stateNames(format("{}{}", kNext, method == kEncode ? "audio_" : ""));
    if (method == kEncode) {
      outputs = layers.encode(given[0]);
    } else {
      auto heard = given.end() - std::ssize(names);
      outputs.assign(given.begin() + 1, heard);
      Expr logits = layers.decode(given[0], outputs, {heard, given.end()});
      outputs.insert(outputs.begin(), logits);
      names.insert(names.begin(), "logits");
    }
    graph::finishGraph(graph, graph::Values(outputs.begin(), outputs.end()), names);
    imported_.insert(method);
    if (imported_.size() == methods().size()) {
      weights_.ignore([](std::string_view name) { return name == "proj_out.weight"; });
      weights_.requireAllRead();
    }
    return graph;
  }

private:
  std::vector<std::string> stateNames(std::string_view prefix) const {
    std::vector<std::string> names;
    for (int64_t layer = 0; layer < d_.decoder.layers; ++layer)
      for (const char* kind : {"key", "value"})
        names.push_back(format("{}{}.{}", prefix, kind, layer));
    return names;
  }

  Shape stateShape(const Size& length) const {
    return {1, d_.decoder.heads, length, d_.width / d_.decoder.heads};
  }

  Description d_;
  Checkpoint weights_;
  std::set<std::string> imported_;
};

} // namespace

std::unique_ptr<Pretrained> openWhisper(const Path& folder, const Settings& config) {
  return std::make_unique<Whisper>(folder, config);
}

} // namespace wherry::speech
