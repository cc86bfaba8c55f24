#include "compiler/memory/steps.h"

#include "compiler/memory/arena.h"

namespace wherry::graph {
namespace {

constexpr int kMaxViews = 8;

bool endsInOutput(Value value, int views) {
  return views < kMaxViews && llvm::any_of(
                                  value.getUsers(),
                                  [&](Operation* user) {
                                    return isa<mlir::func::ReturnOp>(user) ||
                                           (isa<ReshapeOp, TransposeOp, ConcatOp>(user) &&
                                            endsInOutput(user->getResult(0), views + 1));
                                  });
}

} // namespace

int64_t bytesOf(Value value) {
  Size bytes = countOf(value) * byteWidth(dtypeOf(value));
  return upperBound(bytes).value_or(std::min(bytes.estimate(), kMaxTensorBytes));
}

bool endsInOutput(Value value) { return endsInOutput(value, 0); }

Steps::Steps(Graph graph) {
  for (Operation& op : graph.front().without_terminator()) {
    if (isa<ConstantOp, RequireOp>(op))
      continue;
    if (isView(&op) || isa<ConcatOp>(op)) {
      Dims sources = behind(op.getOperands());
      behind_[op.getResult(0)] = std::move(sources);
      continue;
    }
    llvm::SmallVector<Value> operands;
    op.walk([&](Operation* part) { llvm::append_range(operands, part->getOperands()); });
    Step step{.op = &op, .reads = behind(operands)};
    for (int64_t read : step.reads)
      steps_[read].readers.push_back(size());
    for (Value result : op.getResults()) {
      step.bytes += endsInOutput(result) ? 0 : bytesOf(result);
      behind_[result] = {size()};
    }
    steps_.push_back(std::move(step));
  }
  before_.resize(size() + 1);
  for (auto [at, step] : llvm::enumerate(steps_)) {
    before_[at + 1] = before_[at] + (step.readers.empty() ? 0 : step.bytes);
    for (int64_t read : step.reads)
      before_[at + 1] -= steps_[read].readers.back() == at ? steps_[read].bytes : 0;
  }
}

Dims Steps::behind(mlir::ValueRange values) const {
  std::set<int64_t> all;
  for (Value value : values)
    if (auto found = behind_.find(value); found != behind_.end())
      all.insert(found->second.begin(), found->second.end());
  return {all.begin(), all.end()};
}

int64_t Steps::newestBehind(Value value) const {
  auto found = behind_.find(value);
  return found == behind_.end() || found->second.empty() ? -1 : found->second.back();
}

} // namespace wherry::graph
