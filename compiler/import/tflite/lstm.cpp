// LSTM, in floats and in integers.
#include "compiler/import/tflite/fixed_point.h"
#include "compiler/import/tflite/operators.h"
#include "compiler/import/tflite/recurrent.h"

#include <cmath>

namespace wherry::tflite_import {
namespace {

/// An integer gate has 3 bits before its point.
constexpr int kGateBits = 3;
constexpr double kGateScale = 0x1p-12;

struct LstmOptions {
  template <typename Options>
  explicit LstmOptions(const Options& given)
      : activation(given.fused_activation_function()), cellClip(given.cell_clip()),
        projectionClip(given.proj_clip()), asymmetric(given.asymmetric_quantize_inputs()) {}

  fb::Activation activation;
  double cellClip, projectionClip;
  bool asymmetric;
};

/// Where each group of one direction's inputs starts. A group has an input for each gate, but the
/// peepholes have none for kCell.
struct Layout {
  size_t weights, states;
  size_t norms = SIZE_MAX / 2, auxiliaryWeights = 0;
  size_t recurrence = weights + 4, peepholes = weights + 8, biases = weights + 11;
  size_t projection = weights + 15;
};

class Lstm {
public:
  Lstm(const Sequence& sequence, const LstmOptions& options, const Layout& layout)
      : node_(sequence.node), sequence_(sequence), options_(options), at_(layout),
        coupled_(!node_.has(at_.weights)), x_(sequence.steps()),
        cells_(node_.ranked(at_.weights + kForget, 2).size(0)),
        input_(Weights::stacked(node_, inputsFrom(at_.weights), {cells_, x_.size(2)})) {
    bool diagonal =
        node_.options<fb::UnidirectionalSequenceLSTMOptions>().diagonal_recurrent_tensors();
    outputs_ = diagonal ? cells_ : node_.ranked(at_.recurrence + kForget, 2).size(1);
    if (!diagonal)
      recurrence_ = Weights::stacked(node_, inputsFrom(at_.recurrence), {cells_, outputs_});
    if (node_.has(at_.projection))
      projection_ = Weights::stacked(node_, {at_.projection}, {outputs_, cells_});
    else
      node_.g.requireEqual(outputs_, cells_, "its recurrent weights must be square");
  }

  Expr import(const Expr& auxiliary = {}) const {
    Expr projected =
        isFloat(x_.type()) ? input_.project(x_, options_.asymmetric) : projectIntegers();
    if (auxiliary)
      projected = projected + Weights::stacked(node_, inputsFrom(at_.auxiliaryWeights),
                                               {cells_, auxiliary.size(2)})
                                  .project(auxiliary, options_.asymmetric);
    return sequence_.unfold(projected, at_.states, {outputs_, cells_},
                            [&](const Expr& x, const Exprs& states) {
                              return isFloat(x_.type())        ? stepFloats(x, states)
                                     : x_.type() == DType::I16 ? stepWide(x, states)
                                                               : stepIntegers(x, states);
                            });
  }

private:
  enum Gate : size_t { kInput, kForget, kCell, kOutput };

  /// Without an input gate, the cell takes in what it forgets.
  std::vector<size_t> inputsFrom(size_t first) const {
    std::vector<size_t> all{first, first + 1, first + 2, first + 3};
    return {all.begin() + coupled_, all.end()};
  }

  Expr part(const Expr& all, Gate gate) const {
    return all.slice(-1, cells_ * static_cast<int64_t>(gate - coupled_), cells_);
  }

  std::optional<size_t> peepholeOf(Gate gate) const {
    size_t at = at_.peepholes + gate - (gate == kOutput);
    if (gate == kCell || !node_.has(at))
      return std::nullopt;
    node_.shaped(at, {cells_});
    return at;
  }

  Expr fedBack(const Expr& last) const {
    if (recurrence_)
      return recurrence_->project(last, options_.asymmetric);
    Exprs gates;
    for (size_t at : inputsFrom(at_.recurrence)) {
      node_.shaped(at, {cells_});
      gates.push_back(last * node_.real(at));
    }
    return concat(gates, -1);
  }

