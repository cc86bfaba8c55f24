#include "compiler/import/mlir/source.h"

#include "base/text.h"
#include "compiler/import/mlir/signature.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/SourceMgr.h>
#include <mlir/Bytecode/BytecodeReader.h>
#include <mlir/InitAllDialects.h>
#include <mlir/InitAllExtensions.h>
#include <mlir/InitAllPasses.h>
#include <mlir/Parser/Parser.h>
#include <mlir/Pass/PassManager.h>
#include <mlir/Pass/PassRegistry.h>

namespace wherry::mlir_import {
namespace {

using mlir::FileLineColLoc;

constexpr const char* kEntryMark = "wherry.entry";
/// MLIR's parser recurses as deep as the brackets nest.
constexpr int kMaxNesting = 200;
constexpr int kMaxCallDepth = 32;
/// A function's operations count once for each call.
constexpr int64_t kMaxOperations = 1 << 22;

/// Keeps the first error that MLIR reports while it lives.
class FirstError {
public:
  explicit FirstError(mlir::Location fallback)
      : where_(fallback), handler_(fallback.getContext(), [this](mlir::Diagnostic& diagnostic) {
          if (!message_.empty() || diagnostic.getSeverity() != mlir::DiagnosticSeverity::Error)
            return;
          // The rest of it is a dump of the operation.
          message_ = StringRef(diagnostic.str()).split('\n').first.take_front(300).str();
          if (diagnostic.getLocation()->findInstanceOf<FileLineColLoc>())
            where_ = diagnostic.getLocation();
        }) {}

  [[noreturn]] void report(const std::string& hint) const {
    refuse(where_, message_.empty() ? "MLIR cannot process it" : message_, hint);
  }

private:
  mlir::Location where_;
  std::string message_;
  mlir::ScopedDiagnosticHandler handler_;
};

void checkNesting(mlir::StringAttr file, StringRef text) {
  int depth = 0, line = 1;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '"')
      for (++at; at < text.size() && text[at] != '"' && text[at] != '\n'; ++at)
        at += text[at] == '\\';
    else if (text.substr(at).starts_with("//"))
      at = std::min(text.find('\n', at), text.size());
    else if (StringRef("([{").contains(text[at]) && ++depth > kMaxNesting)
      refuse(FileLineColLoc::get(file, line, 0),
             format("brackets nest more than {} deep, which is the limit", kMaxNesting),
             "move the inner parts into functions");
    else if (StringRef(")]}").contains(text[at]))
      --depth;
    line += at < text.size() && text[at] == '\n';
  }
}

/// The parser forgets the names of values, but an argument's location is that of its name.
void nameArguments(Function function, llvm::SourceMgr& source, mlir::StringAttr file) {
  for (mlir::BlockArgument argument : function.getArguments()) {
    auto at = dyn_cast<FileLineColLoc>(argument.getLoc());
    if (!at || at.getFilename() != file || function.getArgAttr(argument.getArgNumber(), kNameMark))
      continue;
    const char* start =
        source.FindLocForLineAndColumn(1, at.getLine(), at.getColumn()).getPointer();
    if (!start || *start != '%')
      continue;
    StringRef name(start + 1, std::strcspn(start + 1, ": \t\r\n"));
    function.setArgAttr(argument.getArgNumber(), kNameMark,
                        mlir::StringAttr::get(function.getContext(), name));
  }
}

std::vector<std::pair<Operation*, Function>> callsIn(Operation* function,
                                                     const mlir::SymbolTable& symbols) {
  std::vector<std::pair<Operation*, Function>> calls;
  if (auto uses = mlir::SymbolTable::getSymbolUses(function))
    for (const mlir::SymbolTable::SymbolUse& use : *uses)
      if (auto callee = symbols.lookup<Function>(use.getSymbolRef().getRootReference()))
        calls.emplace_back(use.getUser(), callee);
  return calls;
}

/// Refuses calls that could not be inlined, and counts the operations that inlining would give.
class CallCheck {
public:
  explicit CallCheck(const mlir::SymbolTable& symbols) : symbols_(symbols) {}

  int64_t count(Function function) {
    if (auto known = counts_.find(function); known != counts_.end())
      return known->second;
    active_.push_back(function);
    int64_t total = operationsIn(function).size();
    for (auto [call, callee] : callsIn(function, symbols_)) {
      if (llvm::is_contained(active_, callee))
        refuse(call, format("{} calls itself, so its stack has no bound", quote(callee.getName())),
               "write the recursion as a loop");
      if (active_.size() == kMaxCallDepth)
        refuse(call, format("calls nest more than {} deep, which is the limit", kMaxCallDepth),
               "inline some of them");
      total += count(callee);
      if (total > kMaxOperations)
        refuse(call, format("inlined, it has more than {} operations", kMaxOperations),
               "write the repeated calls as a loop");
    }
    active_.pop_back();
    return counts_[function] = total;
  }

private:
  const mlir::SymbolTable& symbols_;
  std::vector<Function> active_;
  llvm::DenseMap<Operation*, int64_t> counts_;
};

} // namespace

