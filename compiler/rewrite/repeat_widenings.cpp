// Where several maps read one widened copy of a narrow tensor, each gets its own, which it can fuse
// with. Otherwise the copy would be written out, at up to four times the size.
#include "compiler/rewrite/rewrites.h"

#include <llvm/ADT/SetVector.h>

namespace wherry::graph {
namespace {

constexpr int kMaxSteps = 5;
constexpr size_t kMaxUsers = 4;

/// Whether a few cheap maps, whose other operands are scalars, make `x` from narrow integers.
bool isWidening(Value x) {
  for (int step = 0; step < kMaxSteps; ++step) {
    auto map = x.getDefiningOp<MapOp>();
    if (!map || !llvm::is_contained({Fn::Cast, Fn::Bitcast, Fn::Xor, Fn::Add, Fn::Sub, Fn::Mul},
                                    map.getFn()))
      return false;
    if (map.getNumOperands() > 1 && !scalarOf(map.getOperand(1)))
      return false;
    x = map.getOperand(0);
    if (!isFloat(dtypeOf(x)) && dtypeOf(x) != DType::Bool && byteWidth(dtypeOf(x)) <= 2)
      return true;
  }
  return false;
}

} // namespace

void repeatWidenings(Graph graph) {
  auto maps = operationsOf<MapOp>(graph);
  for (MapOp map : llvm::reverse(maps)) {
    llvm::SmallSetVector<Operation*, 4> users(map->user_begin(), map->user_end());
    if (users.size() < 2 || users.size() > kMaxUsers || !isWidening(map) ||
        !llvm::all_of(users, llvm::IsaPred<MapOp>))
      continue;
    for (Operation* user : llvm::drop_begin(users))
      user->replaceUsesOfWith(map, mlir::OpBuilder(map).clone(*map)->getResult(0));
  }
}

} // namespace wherry::graph
