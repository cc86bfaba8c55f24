// The forward pass of whatever a Description describes. Activations are [tokens, features], and
// each operation has the name of the tensor that it, or the last before it, reads.
#include "compiler/import/language/decoder.h"

#include "compiler/graph/summary.h"
#include "compiler/import/common/arrays.h"
#include "compiler/import/language/matrices.h"
#include "compiler/import/pretrained/weight_types.h"
#include "compiler/rewrite/builder/attention.h"
#include "io/gguf.h"

#include <cmath>

namespace wherry::language {
namespace {

using graph::Fn;

Expr activate(const Expr& x, Activation activation) {
  switch (activation) {
  case Activation::Silu: return x * sigmoid(x);
  case Activation::Relu: return max(x, 0);
  default: return graph::gelu(x, activation == Activation::GeluByTanh);
  }
}

/// The last `count` tokens of a tensor whose second axis from the end runs over them.
Expr latest(const Expr& x, const Size& count) { return x.slice(-2, x.size(-2) - count, count); }

class Pass {
public:
  Pass(const Description& description, Checkpoint& weights, Matrices& matrices, Step& step)
      : d_(description), names_(d_.names), weights_(weights), matrices_(matrices), step_(step),
        g_(step.tokens.g()), angles_{anglesOf(d_.rotary), anglesOf(d_.windowRotary)} {}

  Expr logits() {
    return graph::softCap(project(features(), names_.head, d_.vocabulary), d_.logitCap);
  }

  /// What the head reads.
  Expr features() {
    g_.setNodeName(names_.embedding);
    Expr x = matrices_.embed(step_.tokens);
    if (d_.architecture.scalesEmbeddings)
      x = x * std::sqrt(static_cast<double>(d_.width));
    for (size_t layer = 0; layer < d_.windows.size(); ++layer) {
      prefix_ = format("{}{}.", names_.layer, layer);
      // Of the other tokens, the last layer needs only the keys and values.
      Size count = layer + 1 < d_.windows.size() || step_.scoresEveryToken ? x.size(0) : 1;
      Expr change = attention(normalize(x, names_.attentionNorm), layer, count);
      x = latest(x, count) + normalizeResult(change, names_.outputNorm);
      x = x + normalizeResult(feedForward(normalize(x, names_.feedNorm)), names_.downNorm);
    }
    prefix_.clear();
    return normalize(x, names_.finalNorm);
  }

private:
  struct Angles {
    Expr cosines, sines;
  };

  Expr floats(const std::vector<double>& values) {
    return {g_, g_.constant(Tensor::fromDoubles(DType::F32, {std::ssize(values)}, values))};
  }

  Angles anglesOf(const Rotary& rotary) {
    g_.setNodeName("rotary");
    Expr positions = iota(g_, step_.tokens.count(), DType::I32) + step_.past;
    Expr angles =
        positions.to(DType::F32).unsqueeze(1) * floats(rotary.frequenciesFor(step_.context));
    return {angles.map(Fn::Cos) * rotary.gain, angles.map(Fn::Sin) * rotary.gain};
  }

  Expr normalize(const Expr& x, const std::string& name) {
    g_.setNodeName(prefix_ + name);
    std::vector<double> gains =
        weights_.floats(prefix_ + name + ".weight", {x.size(-1).constant()}).toDoubles();
    for (double& gain : gains)
      gain += d_.normOffset;
    return x * (1 / sqrt((x * x).mean({-1}) + d_.epsilon)) * floats(gains);
  }

  Expr normalizeResult(const Expr& x, const std::string& name) {
    return d_.architecture.normalizesResults ? normalize(x, name) : x;
  }

  Expr project(const Expr& x, const std::string& name, int64_t width) {
    g_.setNodeName(prefix_ + name);
    Expr y = matrices_.multiply(x, prefix_ + name, width);
    if (!d_.biased.contains(name))
      return y;
    return y + g_.constant(weights_.floats(prefix_ + name + ".bias", {width}));
  }

  /// Splits `x` into heads, and gives them their positions.
  Expr positioned(const Expr& x, int64_t heads, const std::string& norm, const Angles& angles) {
    Expr split = graph::splitHeads(x.unsqueeze(0), heads);
    return graph::rotate(d_.architecture.normalizesHeads ? normalize(split, norm) : split,
                         latest(angles.cosines, x.size(0)), latest(angles.sines, x.size(0)),
                         d_.rotatesNeighbours);
  }

