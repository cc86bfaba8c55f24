#include "compiler/import/tflite/variables.h"

#include "compiler/import/common/limits.h"
#include "compiler/import/common/random.h"

namespace wherry::tflite_import {
namespace {

using Code = fb::BuiltinOperator;

std::pair<std::string, std::string> keyOf(const fb::Operator& handle) {
  const auto& options = optionsOf<fb::VarHandleOptions>(handle);
  return {textOf(options.container()), textOf(options.shared_name())};
}

bool isRandom(Code code) {
  return code == Code::RANDOM_UNIFORM || code == Code::RANDOM_STANDARD_NORMAL ||
         code == Code::MULTINOMIAL;
}

} // namespace

Variables::Variables(const File& file, int64_t entry) : file_(file) {
  reach(entry, 0);
  std::map<int64_t, Reached> used = reached_;
  for (int64_t number : Dims(initializers))
    reach(number, 0);
  // Another signature may change what this one only reads.
  int64_t operators = 0;
  for (int64_t number = 0; number < file.model().subgraphs()->size(); ++number) {
    const auto* listed = file.subgraph(number).operators();
    operators += listed ? listed->size() : 0;
    if (operators > kMaxNodes)
      throw Error(format("it has more than {} operators, which is the limit", kMaxNodes),
                  "split the model");
    scan(number, used.contains(number));
  }
  for (Variable& variable : all)
    variable.changes |= anyMayChange_;
}

Variables::Reached Variables::reach(int64_t number, int depth) {
  auto known = reached_.find(number);
  if (depth + (known == reached_.end() ? 0 : known->second.depth) > kMaxNesting)
    throw Error(format("its subgraphs call themselves, or nest more than {} deep", kMaxNesting),
                "write recursion as a loop, and convert the model again");
  if (known != reached_.end())
    return known->second;
  const fb::SubGraph& subgraph = file_.subgraph(number);
  Reached own{.nodes = 1};
  for (const fb::Tensor* tensor : listOf(subgraph.tensors()))
    own.changes |= tensor->is_variable();
  for (const fb::Operator* op : listOf(subgraph.operators())) {
    Code code = file_.codeOf(*op);
    own.changes |= code == Code::ASSIGN_VARIABLE || isRandom(code) ||
                   !privateStateOf(file_, subgraph, *op).empty();
    int64_t initializer = optionsOf<fb::CallOnceOptions>(*op).init_subgraph_index();
    if (code == Code::CALL_ONCE && std::ranges::count(initializers, initializer) == 0)
      initializers.push_back(initializer);
    for (int64_t callee : file_.calleesOf(*op)) {
      Reached inner = reach(callee, depth + 1);
      own = {own.nodes + inner.nodes, std::max(own.depth, inner.depth + 1),
             own.changes || inner.changes};
    }
    if (++own.nodes > kMaxNodes)
      throw Error(format("it has more than {} operators, which is the limit", kMaxNodes),
                  "split the model, or write its repeated parts as a loop");
  }
  return reached_[number] = own;
}

void Variables::scan(int64_t number, bool used) {
  const fb::SubGraph& subgraph = file_.subgraph(number);
  std::vector<const fb::Tensor*> tensors = listOf(subgraph.tensors());
  Dims arguments = listOf(subgraph.inputs());
  for (int64_t at = 0; used && at < tensors.size(); ++at) {
    if (!tensors[at]->is_variable() || std::ranges::count(arguments, at) > 0)
      continue;
    Declared tensor = file_.declared(subgraph, at);
    Variable& variable = all[byTensor_[{number, at}] = add(tensor.name)];
    variable.declared = tensor;
    variable.changes = variable.used = true;
  }

  bool initializes = std::ranges::count(initializers, number) > 0;
  std::map<int64_t, size_t> handles;
  for (const fb::Operator* op : listOf(subgraph.operators())) {
    Code code = file_.codeOf(*op);
    Dims operands = listOf(op->inputs()), results = listOf(op->outputs());
    if (used)
      addPrivate(number, *op);
    if (code == Code::VAR_HANDLE && !results.empty()) {
      if (!byHandle_.contains(keyOf(*op)))
        byHandle_[keyOf(*op)] = add(keyOf(*op).second);
      all[handles[results[0]] = ofHandle(*op)].used |= used;
    }
    bool writes = code == Code::ASSIGN_VARIABLE && operands.size() == 2;
    if (!writes && (code != Code::READ_VARIABLE || operands.empty() || results.empty()))
      continue;
    auto handle = handles.find(operands[0]);
    (handle == handles.end() ? anyMayChange_ : all[handle->second].changes) |=
        writes && !initializes;
    if (handle != handles.end() && (!all[handle->second].declared || used))
      all[handle->second].declared = file_.declared(subgraph, writes ? operands[1] : results[0]);
  }
}

void Variables::addPrivate(int64_t subgraph, const fb::Operator& op) {
  for (const Declared& kept : privateStateOf(file_, file_.subgraph(subgraph), op)) {
    Variable& variable = all[byOperator_[{subgraph, &op}].emplace_back(add(kept.name))];
    variable.declared = kept;
    variable.changes = variable.used = checkedByteSize(kept.type(), kept.dims) > 0;
    if (!variable.used)
      variable.initial.emplace(kept.type(), kept.dims);
  }
  if (!isRandom(file_.codeOf(op)))
    return;
  const auto& options = optionsOf<fb::RandomOptions>(op);
  bool seeded = options.seed() != 0 || options.seed2() != 0;
  TensorInfo input = graph::seedInput(seeded);
  if (!seed_)
    seed_ = add(input.name.substr(input.name.find('/') + 1));
  Variable& variable = all[byOperator_[{subgraph, &op}].emplace_back(*seed_)];
  variable.changes = variable.used = true;
  if (!variable.initial || !seeded)
    variable.initial = input.initial;
}

size_t Variables::add(std::string name) {
  while (name.empty() || !names_.insert(name).second)
    name += format("{}{}", name.empty() ? "" : "_", all.size());
  all.push_back({name});
  return all.size() - 1;
}

size_t Variables::ofHandle(const fb::Operator& handle) const {
  auto found = byHandle_.find(keyOf(handle));
  if (found == byHandle_.end())
    throw Error("it has no output", kDamaged);
  return found->second;
}

std::vector<size_t> Variables::privateTo(int64_t subgraph, const fb::Operator& op) const {
  auto found = byOperator_.find({subgraph, &op});
  return found == byOperator_.end() ? std::vector<size_t>() : found->second;
}

std::optional<size_t> Variables::ofTensor(int64_t subgraph, int64_t tensor) const {
  auto found = byTensor_.find({subgraph, tensor});
  return found == byTensor_.end() ? std::nullopt : std::optional(found->second);
}

} // namespace wherry::tflite_import
