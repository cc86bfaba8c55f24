#include "compiler/kernels/choices.h"

#include "base/error.h"
#include "compiler/memory/place.h"

#include <llvm/Support/xxhash.h>

namespace wherry {

using namespace graph;

namespace {

std::string spellSizes(const Shape& sizes) {
  std::string text;
  for (const Size& size : sizes)
    text += (text.empty() ? "" : "x") + (size.isConstant() ? size.text() : "n");
  return text.empty() ? "1" : text;
}

/// With the sizes that the cost model assumes, and not the names of their symbols.
std::string spellTensor(Value value) {
  std::string text = format("{} {}", nameOf(dtypeOf(value)), spellSizes(shapeOf(value)));
  for (const Size& size : join(shapeOf(value), placeOf(value).strides))
    text += format(" {}", size.estimate());
  return text + (constantOf(value) ? " constant;" : ";");
}

} // namespace

std::string kernelKeyOf(LayerOp layer) {
  std::string text = spellTensor(layer);
  llvm::raw_string_ostream stream(text);
  llvm::DenseMap<Value, size_t> numbers;
  for (Operation& op : layer.getBody()->without_terminator()) {
    stream << op.getName();
    // A table and a fill follow from the scales and zero points, as weights do from training.
    for (mlir::NamedAttribute attribute : op.getAttrDictionary())
      if (op.getInherentAttr(attribute.getName()) && attribute.getName() != "table" &&
          attribute.getName() != "fill")
        stream << attribute.getValue();
    for (Value operand : op.getOperands()) {
      auto [entry, isNew] = numbers.try_emplace(operand, numbers.size());
      stream << " " << (isNew ? spellTensor(operand) : std::to_string(entry->second));
    }
    for (Value result : op.getResults()) {
      numbers.try_emplace(result, numbers.size());
      stream << " " << nameOf(dtypeOf(result));
    }
  }
  Operation* anchor = layer.getAnchor();
  return format("{}.{}.{:012x}", anchor ? anchor->getName().stripDialect().str() : "map",
                spellSizes(shapeOf(layer)), llvm::xxh3_64bits(text) >> 16);
}

Choices::Choices(const std::optional<Tuning>& tuning, LayerOp layer) {
  if (!tuning)
    return;
  kernel_ = kernelKeyOf(layer);
  if (auto found = tuning->find(kernel_); found != tuning->end())
    answers_ = found->second;
}

size_t Choices::pickWord(const std::string& name, const std::vector<std::string>& words) {
  Choice choice{name, {}, words.front()};
  for (const std::string& word : words)
    if (!llvm::is_contained(choice.candidates, word))
      choice.candidates.push_back(word);
  if (kernel_.empty() || choice.candidates.size() == 1)
    return 0;

  // The same question gets the same answer. Another under the same name is told apart by a number.
  auto namesake = [&] {
    return llvm::find_if(asked_, [&](const Choice& other) { return other.name == choice.name; });
  };
  for (int count = 2; namesake() != asked_.end() && namesake()->candidates != choice.candidates;)
    choice.name = name + std::to_string(count++);
  if (auto answer = answers_.find(choice.name);
      answer != answers_.end() && llvm::is_contained(words, answer->second))
    choice.taken = answer->second;
  if (namesake() == asked_.end())
    asked_.push_back(choice);
  return llvm::find(words, choice.taken) - words.begin();
}

} // namespace wherry
