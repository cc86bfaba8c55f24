#include "compiler/graph/decisions.h"

#include <llvm/ADT/SetVector.h>

namespace wherry::graph {
namespace {

/// Whether a comparison only picks among the formulas of one operator, as in LeakyRelu or Elu.
/// Those meet where it changes.
bool picksFormula(Operation* condition) {
  return llvm::all_of(condition->getUsers(), [&](Operation* user) {
    auto map = dyn_cast<MapOp>(user);
    if (!map || map.getLoc() != condition->getLoc())
      return false;
    if (map.getFn() == Fn::Or)
      return picksFormula(map);
    return map.getFn() == Fn::Select && llvm::none_of(map.getInputs(), constantOf);
  });
}

bool decides(Operation* op) {
  auto map = dyn_cast<MapOp>(op);
  if (!map)
    return isa<TopOp, CustomOp>(op);
  switch (map.getFn()) {
  case Fn::Floor:
  case Fn::Ceil:
  case Fn::Round:
  case Fn::Rem: return true;
  case Fn::Equal:
  case Fn::Less:
  case Fn::LessEqual: return !picksFormula(op);
  default: return !isFloat(dtypeOf(map));
  }
}

} // namespace

bool feedsDecision(Value x) {
  llvm::SetVector<Value> reached;
  reached.insert(x);
  for (size_t at = 0; at < reached.size(); ++at) {
    for (Operation* user : reached[at].getUsers()) {
      if (decides(user))
        return true;
      if (isa<MatMulOp, ScaledMatMulOp, QuantizeBlocksOp, ConvOp, ConvTransposeOp, AttentionOp>(
              user))
        continue;
      Operation* giver = isa<YieldOp, PassOp>(user) ? user->getParentOp() : user;
      llvm::SmallVector<Value> next(giver->getResults());
      if (auto loop = dyn_cast<LoopOp>(giver))
        llvm::append_range(next, loop.getRegion().getArguments());
      for (Value y : next)
        if (isFloat(dtypeOf(y)))
          reached.insert(y);
    }
  }
  return false;
}

} // namespace wherry::graph
