// SVDF, RNN and LSTM, which keep their state in variable tensors. The inputs of all steps are
// projected by one matrix product, and a loop does the rest.
#include "compiler/import/tflite/fixed_point.h"
#include "compiler/import/tflite/operators.h"
#include "compiler/import/tflite/weights.h"

#include <cmath>

namespace wherry::tflite_import {
namespace {

/// LiteRT works these factors out in floats.
Factors floatFactors(const Weights& weights, double before, double after) {
  Factors factors = weights.factors(before, 1);
  for (double& factor : factors)
    factor = static_cast<float>(factor) / static_cast<float>(after);
  return factors;
}

/// Rows of a quantised tensor by the transpose of a matrix.
Expr integerProduct(const Expr& rows, const Declared& tensor, const Weights& weights) {
  return matmul(rows.to(DType::I32) - tensor.zero(), weights.values.moveAxis(0, 1));
}

Value importSvdf(Node& node) {
  const auto& options = node.options<fb::SVDFOptions>();
  Expr x = node.ranked(0, 2);
  Size batch = x.size(0), filters = node.ranked(1, 2).size(0), memory = node.ranked(2, 2).size(1);
  Size rank = extent("rank", options.rank()), units = divide(node.g, filters, rank, "filters");
  node.shaped(2, {filters, memory});
  node.g.requireAtLeast(memory, 1, "its memory is empty");
  Weights features(node, 1, 0);
  Declared held = node.declared(4);
  Expr newest =
      isFloat(x.type())
          ? features.project(x, options.asymmetric_quantize_inputs())
          : narrowed(rescale(integerProduct(x, node.declared(0), features),
                             floatFactors(features, node.declared(0).scale(), held.scale()), 1),
                     held);
  Expr old = node.shaped(4, {batch, filters * memory}).reshape({batch, filters, memory});
  Expr state = concat({old.slice(2, 1, memory - 1), newest.unsqueeze(2)}, 2);
  node.assign(4, state);

  Expr terms = isFloat(x.type()) ? state * node.real(2)
                                 : (state.to(DType::I32) - held.zero()) * node.centred(2);
  Expr y = terms.reshape({batch, units, rank * memory}).sum({2}).squeeze(2);
  if (node.has(3))
    y = y + node.shaped(3, {units});
  if (isFloat(x.type()))
    return activated(y, options.fused_activation_function());
  // The integer kernel leaves its activation to the range of its result.
  float factor = static_cast<float>(held.scale() * node.declared(2).scale()) /
                 static_cast<float>(node.result().scale());
  return narrowed(rescale(y, {factor}), node.result());
}

/// Gives the next states from the last ones. The first state is also the output.
using Step = std::function<Exprs(const Expr& projected, const Exprs& states)>;

/// The input as [steps, batch, features].
Expr sequenceOf(const Node& node, bool timeMajor) {
  return node.input(0).rank() == 2 ? node.input(0).unsqueeze(0)
                                   : node.ranked(0, 3).moveAxis(timeMajor ? 0 : 1, 0);
}

/// Runs the steps, and leaves the last states in the variable tensors from input `first` on.
Value unfold(const Node& node, const Expr& projected, bool timeMajor, size_t first,
             const Shape& widths, const Step& step) {
  Builder& g = node.g;
  Values initial;
  for (auto [at, width] : llvm::enumerate(widths))
    initial.push_back(node.input(first + at).reshape({projected.size(1), width}));
  auto body = [&](const Size& time, const Values& carried) {
    Exprs states;
    for (Value state : carried)
      states.emplace_back(g, state);
    states = step(projected.at(0, time), states);
    return Round{{states.begin(), states.end()}, {states[0]}};
  };
  Values results;
  if (projected.size(0) == 1) {
    results = body(0, initial).next;
    results.push_back(Expr(g, results[0]).unsqueeze(0));
  } else {
    results = g.loop(projected.size(0), initial, body);
  }
  for (size_t at = 0; at < widths.size(); ++at)
    node.assign(first + at, {g, results[at]});
  Expr all(g, results.back());
  return node.input(0).rank() == 2 ? all.squeeze(0) : all.moveAxis(0, timeMajor ? 0 : 1);
}

template <typename Options>
bool isTimeMajor(const Options& options) {
  if constexpr (requires { options.time_major(); })
    return options.time_major();
  return true;
}

template <typename Options>
Value importRnn(Node& node) {
  const auto& options = node.options<Options>();
  bool asymmetric = options.asymmetric_quantize_inputs(), timeMajor = isTimeMajor(options);
  Size width = node.ranked(1, 2).size(0);
  Weights recurrence = Weights::stacked(node, {2}, {width, width});
  Expr projected = Weights(node, 1, 0).project(sequenceOf(node, timeMajor), asymmetric) +
                   node.shaped(3, {width});
  return unfold(node, projected, timeMajor, 4, {width}, [&](const Expr& x, const Exprs& states) {
    return Exprs{activated(x + recurrence.project(states[0], asymmetric),
                           options.fused_activation_function())};
  });
}

struct LstmOptions {
  fb::Activation activation;
  double cellClip, projectionClip;
  bool asymmetric, timeMajor;
};

class Lstm {
public:
  Lstm(const Node& node, const LstmOptions& options)
      : node_(node), options_(options), coupled_(!node.has(kInputWeights)),
        x_(sequenceOf(node, options.timeMajor)), cells_(node.ranked(kInputWeights + 1, 2).size(0)),
        outputs_(node.ranked(kRecurrentWeights + 1, 2).size(1)),
        input_(Weights::stacked(node, inputsFrom(kInputWeights), {cells_, x_.size(2)})),
        recurrence_(Weights::stacked(node, inputsFrom(kRecurrentWeights), {cells_, outputs_})) {
    if (node.has(kProjection))
      projection_ = Weights::stacked(node, {kProjection}, {outputs_, cells_});
    else
      node.g.requireEqual(outputs_, cells_, "its recurrent weights must be square");
  }

