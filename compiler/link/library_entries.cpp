#include "compiler/link/library_entries.h"

#include "base/error.h"
#include "base/module/state.h"
#include "compiler/link/routine_table.h"
#include "compiler/link/self_test.h"

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>
#include <wherry/abi.h>

namespace wherry {
namespace {

using llvm::Value;
using Values = std::vector<Value*>;

/// wherry_run's name here, where it could otherwise be an entry's.
constexpr const char* kRunName = "model.run";

int64_t bytesOf(const TensorInfo& tensor) {
  return product(tensor.shape).constant() * byteWidth(tensor.type);
}

int64_t roomFor(const TensorInfo& tensor) { return roundUp(bytesOf(tensor), kStateAlign); }

class Entries {
public:
  Entries(llvm::Module& module, Program& program, const Target& target, const std::string& name)
      : module_(module), program_(program), info_(program.info), layout_(info_), name_(name),
        alignment_(arenaAlignment(target)), b_(module.getContext()),
        word_(b_.getIntNTy(target.processor.pointerBits)) {}

  std::set<std::string> emit() {
    llvm::Function* hooked = emitHooked();
    llvm::Function* plain = start("_run", b_.getInt32Ty(), hooked->arg_size() - 2);
    Values arguments = argumentsOf(plain);
    arguments.insert(arguments.end(), 2, llvm::ConstantPointerNull::get(b_.getPtrTy()));
    llvm::CallInst* status = b_.CreateCall(hooked, arguments);
    status->setIsNoInline();
    b_.CreateRet(status);
    if (!layout_.stateInputs.empty())
      emitReset();
    if (program_.selfTest)
      emitSelfTest(*program_.selfTest);
    return names_;
  }

private:
  /// Starts a function that takes only pointers. Without a suffix it is no entry.
  llvm::Function* start(const std::string& suffix, llvm::Type* result, size_t pointers) {
    std::vector<llvm::Type*> parameters(pointers, b_.getPtrTy());
    auto* function = llvm::Function::Create(
        llvm::FunctionType::get(result, parameters, false), llvm::GlobalValue::ExternalLinkage,
        suffix.empty() ? "model.trial" : name_ + suffix, module_);
    if (!suffix.empty())
      names_.insert(function->getName().str());
    b_.SetInsertPoint(llvm::BasicBlock::Create(module_.getContext(), "", function));
    return function;
  }

  static Values argumentsOf(llvm::Function* function) {
    auto pointers = llvm::make_pointer_range(function->args());
    return {pointers.begin(), pointers.end()};
  }

  Value* word(int64_t value) const { return llvm::ConstantInt::get(word_, value); }
  Value* at(Value* base, int64_t bytes) { return b_.CreatePtrAdd(base, word(bytes)); }
  Value* weightAt(int64_t offset) {
    return at(module_.getOrInsertGlobal(kWeightsSymbol, b_.getInt8Ty()), offset);
  }

  /// An array on the stack.
  Value* listOf(const Values& words) {
    llvm::BasicBlock& first = b_.GetInsertBlock()->getParent()->front();
    Value* array = llvm::IRBuilder<>(&first, first.begin())
                       .CreateAlloca(llvm::ArrayType::get(word_, words.size()));
    for (auto [number, value] : llvm::enumerate(words))
      b_.CreateStore(value, b_.CreateConstGEP1_32(word_, array, number));
    return array;
  }

  void returnIf(Value* condition, Value* result) {
    llvm::Function* function = b_.GetInsertBlock()->getParent();
    auto* leave = llvm::BasicBlock::Create(module_.getContext(), "", function);
    auto* stay = llvm::BasicBlock::Create(module_.getContext(), "", function);
    b_.CreateCondBr(condition, leave, stay);
    llvm::IRBuilder<>(leave).CreateRet(result);
    b_.SetInsertPoint(stay);
  }

  Value* isMisaligned(Value* arena) {
    return b_.CreateIsNotNull(b_.CreateAnd(b_.CreatePtrToInt(arena, word_), alignment_ - 1));
  }

  /// `tensors` are the inputs and then the outputs.
  llvm::CallInst* callRun(Value* arena, const Values& tensors, Value* hook, Value* context) {
    Values fields(sizeof(wherry_call) / sizeof(void*), word(0)), functions;
    auto field = [&](size_t offset) -> Value*& { return fields[offset / sizeof(void*)]; };
    Value* list = listOf(tensors);
    field(offsetof(wherry_call, threads)) = word(1);
    field(offsetof(wherry_call, arena_bytes)) = word(layout_.spareOffset);
    field(offsetof(wherry_call, inputs)) = list;
    field(offsetof(wherry_call, outputs)) = b_.CreateConstGEP1_32(word_, list, info_.inputs.size());
    field(offsetof(wherry_call, arena)) = arena;
    field(offsetof(wherry_call, context)) = context;
    field(offsetof(wherry_call, after_layer)) = hook;
    for (const std::string& symbol : info_.functions)
      functions.push_back(
          module_.getOrInsertFunction(symbol, b_.getInt32Ty(), b_.getPtrTy()).getCallee());
    if (functions.empty()) {
      fields.resize(offsetof(wherry_call, gpu) / sizeof(void*));
    } else {
      field(offsetof(wherry_call, functions)) = listOf(functions);
      field(offsetof(wherry_call, function_context)) = context;
    }
    return b_.CreateCall(module_.getFunction(kRunName), listOf(fields));
  }

