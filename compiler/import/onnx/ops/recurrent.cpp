// RNN, GRU and LSTM. The inputs of all steps are projected by one matrix product, and a loop does
// the rest.
#include "compiler/import/onnx/operators.h"
#include "compiler/import/onnx/ops/activations.h"
#include "compiler/import/onnx/ops/quantization.h"

namespace wherry::onnx_import {
namespace {

/// A matrix on the right of a product. With a scale it holds bytes, and the left operand is
/// quantised on the way.
struct Weights {
  Expr matrix, scale = {}, zero = {};

  Expr times(const Expr& x) const {
    if (!scale)
      return matmul(x, matrix);
    Exprs bytes = quantizeDynamically(x);
    return matmul(dequantize(bytes[0], bytes[1], bytes[2]), dequantize(matrix, scale, zero));
  }
};

/// What one direction of a layer works with.
struct Cell {
  Size width;
  Weights recurrence;             ///< [width, gates * width]
  Expr inputBias, recurrenceBias; ///< [gates * width]
  Expr peepholes;                 ///< [3 * width], or null.
  std::vector<Activation> activations;
  std::optional<double> clip;

  Expr gate(const Expr& all, int64_t first, int64_t count = 1) const {
    return all.slice(-1, width * first, width * count);
  }
  Expr activate(size_t which, const Expr& x) const {
    return activations[which](clip ? clamp(x, -*clip, *clip) : x);
  }
};

/// Gives the next states from the last ones. The first state is also the output.
using Step = std::function<Exprs(const Expr& projected, const Exprs& states)>;

struct Kind {
  int64_t gates;
  size_t states;
  std::vector<std::string> activations;
  /// Gives the bias for the projection, and the step. What it builds itself is outside the loop.
  std::pair<Expr, Step> (*prepare)(Node& node, const Cell& cell);
  bool quantized = false;
};

std::pair<Expr, Step> prepareRnn(Node&, const Cell& cell) {
  return {cell.inputBias + cell.recurrenceBias, [=](const Expr& x, const Exprs& states) {
            return Exprs{cell.activate(0, cell.recurrence.times(states[0]) + x)};
          }};
}

std::pair<Expr, Step> prepareGru(Node& node, const Cell& cell) {
  bool linearFirst = node.flag("linear_before_reset");
  Expr forGates = linearFirst ? cell.recurrence.matrix : cell.gate(cell.recurrence.matrix, 0, 2);
  Expr forCandidate = cell.gate(cell.recurrence.matrix, 2);
  Expr bias = cell.gate(cell.recurrenceBias, 0, linearFirst ? 3 : 2);
  Expr candidateBias = cell.gate(cell.recurrenceBias, 2);
  return {cell.inputBias, [=](const Expr& x, const Exprs& states) {
            Expr h = states[0], fed = matmul(h, forGates) + bias;
            Expr update = cell.activate(0, cell.gate(x, 0) + cell.gate(fed, 0));
            Expr reset = cell.activate(0, cell.gate(x, 1) + cell.gate(fed, 1));
            Expr recalled = linearFirst ? reset * cell.gate(fed, 2)
                                        : matmul(reset * h, forCandidate) + candidateBias;
            return Exprs{(1 - update) * cell.activate(1, cell.gate(x, 2) + recalled) + update * h};
          }};
}

std::pair<Expr, Step> prepareLstm(Node& node, const Cell& cell) {
  bool coupled = node.flag("input_forget");
  return {cell.inputBias + cell.recurrenceBias, [=](const Expr& x, const Exprs& states) {
            Expr all = cell.recurrence.times(states[0]) + x, old = states[1];
            auto open = [&](int64_t which, const Expr& memory) {
              Expr sum = cell.gate(all, which);
              return cell.activate(
                  0, cell.peepholes ? sum + cell.gate(cell.peepholes, which) * memory : sum);
            };
            Expr input = open(0, old), forget = coupled ? 1 - input : open(2, old);
            Expr memory = forget * old + input * cell.activate(1, cell.gate(all, 3));
            return Exprs{open(1, memory) * cell.activations[2](memory), memory};
          }};
}

/// The functions of all directions. Each takes the next alpha and beta if it has a use for them.
std::vector<Activation> activationsOf(Node& node, const Kind& kind, int64_t directions) {
  std::vector<std::string> names = node.texts("activations");
  if (names.empty())
    names = join(kind.activations, kind.activations);
  // The default of a plain RNN has two entries whatever its direction, and so may a model's list.
  if (names.size() == 2 * kind.activations.size())
    names.resize(directions * kind.activations.size());
  checkLength("activations", names.size(), directions * kind.activations.size());
  std::vector<double> alphas = node.reals("activation_alpha"),
                      betas = node.reals("activation_beta");
  std::vector<Activation> activations;
  activations.reserve(names.size());
  for (const std::string& name : names)
    activations.push_back(namedActivation(name, alphas, betas));
  return activations;
}

/// Gives the last states and then all outputs. A sequence is left alone past its length.
Exprs unfold(const Expr& projected, const Exprs& initial, const Expr& lengths, bool backwards,
             bool wantsAll, const Step& step) {
  Builder& g = projected.g();
  Size steps = projected.size(0);
  auto wrapped = [&](const Values& values) {
    return llvm::to_vector(llvm::map_range(values, [&](Value x) { return Expr(g, x); }));
  };
  auto body = [&](const Size& round, const Values& carried) {
    Size time = backwards ? steps - 1 - round : round;
    auto old = wrapped(carried);
    Exprs states = step(projected.at(0, time), {old.begin(), old.end()});
    Expr output = states[0];
    if (lengths) {
      output = select(lengths > time, output, 0);
      for (auto [state, before] : llvm::zip(states, old))
        state = select(lengths > time, state, before);
    }
    return Round{{states.begin(), states.end()}, wantsAll ? Values{output} : Values()};
  };
  auto results = wrapped(g.loop(steps, {initial.begin(), initial.end()}, body));
  if (wantsAll && backwards)
    results.back() = results.back().reversed(0);
  if (lengths)
    for (Expr& state : llvm::drop_end(results, wantsAll))
      state = select(lengths > 0, state, 0);
  return {results.begin(), results.end()};
}

/// One direction of input 1 or 2, which as floats is of `shape`.
Weights weightsOf(Node& node, const Kind& kind, size_t at, const Shape& shape, int64_t direction) {
  if (!kind.quantized)
    return {node.shaped(at, shape).widened().at(0, direction).moveAxis(0, 1)};
  Expr matrix = node.shaped(at, {shape[0], shape[2], shape[1]}).at(0, direction);
  auto parameter = [&](size_t from) {
    Shape sizes = node.input(from).rank() == 2 ? Shape{shape[0], shape[1]} : Shape{shape[0]};
    return perAxis(node.shaped(from, sizes).at(0, direction), matrix, 1);
  };
  return {matrix, parameter(6 + 2 * at), parameter(7 + 2 * at)};
}

Results importLayer(Node& node, const Kind& kind) {
  bool batchFirst = node.flag("layout"), wantsAll = node.wantsOutput(0);
  Expr x = node.ranked(0, 3).widened().moveAxis(batchFirst, 0);
  std::string direction = node.choice("direction", {"forward", "reverse", "bidirectional"});
  int64_t directions = direction == "bidirectional" ? 2 : 1;
  Size width = node.has("hidden_size") ? node.positive("hidden_size")
                                       : node.ranked(2, 3).size(kind.quantized ? 1 : 2);
  Size batch = x.size(1), rows = width * kind.gates;
  auto orZeros = [&](size_t at, const Shape& shape) {
    return node.optionalInput(at) ? node.shaped(at, shape).widened() : x.filled(shape, 0);
  };
  Expr biases = orZeros(3, {directions, rows * 2}), lengths = node.optionalShaped(4, {batch});
  Expr peepholes = node.optionalShaped(7, {directions, width * 3});
  if (lengths) {
    lengths = lengths.along(0, 2);
    node.g.require((lengths >= 0) & (lengths <= x.size(0)), "a sequence's length is out of range");
  }
  std::vector<Activation> activations = activationsOf(node, kind, directions);

  std::vector<Exprs> results(kind.states + wantsAll);
  for (int64_t d = 0; d < directions; ++d) {
    Weights weights = weightsOf(node, kind, 1, {directions, rows, x.size(2)}, d);
    auto own = activations.begin() + d * kind.activations.size();
    auto [bias, step] =
        kind.prepare(node, {width, weightsOf(node, kind, 2, {directions, rows, width}, d),
                            biases.at(0, d).slice(0, 0, rows), biases.at(0, d).slice(0, rows, rows),
                            peepholes ? peepholes.widened().at(0, d) : Expr(),
                            std::vector(own, own + kind.activations.size()),
                            node.has("clip") ? std::optional(node.real("clip")) : std::nullopt});
    Exprs initial;
    for (size_t state = 0; state < kind.states; ++state)
      initial.push_back(batchFirst ? orZeros(5 + state, {batch, directions, width}).at(1, d)
                                   : orZeros(5 + state, {directions, batch, width}).at(0, d));
    Expr projected = weights.times(x) + bias;
    Exprs made =
        unfold(projected, initial, lengths, d == 1 || direction == "reverse", wantsAll, step);
    for (auto [result, part] : llvm::zip_equal(results, made))
      result.push_back(part.to(node.input(0).type()));
  }
  Values outputs{wantsAll ? stack(results.back(), 1).moveAxis(2, batchFirst ? 0 : 2) : Expr()};
  for (size_t state = 0; state < kind.states; ++state)
    outputs.push_back(stack(results[state], batchFirst));
  return outputs;
}

auto layer(Kind kind) {
  return [kind = std::move(kind)](Node& node) { return importLayer(node, kind); };
}

} // namespace

Operators recurrentOperators() {
  return {
      {"DynamicQuantizeLSTM", layer({4, 2, {"Sigmoid", "Tanh", "Tanh"}, prepareLstm, true}),
       kMicrosoft},
      {"GRU", layer({3, 1, {"Sigmoid", "Tanh"}, prepareGru})},
      {"LSTM", layer({4, 2, {"Sigmoid", "Tanh", "Tanh"}, prepareLstm})},
      {"RNN", layer({1, 1, {"Tanh"}, prepareRnn})},
  };
}

} // namespace wherry::onnx_import
