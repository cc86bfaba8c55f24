// The conversions that integers cannot stand in for become plain arithmetic.
#include "compiler/rewrite/quantized/steps.h"
#include "compiler/rewrite/rewrites.h"

namespace wherry::graph {
namespace {

Value expandDequantize(MapOp map) {
  Builder g(map);
  Affine x{map.getOperand(0), map.getOperand(1), map.getOperand(2)};
  Expr centred = x.centred(g, isNarrow(x.values) ? DType::I32 : dtypeOf(x.values));
  return g.broadcast(centred.to(dtypeOf(map)) * x.scale, shapeOf(map));
}

Value expandQuantize(MapOp map) {
  Builder g(map);
  DType type = dtypeOf(map);
  Expr steps = Expr(g, map.getOperand(0)) / map.getOperand(1), zero(g, map.getOperand(2));
  if (steps.type() != DType::F32 || !isNarrow(type))
    return (roundEven(steps.widened()) + zero.to(steps.widened().type())).to(type);
  // Adding 1.5 * 2^23 rounds to even and leaves the integer in the low bits, which is far cheaper
  // than a conversion that saturates. NaN becomes the least value.
  constexpr double kRounder = 0x1.8p23, kRounderBits = 0x4b400000;
  auto [least, greatest] = limitsOf(type);
  Expr low = least - zero.to(DType::F32), high = greatest - zero.to(DType::F32);
  Expr inside = min(select(steps > low, steps, low), high);
  Expr bits = steps.like(g.bitcast(inside + kRounder, DType::I32));
  return (bits + (zero.to(DType::I32) - kRounderBits)).to(type);
}

bool convertsNumbers(MapOp map) {
  return map.getFn() == Fn::Quantize || map.getFn() == Fn::Dequantize;
}

/// Expands the conversions that `wanted` picks, and folds whatever that makes constant.
void expand(Graph graph, llvm::function_ref<bool(MapOp)> wanted) {
  for (MapOp map : operationsOf<MapOp>(graph))
    if (convertsNumbers(map) && wanted(map))
      bypass(map, map.getFn() == Fn::Quantize ? expandQuantize(map) : expandDequantize(map));
  foldConstants(graph);
}

} // namespace

bool isQuantized(Graph graph) { return llvm::any_of(operationsOf<MapOp>(graph), convertsNumbers); }

void dequantizeConstants(Graph graph) {
  expand(graph, [](MapOp map) { return constantOf(map.getOperand(0)) != nullptr; });
}

void expandConversions(Graph graph) {
  expand(graph, [](MapOp) { return true; });
}

} // namespace wherry::graph