  Exprs stepFloats(const Expr& x, const Exprs& states) const {
    Expr all = x + fedBack(states[0]);
    auto sum = [&](Gate gate, const Expr& memory) {
      Expr y = part(all, gate);
      if (std::optional<size_t> peephole = peepholeOf(gate))
        y = y + memory * node_.real(*peephole);
      if (node_.has(at_.norms + gate))
        y = y.like(node_.g.normalize(y, 1, 1e-8)) * node_.shaped(at_.norms + gate, {cells_});
      return y + node_.shaped(at_.biases + gate, {cells_});
    };
    auto clipped = [](const Expr& y, double clip) { return clip > 0 ? clamp(y, -clip, clip) : y; };
    Expr old = states[1], forget = sigmoid(sum(kForget, old));
    Expr input = coupled_ ? 1 - forget : sigmoid(sum(kInput, old));
    Expr memory = clipped(forget * old + input * activated(sum(kCell, old), options_.activation),
                          options_.cellClip);
    Expr y = sigmoid(sum(kOutput, memory)) * activated(memory, options_.activation);
    if (!projection_)
      return {y, memory};
    y = projection_->project(y, options_.asymmetric);
    if (node_.has(at_.projection + 1))
      y = y + node_.shaped(at_.projection + 1, {outputs_});
    return {clipped(y, options_.projectionClip), memory};
  }

  bool normalizes() const { return node_.has(at_.norms + kForget); }

  /// Of a gate's sum, before any normalisation.
  double scaleOf(Gate gate) const {
    return normalizes() ? node_.intermediate(gate).scale() : kGateScale;
  }

  /// The sums of all gates, from rows of `tensor`.
  Expr gateSums(const Expr& rows, const Declared& tensor, const Weights& weights,
                const Expr& bias) const {
    Factors factors;
    int64_t cells = knownSizes("its number of cells", {cells_})[0];
    for (size_t gate = coupled_; gate <= kOutput; ++gate) {
      double scale = scaleOf(static_cast<Gate>(gate));
      Factors all = rows.type() == DType::I16 ? weights.factors(tensor.scale(), scale)
                                              : floatFactors(weights, tensor.scale(), scale);
      checkLength("its list of scales", all.size(), cells * (4 - coupled_));
      llvm::append_range(factors, ArrayRef(all).slice((gate - coupled_) * cells, cells));
    }
    Expr sums = rows.type() == DType::I16
                    ? matmul(rows.to(DType::I64), weights.values.moveAxis(0, 1).to(DType::I64))
                    : integerProduct(rows, tensor, weights);
    return rescale(bias ? sums + bias.to(sums.type()) : sums, factors, sums.rank() - 1);
  }

  Expr projectIntegers() const {
    bool plain = !normalizes() && !projection_ && !peepholeOf(kForget) && !coupled_;
    bool fits = x_.type() == DType::I16
                    ? plain
                    : x_.type() == DType::I8 && listOf(node_.op.intermediates()).size() == 5;
    if (!fits || !recurrence_ || node_.input(at_.states + 1).type() != DType::I16)
      throw Error("in integers it needs an int16 cell, and int8 activations or else int16 ones and "
                  "the four plain gates",
                  "convert the model to int8 again, or leave this layer in floats");
    Exprs biases;
    for (size_t at : inputsFrom(at_.biases)) {
      node_.shaped(at, {cells_});
      biases.push_back(node_.indices(at));
    }
    Expr sums = gateSums(x_, node_.declared(0), input_, normalizes() ? Expr() : concat(biases, 0));
    return saturate(sums, DType::I16).to(DType::I16);
  }

  /// The bits before the point of an integer cell.
  int cellBits() const {
    double scale = node_.declared(at_.states + 1).scale();
    int64_t bits = 15 + std::lround(std::log2(scale));
    if (bits < 0 || bits > 6)
      throw Error(format("its cell's scale is {}, but must be from 2^-15 to 2^-9", scale));
    return static_cast<int>(bits);
  }

  static Expr clippedSteps(const Expr& y, double clip, DType type) {
    double most = std::floor(std::min<double>(static_cast<float>(clip), rangeOf(type).high));
    return most > 0 ? clamp(y, -most, most) : y;
  }

