#include "compiler/link/library.h"

#include "base/error.h"

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>
#include <llvm/ObjCopy/ConfigManager.h>
#include <llvm/ObjCopy/ObjCopy.h>
#include <llvm/Object/ArchiveWriter.h>
#include <llvm/Object/Binary.h>
#include <wherry/abi.h>

namespace wherry {
namespace {

// The names start as a firmware's own linker script expects, and go on so that it can single them
// out, to put the weights in external flash for instance.
constexpr const char* kScript = R"(
SECTIONS {{
  .text.{0} 0 : {{ *(.text .text.*) }}
  .rodata.{0}.constants 0 : {{ *(.rodata .rodata.* .srodata .srodata.*) }}
  .rodata.{0}.weights 0 : {{ *(.wherry.weights) }}
  /DISCARD/ : {{ *(.ARM.exidx .ARM.exidx.* .comment) }}
}})";

void check(llvm::Error error) {
  if (error)
    throw Error(format("cannot make the library: {}", llvm::toString(std::move(error))),
                "this is a fault in Wherry; please report it");
}

/// Fits the object for a linker that is not ours, and may be years older.
std::string makePortable(std::string_view object, const Target& target, const std::string& name) {
  namespace objcopy = llvm::objcopy;
  objcopy::ConfigManager config;
  auto remove = [&](const char* section) {
    check(config.Common.ToRemove.addMatcher(objcopy::NameOrPattern::create(
        section, objcopy::MatchStyle::Literal, [](llvm::Error error) { return error; })));
  };
  // Hidden symbols still clash within one program: with libgcc's, and with another model's.
  config.ELF.LocalizeHidden = true;
  // GNU ld refuses an ISA string with an extension that is newer than itself. The float ABI, which
  // it does need to check, is in the ELF header.
  remove(".riscv.attributes");
  // If one object has this section, GNU ld warns about every object of newlib's that lacks it.
  if (target.system == System::BareMetal)
    remove(".note.GNU-stack");
  // Constants of several sizes now lie in one section, which must no longer pass for mergeable.
  std::string constants = format(".rodata.{}.constants", name);
  config.Common.SetSectionFlags[constants] = {
      constants, static_cast<objcopy::SectionFlag>(+objcopy::SecAlloc | +objcopy::SecReadonly)};

  auto binary = llvm::object::createBinary({object, "object"});
  check(binary.takeError());
  std::string result;
  llvm::raw_string_ostream stream(result);
  check(llvm::objcopy::executeObjcopyOnBinary(config, **binary, stream));
  return result;
}

} // namespace

int64_t arenaAlignment(const Target& target) {
  return target.family == Family::Hexagon ? WHERRY_HEXAGON_ARENA_ALIGN : WHERRY_ARENA_ALIGN;
}

std::string addLibraryEntry(llvm::Module& module, const ModuleInfo& info, const Target& target,
                            const std::string& name) {
  // Inlined, it loses its tests for threads and callbacks, which are constants here.
  llvm::Function* run = module.getFunction(WHERRY_RUN_SYMBOL);
  run->setName("run");
  llvm::IRBuilder<> b(module.getContext());
  llvm::Type* word = b.getIntNTy(target.processor.pointerBits);
  unsigned tensorCount = info.inputs.size() + info.outputs.size();
  std::vector<llvm::Type*> parameters(1 + tensorCount, b.getPtrTy());
  auto* entry = llvm::Function::Create(llvm::FunctionType::get(b.getInt32Ty(), parameters, false),
                                       llvm::GlobalValue::ExternalLinkage, name + "_run", module);
  auto block = [&] { return llvm::BasicBlock::Create(module.getContext(), "", entry); };
  llvm::BasicBlock *start = block(), *refuse = block(), *proceed = block();

  b.SetInsertPoint(start);
  constexpr size_t kFields = sizeof(wherry_call) / sizeof(void*);
  llvm::Value* call = b.CreateAlloca(llvm::ArrayType::get(word, kFields));
  llvm::Value* tensors = b.CreateAlloca(llvm::ArrayType::get(word, tensorCount + 1));
  auto slot = [&](llvm::Value* array, size_t at) { return b.CreateConstGEP1_32(word, array, at); };
  llvm::Value* arena = entry->getArg(0);
  llvm::Value* misalignment =
      b.CreateAnd(b.CreatePtrToInt(arena, word), arenaAlignment(target) - 1);
  b.CreateCondBr(b.CreateIsNull(misalignment), proceed, refuse);

  b.SetInsertPoint(refuse);
  b.CreateRet(llvm::ConstantInt::getSigned(b.getInt32Ty(), kMisalignedArena));

  b.SetInsertPoint(proceed);
  for (unsigned at = 0; at < tensorCount; ++at)
    b.CreateStore(entry->getArg(1 + at), slot(tensors, at));
  std::vector<llvm::Value*> fields(kFields, llvm::ConstantInt::get(word, 0));
  auto field = [&](size_t offset) -> llvm::Value*& { return fields[offset / sizeof(void*)]; };
  field(offsetof(wherry_call, threads)) = llvm::ConstantInt::get(word, 1);
  field(offsetof(wherry_call, arena_bytes)) = llvm::ConstantInt::get(word, *info.arenaBytes);
  field(offsetof(wherry_call, inputs)) = tensors;
  field(offsetof(wherry_call, outputs)) = slot(tensors, info.inputs.size());
  field(offsetof(wherry_call, arena)) = arena;
  for (size_t at = 0; at < kFields; ++at)
    b.CreateStore(fields[at], slot(call, at));
  llvm::CallInst* status = b.CreateCall(run, call);
  status->addFnAttr(llvm::Attribute::AlwaysInline);
  b.CreateRet(status);
  return entry->getName().str();
}

void writeLibrary(const Parts& parts, const Target& target, const std::string& name, bool asArchive,
                  PendingFile& output) {
  Linker linker(parts, {});
  std::string object = makePortable(
      linker.link({"-r", "--discard-locals"}, format(kScript, name)).text(), target, name);
  if (!asArchive)
    return output.append(object);
  std::string memberName = name + ".o";
  llvm::NewArchiveMember member({object, memberName});
  auto archive = llvm::writeArchiveToBuffer(member, llvm::SymtabWritingMode::NormalSymtab,
                                            llvm::object::Archive::K_GNU, /*Deterministic=*/true,
                                            /*Thin=*/false);
  check(archive.takeError());
  output.append(std::string_view((*archive)->getBuffer()));
}

} // namespace wherry