  Value import() const {
    Expr projected =
        isFloat(x_.type()) ? input_.project(x_, options_.asymmetric) : projectIntegers();
    return unfold(node_, projected, options_.timeMajor, kOutputState, {outputs_, cells_},
                  [&](const Expr& x, const Exprs& states) {
                    return isFloat(x_.type()) ? stepFloats(x, states) : stepIntegers(x, states);
                  });
  }

private:
  /// Where each group of inputs starts. A group has an input for each gate, or for each but kCell.
  static constexpr size_t kInputWeights = 1, kRecurrentWeights = 5, kPeepholes = 9, kBiases = 12,
                          kProjection = 16, kProjectionBias = 17, kOutputState = 18,
                          kCellState = 19, kNorms = 20;
  enum Gate : size_t { kInput, kForget, kCell, kOutput };
  /// An integer gate has 3 bits before its point.
  static constexpr int kGateBits = 3;
  static constexpr double kGateScale = 0x1p-12;

  /// Without an input gate, the cell takes in what it forgets.
  std::vector<size_t> inputsFrom(size_t first) const {
    std::vector<size_t> all{first, first + 1, first + 2, first + 3};
    return {all.begin() + coupled_, all.end()};
  }

  Expr part(const Expr& all, Gate gate) const {
    return all.slice(-1, cells_ * static_cast<int64_t>(gate - coupled_), cells_);
  }

  std::optional<size_t> peepholeOf(Gate gate) const {
    size_t at = kPeepholes + gate - (gate == kOutput);
    if (gate == kCell || !node_.has(at))
      return std::nullopt;
    node_.shaped(at, {cells_});
    return at;
  }

