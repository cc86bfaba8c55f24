#include "compiler/import/language/language_model.h"

#include "compiler/graph/summary.h"
#include "compiler/import/common/input_shapes.h"

namespace wherry::language {
namespace {

constexpr const char *kTokens = "n", *kPast = "past";

std::string nextValueOf(const std::string& state) { return "next_" + state; }

} // namespace

std::vector<std::string> LanguageModel::states(const std::vector<std::string>&) const {
  return {nextValueOf("*") + "=*"};
}

std::vector<TensorInfo> LanguageModel::inputs(const std::string& method,
                                              const ImportOptions& options) const {
  using Dimension = DeclaredInput::Dimension;
  std::vector<DeclaredInput> declared{
      {"tokens", std::vector{method == "decode" ? Dimension(1) : Dimension(kTokens)}}};
  for (int64_t layer = 0; layer < cache_.layers; ++layer)
    for (const char* kind : {"key", "value"})
      declared.push_back({format("{}.{}", kind, layer),
                          std::vector<Dimension>{1, cache_.heads, kPast, cache_.headWidth}});
  std::vector<Shape> shapes = resolveInputShapes(declared, options);

  Range count = shapes[0][0].range(), past = shapes[1][2].range();
  if (count.high < 1)
    throw Error(ErrorKind::Input, "it is given no tokens", "give it at least one");
  if (past.low != 0 || past.high == 0 ||
      (past.high > kLongestContext && past.high < kMaxSymbolValue))
    throw UsageError(
        format("its keys and values start empty and grow, to at most {} tokens", kLongestContext),
        format("limit them with --dim {}=0..N", kPast));
  if (past.high == kMaxSymbolValue)
    past.high = cache_.context;
  count.low = std::max<int64_t>(count.low, 1);

  std::vector<TensorInfo> inputs{{"tokens", DType::I32, {Size::symbol(kTokens, count)}}};
  for (const DeclaredInput& input : llvm::drop_begin(declared))
    inputs.push_back(
        {.name = input.name,
         .type = DType::F16,
         .shape = {1, cache_.heads, Size::symbol(kPast, past), cache_.headWidth},
         .state = State{nextValueOf(input.name), {1, cache_.heads, 0, cache_.headWidth}}});
  return inputs;
}

Graph LanguageModel::import(mlir::ModuleOp module, const std::string& method,
                            const ImportOptions& options) {
  std::vector<TensorInfo> declared = inputs(method, options);
  Graph graph = graph::startGraph(module, declared);
  graph::Builder g(module.getContext(), &graph.front());
  Size past = declared[1].shape[2];
  Step step{Expr(g, graph.getArgument(0)), {}, past, past.range().high, method == "score"};
  for (Value state : graph.getArguments().drop_front())
    step.cache.emplace_back(g, state);
  g.requireAtLeast(step.context, past + step.tokens.count(),
                   format("the context holds only {} tokens; reset or rewind the state, or compile "
                          "the model with a larger --dim {}=0..N",
                          step.context, kPast));

  Expr logits = forward(step, options);
  graph::Values outputs{step.scoresEveryToken ? logits : logits.flat()};
  llvm::append_range(outputs, step.cache);
  std::vector<std::string> names{"logits"};
  for (const TensorInfo& state : llvm::drop_begin(declared))
    names.push_back(nextValueOf(state.name));
  graph::finishGraph(graph, outputs, names);
  return graph;
}

} // namespace wherry::language
