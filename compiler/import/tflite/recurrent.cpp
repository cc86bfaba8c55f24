// SVDF and RNN, and the loop over a sequence that they share with LSTM.
#include "compiler/import/tflite/recurrent.h"

#include "compiler/import/tflite/operators.h"

namespace wherry::tflite_import {
namespace {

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

/// One direction. Its four inputs start at `first`, and `more` is what an auxiliary input adds.
template <typename Options>
Expr runRnn(const Node& node, const Sequence& sequence, size_t first, const Expr& more = {}) {
  const auto& options = node.options<Options>();
  bool asymmetric = options.asymmetric_quantize_inputs();
  Size width = node.ranked(first, 2).size(0);
  Weights recurrence = Weights::stacked(node, {first + 1}, {width, width});
  Expr projected = Weights(node, first, 0).project(sequence.steps(), asymmetric) +
                   node.shaped(first + 2, {width});
  return sequence.unfold(more ? projected + more : projected, first + 3, {width},
                         [&](const Expr& x, const Exprs& states) {
                           return Exprs{activated(x + recurrence.project(states[0], asymmetric),
                                                  options.fused_activation_function())};
                         });
}

template <typename Options>
Value importRnn(Node& node) {
  return runRnn<Options>(node, {node, 0, isTimeMajor(node.options<Options>())}, 1);
}

Results importBidirectionalRnn(Node& node) {
  using Options = fb::BidirectionalSequenceRNNOptions;
  constexpr size_t kAuxiliary = 9, kAuxiliaryWeights = 10;
  const auto& options = node.options<Options>();
  return bothWays(node, kAuxiliary, node.has(kAuxiliaryWeights), options.time_major(),
                  options.merge_outputs(), [&](const Sequence& sequence, const Expr& auxiliary) {
                    Expr more;
                    if (size_t at = kAuxiliaryWeights + sequence.backwards; auxiliary)
                      more = Weights::stacked(node, {at}, node.ranked(at, 2).shape())
                                 .project(auxiliary, options.asymmetric_quantize_inputs());
                    return runRnn<Options>(node, sequence, sequence.backwards ? 5 : 1, more);
                  });
}

} // namespace

Factors floatFactors(const Weights& weights, double before, double after) {
  Factors factors = weights.factors(before, 1);
  for (double& factor : factors)
    factor = static_cast<float>(factor) / static_cast<float>(after);
  return factors;
}

Expr integerProduct(const Expr& rows, const Declared& tensor, const Weights& weights) {
  return matmul(rows.to(DType::I32) - tensor.zero(), weights.values.moveAxis(0, 1));
}

Expr Sequence::steps() const {
  Expr x = node.input(at);
  x = x.rank() == 2 ? x.unsqueeze(0) : node.ranked(at, 3).moveAxis(timeMajor ? 0 : 1, 0);
  return backwards ? x.reversed(0) : x;
}

Expr Sequence::unfold(const Expr& projected, size_t first, const Shape& widths,
                      const Step& step) const {
  Builder& g = node.g;
  Values initial;
  for (auto [number, width] : llvm::enumerate(widths))
    initial.push_back(node.input(first + number).reshape({projected.size(1), width}));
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
  for (size_t number = 0; number < widths.size(); ++number)
    node.assign(first + number, {g, results[number]});
  Expr all(g, results.back());
  all = backwards ? all.reversed(0) : all;
  return node.input(at).rank() == 2 ? all.squeeze(0) : all.moveAxis(0, timeMajor ? 0 : 1);
}

Values bothWays(const Node& node, size_t auxiliary, bool isWeighted, bool timeMajor, bool merges,
                llvm::function_ref<Expr(const Sequence&, const Expr& auxiliary)> run) {
  Exprs outputs;
  for (bool backwards : {false, true}) {
    size_t at = backwards && node.has(auxiliary) && !isWeighted ? auxiliary : 0;
    node.ranked(at, 3);
    Expr more = isWeighted ? Sequence{node, auxiliary, timeMajor, backwards}.steps() : Expr();
    outputs.push_back(run({node, at, timeMajor, backwards}, more));
  }
  return merges ? Values{concat(outputs, -1)} : Values{outputs[0], outputs[1]};
}

Operators recurrentOperators() {
  return {
      {"BIDIRECTIONAL_SEQUENCE_RNN", importBidirectionalRnn},
      {"RNN", importRnn<fb::RNNOptions>},
      {"SVDF", importSvdf},
      {"UNIDIRECTIONAL_SEQUENCE_RNN", importRnn<fb::SequenceRNNOptions>},
  };
}

} // namespace wherry::tflite_import