  Exprs stepFloats(const Expr& x, const Exprs& states) const {
    Expr all = x + recurrence_.project(states[0], options_.asymmetric);
    auto sum = [&](Gate gate, const Expr& memory) {
      Expr y = part(all, gate);
      if (std::optional<size_t> peephole = peepholeOf(gate))
        y = y + memory * node_.real(*peephole);
      if (node_.has(kNorms + gate))
        y = y.like(node_.g.normalize(y, 1, 1e-8)) * node_.shaped(kNorms + gate, {cells_});
      return y + node_.shaped(kBiases + gate, {cells_});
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
    if (node_.has(kProjectionBias))
      y = y + node_.shaped(kProjectionBias, {outputs_});
    return {clipped(y, options_.projectionClip), memory};
  }

  Expr projectIntegers() const {
    if (x_.type() != DType::I8 || listOf(node_.op.intermediates()).size() != 5 ||
        node_.input(kCellState).type() != DType::I16 || node_.has(kNorms + kForget))
      throw Error("in integers it needs int8 activations, an int16 cell and no layer normalisation",
                  "convert the model to int8 again, or leave this layer in floats");
    Exprs biases;
    for (size_t at : inputsFrom(kBiases))
      biases.push_back(node_.shaped(at, {cells_}));
    Expr sums = integerProduct(x_, node_.declared(0), input_) + concat(biases, 0);
    Factors factors = floatFactors(input_, node_.declared(0).scale(), kGateScale);
    return saturate(rescale(sums, factors, 2), DType::I16).to(DType::I16);
  }

  Exprs stepIntegers(const Expr& x, const Exprs& states) const {
    Declared output = node_.declared(kOutputState), hidden = node_.intermediate(4);
    double cellScale = node_.declared(kCellState).scale();
    int64_t cellBits = 15 + std::lround(std::log2(cellScale));
    if (cellBits < 0 || cellBits > 6)
      throw Error(format("its cell's scale is {}, but must be from 2^-15 to 2^-9", cellScale));
    Expr fed = rescale(integerProduct(states[0], output, recurrence_),
                       floatFactors(recurrence_, output.scale(), kGateScale), 1);
    Expr all = saturate(x.to(DType::I32) + fed, DType::I16), old = states[1].to(DType::I32);
    Expr plain = peepholeOf(kForget) ? Expr() : gateLogistic(all, kGateBits);
    auto open = [&](Gate gate, const Expr& memory) {
      std::optional<size_t> at = peepholeOf(gate);
      if (plain || !at)
        return plain ? part(plain, gate) : gateLogistic(part(all, gate), kGateBits);
      double factor = std::exp2(cellBits - 15) * node_.declared(*at).scale() / kGateScale;
      Expr seen = rescale(memory * node_.centred(*at), {factor});
      return gateLogistic(saturate(part(all, gate) + seen, DType::I16), kGateBits);
    };
    auto clipped = [](const Expr& y, double clip, DType type) {
      double most = std::floor(std::min<double>(static_cast<float>(clip), rangeOf(type).high));
      return most > 0 ? clamp(y, -most, most) : y;
    };
    Expr forget = open(kForget, old), input = coupled_ ? INT16_MAX - forget : open(kInput, old);
    Expr memory = shiftRounding(forget * old, 15) +
                  shiftRounding(input * gateTanh(part(all, kCell), kGateBits), 15 + cellBits);
    memory = clipped(saturate(memory, DType::I16), options_.cellClip / cellScale, DType::I16);
    Expr y = narrowed(rescale(open(kOutput, memory) * gateTanh(memory, cellBits),
                              {static_cast<float>(0x1p-30 / hidden.scale())}),
                      hidden);
    if (projection_) {
      Expr sums = integerProduct(y, hidden, *projection_);
      if (node_.has(kProjectionBias))
        sums = sums + node_.shaped(kProjectionBias, {outputs_});
      y = narrowed(rescale(sums, floatFactors(*projection_, hidden.scale(), output.scale()), 1),
                   output);
      y = clipped(y, options_.projectionClip / output.scale(), DType::I8);
    }
    return {y, memory.to(DType::I16)};
  }

  const Node& node_;
  LstmOptions options_;
  bool coupled_;
  Expr x_;
  Size cells_, outputs_;
  Weights input_, recurrence_;
  std::optional<Weights> projection_;
};

template <typename Options>
Value importLstm(Node& node) {
  const auto& options = node.options<Options>();
  if (node.options<fb::LSTMOptions>().kernel_type() != 0 ||
      node.options<fb::UnidirectionalSequenceLSTMOptions>().diagonal_recurrent_tensors())
    throw Error("its basic and diagonal kernels are not supported",
                "convert the model with the full LSTM kernel");
  return Lstm(node, {options.fused_activation_function(), options.cell_clip(), options.proj_clip(),
                     options.asymmetric_quantize_inputs(), isTimeMajor(options)})
      .import();
}

} // namespace

Operators recurrentOperators() {
  return {
      {"LSTM", importLstm<fb::LSTMOptions>},
      {"RNN", importRnn<fb::RNNOptions>},
      {"SVDF", importSvdf},
      {"UNIDIRECTIONAL_SEQUENCE_LSTM", importLstm<fb::UnidirectionalSequenceLSTMOptions>},
      {"UNIDIRECTIONAL_SEQUENCE_RNN", importRnn<fb::SequenceRNNOptions>},
  };
}

} // namespace wherry::tflite_import
