#include "compiler/memory/state.h"

namespace wherry::graph {
namespace {

/// Of an argument or a result, its outermost axis; and of a result, the argument of its state.
constexpr const char *kRows = "graph.rows", *kFollows = "graph.follows";

Value outputOf(Graph graph, unsigned number) {
  return graph.front().getTerminator()->getOperand(number);
}

std::optional<int64_t> axisAppendedTo(Value input, Value output) {
  auto concat = output.getDefiningOp<ConcatOp>();
  return concat && concat.getOperand(0) == input ? std::optional<int64_t>(concat.getAxis())
                                                 : std::nullopt;
}

Axes orderOf(Value value, mlir::IntegerAttr outermost) {
  Axes first = outermost ? Axes{outermost.getInt()} : Axes();
  return join(first, otherAxes(first, rankOf(value)));
}

} // namespace

std::optional<int64_t> growingAxisOf(Graph graph, const StateInfo& state) {
  if (!state.input || !state.output)
    return std::nullopt;
  Value input = graph.getArgument(*state.input), output = outputOf(graph, *state.output);
  std::optional<int64_t> axis = axisAppendedTo(input, output);
  // Fused attention pads its cache to a new length, and scatters the new rows into it.
  if (auto scatter = output.getDefiningOp<ScatterOp>();
      scatter && sizeOf(output, scatter.getAxis()) != sizeOf(input, scatter.getAxis()))
    axis = scatter.getAxis();
  return axis && !sizeOf(input, *axis).isConstant() ? axis : std::nullopt;
}

void storeByRows(Graph graph, const StateInfo& state) {
  mlir::Builder builder(graph);
  mlir::Attribute axis = builder.getI64IntegerAttr(state.axis.value());
  if (state.input)
    graph.setArgAttr(*state.input, kRows, axis);
  if (state.output)
    graph.setResultAttr(*state.output, kRows, axis);
  if (state.input && state.output)
    graph.setResultAttr(*state.output, kFollows, builder.getI64IntegerAttr(*state.input));
}

Axes orderOfInput(Graph graph, unsigned number) {
  return orderOf(graph.getArgument(number),
                 graph.getArgAttrOfType<mlir::IntegerAttr>(number, kRows));
}

Axes orderOfOutput(Graph graph, unsigned number) {
  return orderOf(outputOf(graph, number),
                 graph.getResultAttrOfType<mlir::IntegerAttr>(number, kRows));
}

std::optional<unsigned> inputExtendedBy(Graph graph, unsigned output) {
  auto input = graph.getResultAttrOfType<mlir::IntegerAttr>(output, kFollows);
  Value result = outputOf(graph, output);
  if (!input || isLate(shapeOf(result)) ||
      axisAppendedTo(graph.getArgument(input.getInt()), result) !=
          orderOfOutput(graph, output).front())
    return std::nullopt;
  return input.getInt();
}

} // namespace wherry::graph
