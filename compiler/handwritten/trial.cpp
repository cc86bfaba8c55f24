// LLVM ends the process when it meets an intrinsic that the target lacks, and cannot be asked
// beforehand. So a file's code is first compiled in a child process. If that fails, each operation
// that names an instruction is tried alone, to find the line at fault.
#include "base/os/descriptor.h"
#include "compiler/backend/cpu/machine.h"
#include "compiler/handwritten/lower.h"

#include <llvm/IR/Intrinsics.h>
#include <llvm/IR/Module.h>
#include <llvm/TargetParser/Triple.h>
#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/IR/IRMapping.h>
#include <mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Export.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

namespace wherry::mlir_import {
namespace {

namespace LLVM = mlir::LLVM;

[[noreturn]] void giveUp(const std::string& reason) {
  llvm::errs() << reason << "\n";
  _exit(1);
}

[[noreturn]] void compileAndExit(mlir::ModuleOp code, const Target& target) {
  rlimit noCore{};
  setrlimit(RLIMIT_CORE, &noCore);
  llvm::install_fatal_error_handler([](void*, const char* reason, bool) { giveUp(reason); });
  mlir::ScopedDiagnosticHandler handler(code.getContext(), [](mlir::Diagnostic& diagnostic) {
    if (diagnostic.getSeverity() == mlir::DiagnosticSeverity::Error)
      giveUp(diagnostic.str());
  });
  try {
    Machine machine(target, target.system != System::BareMetal);
    std::unique_ptr<llvm::Module> module = mlir::translateModuleToLLVMIR(code, machine.context());
    if (!module)
      _exit(1);
    std::set<std::string> all;
    for (const llvm::Function& function : *module)
      all.insert(function.getName().str());
    machine.adopt(*module, all);
    machine.optimize(*module);
    machine.emitObject(*module);
  } catch (const std::exception& error) {
    giveUp(StringRef(error.what()).split(": ").second.str());
  }
  _exit(0);
}

/// LLVM's first line about why it cannot compile `code`, or nothing if it can.
std::optional<std::string> failureOf(mlir::ModuleOp code, const Target& target) {
  int ends[2] = {-1, -1};
  pid_t child = pipe(ends) == 0 ? fork() : -1;
  Descriptor from(ends[0]), to(ends[1]);
  if (child < 0)
    throw Error(format("cannot start a process: {}", std::strerror(errno)), "try again");
  if (child == 0) {
    dup2(to.get(), STDERR_FILENO);
    compileAndExit(code, target);
  }
  to.close();
  std::string log;
  char block[4096];
  for (ssize_t got; (got = read(from.get(), block, sizeof block)) > 0;)
    log.append(block, got);
  int status = 1;
  waitpid(child, &status, 0);
  if (status == 0)
    return std::nullopt;
  return log.empty() ? "it stopped" : StringRef(log).split('\n').first.take_front(200).str();
}

/// A function that loads the operands of `op`, but for constants, and stores its result.
mlir::OwningOpRef<mlir::ModuleOp> alone(Operation* op) {
  mlir::OwningOpRef<mlir::ModuleOp> module = mlir::ModuleOp::create(op->getLoc());
  auto builder = mlir::ImplicitLocOpBuilder::atBlockEnd(op->getLoc(), module->getBody());
  llvm::SmallVector<mlir::Type> pointers(op->getNumOperands() + 1,
                                         LLVM::LLVMPointerType::get(op->getContext()));
  auto function = LLVM::LLVMFuncOp::create(
      builder, "kernel",
      LLVM::LLVMFunctionType::get(LLVM::LLVMVoidType::get(op->getContext()), pointers));
  builder.setInsertionPointToEnd(function.addEntryBlock(builder));
  mlir::IRMapping operands;
  for (auto [operand, address] : llvm::zip(op->getOperands(), function.getArguments()))
    if (auto constant = operand.getDefiningOp<LLVM::ConstantOp>())
      builder.clone(*constant, operands);
    else
      operands.map(operand, LLVM::LoadOp::create(builder, operand.getType(), address).getResult());
  for (Value result : builder.clone(*op, operands)->getResults())
    LLVM::StoreOp::create(builder, result, function.getArguments().back());
  LLVM::ReturnOp::create(builder, mlir::ValueRange());
  return module;
}

void checkArchitecture(LLVM::CallIntrinsicOp call, const Target& target) {
  llvm::Intrinsic::ID id = llvm::Intrinsic::lookupIntrinsicID(call.getIntrin());
  if (id == llvm::Intrinsic::not_intrinsic)
    refuse(call, format("LLVM has no intrinsic {}", quote(call.getIntrin())),
           "spell it as LLVM 22 does");
  StringRef owner = call.getIntrin().split('.').second.split('.').first;
  if (llvm::Intrinsic::isTargetIntrinsic(id) &&
      owner != llvm::Triple::getArchTypePrefix(llvm::Triple(target.triple).getArch()))
    refuse(
        call,
        format("{} is an intrinsic of {}, and the target is {}", quote(call.getIntrin()),
               owner.str(), target.arch),
        "choose a target of that architecture with -t, or use the vector dialect, which suits all");
}

bool isScalable(mlir::Type type) {
  return isa<mlir::VectorType>(type) && cast<mlir::VectorType>(type).isScalable();
}

} // namespace

void checkCompilable(mlir::ModuleOp module, const Target& target) {
  std::vector<Operation*> suspects;
  std::set<std::string> seen;
  for (Operation* op : operationsIn(module)) {
    if (auto call = dyn_cast<LLVM::CallIntrinsicOp>(op))
      checkArchitecture(call, target);
    if ((isa<LLVM::CallIntrinsicOp, LLVM::InlineAsmOp>(op) ||
         nameOf(op).starts_with("llvm.intr.") || llvm::any_of(op->getResultTypes(), isScalable)) &&
        seen.insert(textOf(op->getLoc())).second)
      suspects.push_back(op);
  }
  mlir::registerBuiltinDialectTranslation(*module.getContext());
  mlir::registerLLVMDialectTranslation(*module.getContext());
  std::optional<std::string> failure = failureOf(module, target);
  if (!failure)
    return;

  constexpr const char* kHint =
      "check its types, and that the target has the instruction: -t takes cpu= and features=";
  for (Operation* op : suspects) {
    auto call = dyn_cast<LLVM::CallIntrinsicOp>(op);
    if (std::optional<std::string> own = failureOf(*alone(op), target))
      refuse(op,
             format("LLVM cannot compile {} for {}\n  {}", call ? quote(call.getIntrin()) : "it",
                    target.name, *own),
             kHint);
  }
  refuse(entryOf(module), format("LLVM cannot compile it for {}\n  {}", target.name, *failure),
         kHint);
}

} // namespace wherry::mlir_import
