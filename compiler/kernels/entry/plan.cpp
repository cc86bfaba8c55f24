// wherry_plan: checks the inputs' sizes, and works out those of the outputs and the arena.
#include "base/error.h"
#include "compiler/graph/summary.h"
#include "compiler/kernels/entry/entry_function.h"

#include <wherry/abi.h>

namespace wherry {

using namespace graph;

namespace {

void checkInputSizes(EntryFunction& k, const Entry& entry, const ModuleInfo& info) {
  auto dimension = [&](int64_t slot) {
    return (k.loadPointer(k.field(CallField::InputDims), DType::I64) + slot).load();
  };
  std::vector<std::string> names;
  for (const TensorInfo& input : info.inputs) {
    for (auto [axis, size] : llvm::enumerate(input.shape)) {
      int64_t slot = names.size();
      names.push_back(format("axis {} of input {}", axis, quote(input.name)));
      const Size::Atom* symbol = size.asSymbol();
      if (!symbol)
        continue;
      Vector value = dimension(slot);
      if (int64_t first = entry.symbols.at(symbol->name); first != slot)
        k.refuseIf(!equal(value, dimension(first)).toCondition(),
                   format("{} and {} are both {}, so they must have one size", names[first],
                          names[slot], quote(symbol->name)));
      else
        k.refuseIf(((value < value.likeInteger(symbol->range.low)) |
                    (value.likeInteger(symbol->range.high) < value))
                       .toCondition(),
                   format("{} ({}) must be from {} to {}", names[slot], symbol->name,
                          symbol->range.low, symbol->range.high));
    }
  }
}

} // namespace

void emitPlan(const Entry& entry) {
  EntryFunction k(entry, WHERRY_PLAN_SYMBOL);
  Graph graph = entry.graph;
  ModuleInfo info = summarize(graph);
  emitProgramAddress(k);
  k.checkSizes();
  checkInputSizes(k, entry, info);
  std::set<std::string> checked;
  for (RequireOp require : graph.getOps<RequireOp>())
    for (const Size& value : isCheckedInPlan(require) ? require.getValues() : Shape())
      if (checked.insert(value.text()).second)
        k.refuseIf(k.size(value) < 0, require.getMessage().str());

  int64_t limit = k.memoryLimit(), slot = 0;
  Condition tooLarge = false;
  for (const TensorInfo& output : info.outputs) {
    if (!isLate(output.shape))
      tooLarge = tooLarge | (limit < k.size(product(output.shape) * byteWidth(output.type)));
    for (const Size& size : output.shape)
      k.write(k.loadPointer(k.field(CallField::OutputDims), DType::I64) + slot++,
              size.isLate() ? -1 : k.size(size));
  }
  Index tensors =
      entry.arena.bytes ? entry.ledgerBytes + *entry.arena.bytes : k.layOutArena().back();
  tooLarge = tooLarge | (limit < k.size(entry.gpuScratchBytes));
  tensors = tensors + k.roundedUp(k.size(entry.gpuScratchBytes));
  Index scratch = k.size(entry.scratchBytes);
  tooLarge = tooLarge | !(tensors < limit) | (limit / 256 < scratch);
  if (!entry.symbols.empty())
    k.refuseIf(tooLarge | k.sizesOverflowed(),
               "the inputs are so large that the model's tensors would not fit in memory");
  k.write(k.field(CallField::ArenaBytes), tensors + k.threads() * scratch);
  k.finishOk().setPublic();
}

} // namespace wherry