void refuse(mlir::Location where, const std::string& message, const std::string& hint) {
  std::string place;
  if (auto at = where->findInstanceOf<FileLineColLoc>())
    place = quote(at.getFilename().strref()) +
            (at.getLine() > 0 ? format(", line {}: ", at.getLine()) : ": ");
  if (auto name = dyn_cast<mlir::NameLoc>(where))
    place += name.getName().str() + ": ";
  throw Located(place + message, hint);
}

std::string writtenName(Operation* op) {
  auto name = op->getLoc()->findInstanceOf<mlir::NameLoc>();
  return name ? name.getName().str() : nameOf(op).str();
}

std::string nodeName(Operation* op) {
  auto at = op->getLoc()->findInstanceOf<FileLineColLoc>();
  return writtenName(op) + (at && at.getLine() > 0 ? format(":{}", at.getLine()) : "");
}

std::vector<Operation*> operationsIn(Operation* root) {
  std::vector<Operation*> operations;
  root->walk<mlir::WalkOrder::PreOrder>([&](Operation* op) { operations.push_back(op); });
  return operations;
}

mlir::OwningOpRef<mlir::ModuleOp> parse(mlir::MLIRContext* context, const Path& path,
                                        std::string_view contents) {
  mlir::DialectRegistry dialects;
  mlir::registerAllDialects(dialects);
  mlir::registerAllExtensions(dialects);
  context->appendDialectRegistry(dialects);
  context->printOpOnDiagnostic(false);

  auto file = mlir::StringAttr::get(context, path.string());
  mlir::Location whole = FileLineColLoc::get(file, 0, 0);
  bool isBytecode = mlir::isBytecode({StringRef(contents), file});
  std::string text =
      isBytecode ? std::string(contents) : llvm::join(linesOf(decodeText(contents)), "\n");
  if (!isBytecode)
    checkNesting(file, text);
  llvm::SourceMgr source;
  source.AddNewSourceBuffer(llvm::MemoryBuffer::getMemBufferCopy(text, file.strref()), {});
  FirstError error(whole);
  auto module = mlir::parseSourceFile<mlir::ModuleOp>(source, context);
  if (!module)
    error.report(isBytecode ? "write it again with MLIR 22 or older, or as text"
                            : "correct it to the syntax of MLIR 22, and lower any dialect that is "
                              "not upstream's (stablehlo, torch) to linalg or tosa");

  for (Function function : module->getOps<Function>())
    if (!isBytecode && !function.isExternal())
      nameArguments(function, source, file);
  // Passes give an operation's location to what they make of it, so its name reaches errors.
  for (Operation* op : operationsIn(*module)) {
    auto at = op->getLoc()->findInstanceOf<FileLineColLoc>();
    op->setLoc(mlir::NameLoc::get(op->getName().getIdentifier(), at ? mlir::Location(at) : whole));
  }
  (*module)->setLoc(whole);
  return module;
}

Function chooseEntry(mlir::ModuleOp module) {
  mlir::SymbolTable symbols(module);
  llvm::DenseSet<Operation*> called;
  std::vector<Function> candidates;
  for (Function function : module.getOps<Function>()) {
    if (!function.isExternal())
      candidates.push_back(function);
    for (auto [call, callee] : callsIn(function, symbols))
      called.insert(callee);
  }
  auto prefer = [&](llvm::function_ref<bool(Function)> holds) {
    if (llvm::any_of(candidates, holds))
      std::erase_if(candidates, std::not_fn(holds));
  };
  prefer([](Function function) { return function->hasAttr(kEntryMark); });
  prefer([](Function function) { return function.isPublic(); });
  prefer([](Function function) { return function.getName() == "main"; });
  prefer([&](Function function) { return !called.contains(function); });
  if (candidates.empty())
    refuse(module, "it defines no function",
           "put a func.func with a body at the top of the module");
  if (candidates.size() > 1)
    refuse(candidates[1],
           format("{} could be the function to compile, and so could {}",
                  quote(candidates[1].getName()), quote(candidates[0].getName())),
           "give one of them `attributes {wherry.entry}`, or make the others private");

  Function entry = candidates[0];
  CallCheck(symbols).count(entry);
  for (auto symbol : module.getOps<mlir::SymbolOpInterface>()) {
    symbol.setPrivate();
    symbol->removeAttr(kEntryMark);
  }
  entry.setPublic();
  entry->setAttr(kEntryMark, mlir::UnitAttr::get(module.getContext()));
  // Among them may be another target's data layout.
  module->setAttrs(ArrayRef<mlir::NamedAttribute>());
  runPasses(module, "symbol-dce", "remove the functions that the entry does not call");
  return entry;
}

Function entryOf(mlir::ModuleOp module) {
  return *llvm::find_if(module.getOps<Function>(),
                        [](Function function) { return function->hasAttr(kEntryMark); });
}

void runPasses(mlir::ModuleOp module, const std::string& pipeline, const std::string& hint) {
  [[maybe_unused]] static const bool registered = (mlir::registerAllPasses(), true);
  mlir::PassManager passes(module.getContext(), mlir::ModuleOp::getOperationName());
  FirstError error(module.getLoc());
  if (failed(mlir::parsePassPipeline(pipeline, passes)) || failed(passes.run(module)))
    error.report(hint);
}

} // namespace wherry::mlir_import