  /// (arena, state if any, inputs..., outputs..., hook, context)
  llvm::Function* emitHooked() {
    bool stateful = !layout_.stateInputs.empty();
    size_t passed = info_.inputs.size() + info_.outputs.size() - layout_.stateInputs.size() -
                    layout_.stateOutputs.size();
    llvm::Function* function = start("_run_hooked", b_.getInt32Ty(), 3 + stateful + passed);
    Values arguments = argumentsOf(function), tensors;
    auto next = arguments.begin();
    Value *arena = *next++, *state = stateful ? *next++ : nullptr;
    returnIf(isMisaligned(arena), llvm::ConstantInt::getSigned(b_.getInt32Ty(), kMisalignedArena));
    for (size_t input = 0; input < info_.inputs.size(); ++input)
      tensors.push_back(
          layout_.stateInputs.contains(input) ? at(state, layout_.stateInputs.at(input)) : *next++);
    for (size_t output = 0; output < info_.outputs.size(); ++output)
      tensors.push_back(layout_.stateOutputs.contains(output)
                            ? at(arena, layout_.spareOffset + layout_.stateOutputs.at(output))
                            : *next++);
    llvm::CallInst* status = callRun(arena, tensors, next[0], next[1]);
    // Inlined, it loses its tests for threads, which are constants here.
    if (!program_.selfTest)
      status->addFnAttr(llvm::Attribute::AlwaysInline);
    returnIf(b_.CreateIsNotNull(status), status);
    for (auto [input, output] : statesOf(info_))
      b_.CreateMemCpy(tensors[input], llvm::Align(kStateAlign),
                      tensors[info_.inputs.size() + output], llvm::Align(kStateAlign),
                      word(bytesOf(info_.inputs[input])));
    b_.CreateRet(status);
    return function;
  }

  void emitReset() {
    Value* state = start("_reset", b_.getVoidTy(), 1)->getArg(0);
    for (auto [number, offset] : layout_.stateInputs) {
      Tensor first = firstValue(info_.inputs[number], {});
      std::span<const std::byte> bytes = first.bytes();
      llvm::Align align(kStateAlign);
      if (bytes.empty())
        continue;
      if (llvm::all_equal(bytes))
        b_.CreateMemSet(at(state, offset), b_.getInt8(std::to_integer<uint8_t>(bytes[0])),
                        word(std::ssize(bytes)), align);
      else
        b_.CreateMemCpy(at(state, offset), align, weightAt(appendWeight(program_, first)), align,
                        word(std::ssize(bytes)));
    }
    b_.CreateRetVoid();
  }

  void emitSelfTest(const SelfTest& test) {
    int64_t tables = addSelfTestTables(program_, test), offset = layout_.spareOffset;
    llvm::Function* trial = start("", b_.getInt32Ty(), 3);
    Values tensors;
    for (const Tensor& input : test.inputs)
      tensors.push_back(weightAt(appendWeight(program_, input)));
    for (const TensorInfo& output : info_.outputs)
      tensors.push_back(at(trial->getArg(0), std::exchange(offset, offset + roomFor(output))));
    b_.CreateRet(callRun(trial->getArg(0), tensors, trial->getArg(1), trial->getArg(2)));

    llvm::Type* pointer = b_.getPtrTy();
    Value* memory = start("_self_test", pointer, 1)->getArg(0);
    returnIf(isMisaligned(memory), b_.CreateGlobalString("(the memory is not aligned)"));
    llvm::FunctionCallee judge = module_.getOrInsertFunction(kJudgeSymbol, pointer, pointer,
                                                             pointer, word_, pointer, pointer);
    b_.CreateRet(b_.CreateCall(
        judge, {weightAt(0), weightAt(tables), word(std::ssize(info_.layers)), trial, memory}));
  }

  llvm::Module& module_;
  Program& program_;
  const ModuleInfo& info_;
  const LibraryLayout layout_;
  const std::string& name_;
  const int64_t alignment_;
  llvm::IRBuilder<> b_;
  llvm::IntegerType* word_;
  std::set<std::string> names_;
};

} // namespace

int64_t arenaAlignment(const Target& target) {
  return target.family == Family::Hexagon ? WHERRY_HEXAGON_ARENA_ALIGN : WHERRY_ARENA_ALIGN;
}

LibraryLayout::LibraryLayout(const ModuleInfo& info)
    : spareOffset(roundUp(info.arenaBytes.value_or(0), kStateAlign)),
      arenaBytes(info.arenaBytes.value_or(0)), selfTestBytes(spareOffset) {
  for (auto [input, output] : statesOf(info)) {
    stateInputs[input] = stateBytes;
    stateOutputs.emplace(output, stateBytes);
    stateBytes += roomFor(info.inputs[input]);
    arenaBytes = spareOffset + stateBytes;
  }
  for (const TensorInfo& output : info.outputs)
    selfTestBytes += roomFor(output);
}

std::set<std::string> addLibraryEntries(llvm::Module& module, Program& program,
                                        const Target& target, const std::string& name) {
  for (llvm::StringRef function : program.info.functions) {
    llvm::StringRef rest = function;
    bool entry =
        rest.consume_front(name) &&
        (rest.starts_with("_run") || llvm::is_contained({"_hook", "_reset", "_self_test"}, rest));
    if (entry || function.starts_with_insensitive("wherry_") || findRoutine(function))
      throw UsageError(
          format("--custom names {}, which the library needs for itself", quote(function)),
          "give your function another name");
  }
  // The model's own functions give way to the user's names.
  for (llvm::Function& function : module)
    if (llvm::is_contained(program.info.functions, function.getName()))
      function.setName(function.getName() + ".own");
  module.getFunction(WHERRY_RUN_SYMBOL)->setName(kRunName);
  return Entries(module, program, target, name).emit();
}

} // namespace wherry