  /// With int16 activations, as TFLite Micro has it.
  Exprs stepWide(const Expr& x, const Exprs& states) const {
    Declared output = node_.declared(at_.states);
    double cellScale = node_.declared(at_.states + 1).scale();
    auto narrow = [](const Expr& y) { return saturate(y, DType::I16); };
    Expr all = narrow(x.to(DType::I32) + narrow(gateSums(states[0], output, *recurrence_, {})));
    Expr open = logistic16(all, kGateScale);
    Expr kept = rescale(part(open, kForget) * states[1].to(DType::I32), {0x1p-15});
    Expr added =
        rescale(part(open, kInput) * tanh16(part(all, kCell), kGateScale), {0x1p-30 / cellScale});
    Expr memory = clippedSteps(narrow(narrow(kept) + narrow(added)), options_.cellClip / cellScale,
                               DType::I16);
    Expr y = part(open, kOutput) * tanh16(memory, std::exp2(cellBits() - 15));
    return {narrowed(rescale(y, {0x1p-30 / output.scale()}), output), memory.to(DType::I16)};
  }

  /// What goes into a gate's function.
  Expr integerGate(const Expr& all, Gate gate, const Expr& memory) const {
    Expr y = part(all, gate);
    if (std::optional<size_t> at = peepholeOf(gate)) {
      double factor = std::exp2(cellBits() - 15) * node_.declared(*at).scale() / scaleOf(gate);
      y = saturate(y + rescale(memory * node_.centred(*at), {static_cast<float>(factor)}),
                   DType::I16);
    }
    if (!normalizes())
      return y;
    double scale = node_.declared(at_.norms + gate).scale();
    Expr normal = normalizeRows(y, std::clamp(std::floor(10000 * scale), 1.0, 0x1p30));
    Expr weighted = normal * node_.shaped(at_.norms + gate, {cells_}).to(DType::I32) +
                    node_.input(at_.biases + gate).to(DType::I32);
    return saturate(rescale(shiftRounding(weighted, 10), {scale / kGateScale}), DType::I16);
  }

  Exprs stepIntegers(const Expr& x, const Exprs& states) const {
    Declared output = node_.declared(at_.states), hidden = node_.intermediate(4);
    double cellScale = node_.declared(at_.states + 1).scale();
    Expr fed = gateSums(states[0], output, *recurrence_, {});
    Expr all = saturate(x.to(DType::I32) + fed, DType::I16), old = states[1].to(DType::I32);
    Expr plain = peepholeOf(kForget) || normalizes() ? Expr() : gateLogistic(all, kGateBits);
    auto open = [&](Gate gate, const Expr& memory) {
      return plain ? part(plain, gate) : gateLogistic(integerGate(all, gate, memory), kGateBits);
    };
    Expr forget = open(kForget, old), input = coupled_ ? INT16_MAX - forget : open(kInput, old);
    Expr update = gateTanh(integerGate(all, kCell, old), kGateBits);
    Expr memory = shiftRounding(forget * old, 15) + shiftRounding(input * update, 15 + cellBits());
    memory = clippedSteps(saturate(memory, DType::I16), options_.cellClip / cellScale, DType::I16);
    Expr y = narrowed(rescale(open(kOutput, memory) * gateTanh(memory, cellBits()),
                              {static_cast<float>(0x1p-30 / hidden.scale())}),
                      hidden);
    if (projection_) {
      Expr sums = integerProduct(y, hidden, *projection_);
      if (node_.has(at_.projection + 1))
        sums = sums + node_.shaped(at_.projection + 1, {outputs_});
      y = narrowed(rescale(sums, floatFactors(*projection_, hidden.scale(), output.scale()), 1),
                   output);
      y = clippedSteps(y, options_.projectionClip / output.scale(), DType::I8);
    }
    return {y, memory.to(DType::I16)};
  }