  /// For the last `count` tokens.
  Expr attention(const Expr& x, size_t layer, const Size& count) {
    int64_t all = d_.heads * d_.headWidth, shared = d_.keyHeads * d_.headWidth;
    Expr query, key, value;
    if (d_.architecture.fused) {
      Expr three = project(x, names_.queryKeyValue, all + 2 * shared);
      query = latest(three.slice(1, 0, all), count);
      key = three.slice(1, all, shared);
      value = three.slice(1, all + shared, shared);
    } else {
      query = project(latest(x, count), names_.query, all);
      key = project(x, names_.key, shared);
      value = project(x, names_.value, shared);
    }

    int64_t window = d_.windows[layer];
    const Angles& angles = angles_[window != 0];
    g_.setNodeName(prefix_ + "attention");
    query = positioned(query, d_.heads, names_.queryNorm, angles);
    key = positioned(key, d_.keyHeads, names_.keyNorm, angles);
    value = graph::splitHeads(value.unsqueeze(0), d_.keyHeads);

    g_.setNodeName(prefix_ + "attention");
    Expr &keys = step_.cache[2 * layer], &values = step_.cache[2 * layer + 1];
    keys = graph::concat({keys, key.to(DType::F16)}, 2);
    values = graph::concat({values, value.to(DType::F16)}, 2);
    graph::KeyRange visible =
        graph::causalKeys(query, keys.size(2) - count, window < step_.context ? window : 0);
    Expr mixed = graph::attend(query, keys, values, {.scale = d_.queryScale, .visible = visible});
    return project(graph::mergeHeads(mixed).squeeze(0), names_.output, d_.width);
  }

  Expr feedForward(const Expr& x) {
    int64_t width = d_.feedWidth;
    Expr both = d_.architecture.fused ? project(x, names_.gateUp, 2 * width) : Expr();
    Expr gate =
        activate(both ? both.slice(1, 0, width) : project(x, names_.gate, width), d_.activation);
    Expr up = both ? both.slice(1, width, width) : project(x, names_.up, width);
    return project(gate * up, names_.down, d_.width);
  }

  const Description& d_;
  const Names& names_;
  Checkpoint& weights_;
  Matrices& matrices_;
  Step& step_;
  graph::Builder& g_;
  /// Of the layers without a window, and of those with one.
  std::array<Angles, 2> angles_;
  std::string prefix_;
};

/// It has a context of its own, which takes all the folded activations with it.
MeanSquares rehearse(const Description& d, Checkpoint& weights) {
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  context.loadDialect<graph::GraphDialect, mlir::func::FuncDialect>();
  mlir::OwningOpRef module(mlir::ModuleOp::create(mlir::UnknownLoc::get(&context)));
  graph::Builder g(&context, &graph::startGraph(*module, {}).front());
  Rehearsal rehearsal(d, weights);
  Step step = rehearsal.start(g);
  rehearsal.observe(Pass(d, weights, rehearsal, step).features(), d.names.head);
  return std::move(rehearsal.found);
}

class Decoder : public LanguageModel {
public:
  // The keys in the cache keep their angles, so a run cannot change over to LongRoPE's long
  // factors.
  Decoder(const Description& d, Checkpoint weights)
      : LanguageModel({std::ssize(d.windows), d.keyHeads, d.headWidth,
                       std::min(d.context, d.rotary.shortContext)}),
        description_(d), weights_(std::move(weights)) {
    if (d.heads % d.keyHeads != 0)
      throw Error(
          format("its {} heads cannot share {} heads of keys equally", d.heads, d.keyHeads));
  }

private:
  std::unique_ptr<Matrices> matricesOf(int bits) {
    if (bits == 0)
      return std::make_unique<Matrices>(description_, weights_);
    if (rehearsed_.empty())
      rehearsed_ = rehearse(description_, weights_);
    return std::make_unique<RoundedMatrices>(description_, weights_, bits, rehearsed_);
  }

  Expr forward(Step& step, const ImportOptions& options) override {
    auto matrices = matricesOf(static_cast<int>(options.weightBits));
    Expr logits = Pass(description_, weights_, *matrices, step).logits();
    weights_.requireAllRead();
    return logits;
  }

  Description description_;
  Checkpoint weights_;
  MeanSquares rehearsed_;
};

} // namespace

std::unique_ptr<Pretrained> openGguf(const FileContents& contents) {
  GgufFile file(contents.text());
  Checkpoint weights(file.tensors(), {contents});
  Description description = describeGguf(file, weights);
  for (const auto& [name, tensor] : file.tensors())
    requireDecodable(name, tensor);
  return std::make_unique<Decoder>(description, std::move(weights));
}

std::unique_ptr<Pretrained> openFolder(const Path& folder, const Settings& config) {
  Checkpoint weights = Checkpoint::ofFolder(folder);
  Description description = describeConfig(config, weights);
  return std::make_unique<Decoder>(description, std::move(weights));
}

} // namespace wherry::language