  const Node& node_;
  Sequence sequence_;
  LstmOptions options_;
  Layout at_;
  bool coupled_;
  Expr x_;
  Size cells_, outputs_;
  Weights input_;
  std::optional<Weights> recurrence_; ///< None if it is diagonal.
  std::optional<Weights> projection_;
};

template <typename Options>
Value importLstm(Node& node) {
  const auto& options = node.options<Options>();
  return Lstm({node, 0, isTimeMajor(options)}, LstmOptions(options),
              {.weights = 1, .states = 18, .norms = 20})
      .import();
}

Results importBidirectionalLstm(Node& node) {
  constexpr size_t kAuxiliary = 39;
  constexpr Layout kForwards{.weights = 1, .states = 35, .auxiliaryWeights = 40};
  constexpr Layout kBackwards{.weights = 18, .states = 37, .auxiliaryWeights = 44};
  const auto& options = node.options<fb::BidirectionalSequenceLSTMOptions>();
  return bothWays(node, kAuxiliary, node.has(kForwards.auxiliaryWeights + 1), options.time_major(),
                  options.merge_outputs(), [&](const Sequence& sequence, const Expr& auxiliary) {
                    return Lstm(sequence, LstmOptions(options),
                                sequence.backwards ? kBackwards : kForwards)
                        .import(auxiliary);
                  });
}

/// The basic kernel has one matrix, for the input and the last output together. Its gates are in
/// another order, and it also gives what went into that product and what came out.
Results importBasicLstm(Node& node) {
  enum : size_t { kLast = 1, kWeights, kBias, kMemory };
  Size cells = node.ranked(kLast, 2).size(1);
  Expr both = concat({node.ranked(0, 2), node.input(kLast)}, 1);
  Expr memory = node.shaped(kMemory, node.input(kLast).shape()), sums, y;
  Expr bias = node.shaped(kBias, {cells * 4});
  Weights weights = Weights::stacked(node, {kWeights}, {cells * 4, both.size(1)});
  auto gate = [&](int64_t number) { return sums.slice(1, cells * number, cells); };
  if (isFloat(both.type())) {
    sums = weights.project(both, /*asymmetric=*/false) + bias;
    memory = sigmoid(gate(0)) * tanh(gate(1)) + sigmoid(gate(2)) * memory;
    y = sigmoid(gate(3)) * tanh(memory);
  } else {
    if (std::lround(std::log2(node.result(1).scale())) != -11)
      throw Error("in integers its basic kernel needs a cell with the scale 2^-11", kDamaged);
    auto times = [](const Expr& a, const Expr& b) { return (a * b + (1 << 14)) >> 15; };
    auto open = [&](int64_t number) { return gateLogistic(gate(number), kGateBits); };
    node.typed(0, DType::U8);
    sums = matmul(both.to(DType::I32) - 128, weights.values.moveAxis(0, 1)) + bias;
    sums = saturate(rescale(sums, {node.declared(kBias).scale() / kGateScale}), DType::I16);
    memory = saturate(shiftRounding(times(open(0), gateTanh(gate(1), kGateBits)), 4) +
                          times(open(2), memory.to(DType::I32)),
                      DType::I16);
    y = times(open(3), gateTanh(saturate(memory * 2, DType::I16), kGateBits));
    y = (saturate(shiftRounding(y, 8), DType::I8) + 128).to(DType::U8);
    memory = memory.to(DType::I16);
    sums = sums.to(DType::I16);
  }
  for (const auto& [at, next] : {std::pair(kLast, y), std::pair(kMemory, memory)})
    if (node.isVariable(at))
      node.assign(at, next);
  return Values{y, memory, both, sums};
}

Results importLstmStep(Node& node) {
  if (bounded("kernel type", node.options<fb::LSTMOptions>().kernel_type(), 0, 1) == 1)
    return importBasicLstm(node);
  return importLstm<fb::LSTMOptions>(node);
}

} // namespace

Operators lstmOperators() {
  return {
      {"BIDIRECTIONAL_SEQUENCE_LSTM", importBidirectionalLstm},
      {"LSTM", importLstmStep},
      {"UNIDIRECTIONAL_SEQUENCE_LSTM", importLstm<fb::UnidirectionalSequenceLSTMOptions>},
  };
}

} // namespace wherry::tflite_import
