#include "compiler/link/link.h"

#include "base/error.h"
#include "compiler/backend/cpu/lower.h"
#include "compiler/backend/cpu/measure.h"
#include "compiler/link/bitcode.h"
#include "compiler/link/c_header.h"
#include "compiler/link/firmware.h"
#include "compiler/link/library.h"
#include "compiler/link/library_entries.h"
#include "compiler/link/module.h"
#include "compiler/link/self_test.h"

#include <fmt/format.h>
#include <llvm/IR/Module.h>
#include <llvm/Transforms/Utils/Cloning.h>
#include <wherry/abi.h>

namespace wherry {
namespace {

template <typename Printable>
std::string textOf(Printable&& code) {
  std::string text;
  llvm::raw_string_ostream(text) << code;
  return text;
}

bool isLibrary(Form form) { return form == Form::Archive || form == Form::Object; }

void requireStaticShapes(const ModuleInfo& info) {
  for (const TensorInfo& input : info.inputs)
    for (const Size& size : input.shape)
      if (!size.isConstant())
        throw Error(
            format("a .a or .o file needs fixed sizes, and the input {} has the shape {}",
                   quote(input.name), toString(input.shape)),
            format("fix it with --dim {}=SIZE or --shape, or write a .so", size.text(false)));
  const char* hint = "make the inputs that decide it constants with --freeze NAME=INPUT, or write "
                     "a .so or a .elf";
  for (const TensorInfo& output : info.outputs)
    if (!isStatic(output.shape))
      throw Error(format("a .a or .o file needs fixed sizes, and the data decides the shape {} of "
                         "the output {}",
                         toString(output.shape), quote(output.name)),
                  hint);
  if (!info.arenaBytes)
    throw Error("a .a or .o file needs fixed sizes, and the data decides the size of a tensor "
                "inside this model",
                hint);
}

void requireFormCanServe(const Program& program, const Target& target, Form form) {
  if (isLibrary(form))
    requireStaticShapes(program.info);
  else if (program.selfTest)
    throw UsageError("--self-test is for a library that goes into your own firmware",
                     "write a .a or .o; `wherry check` tests the other forms");
  bool hasRuntime = form != Form::Firmware && target.family != Family::Hexagon;
  if (!program.info.functions.empty() && !isLibrary(form) && !hasRuntime)
    throw UsageError("neither a .elf nor a DSP's module can reach a function that --custom names",
                     "write a .a or .o and link it with the function, or cut the graph around it");
}

/// Says in the description what the back end decides.
void stamp(ModuleInfo& info, const Target& target) {
  info.target = target.name;
  if (target.family != Family::Hexagon)
    return;
  for (LayerInfo& layer : info.layers)
    layer.device = "hexagon";
  if (target.processor.vectorBytes)
    fmt::print(stderr, "note: HVX float code is unproven: no emulator runs it, and it has never "
                       "met a DSP; hold it to `wherry check --on adb://`\n");
}

std::unique_ptr<llvm::Module> makeLlvmModule(Program& program, Machine& machine, Form form,
                                             const std::string& prefix, const Path& dumpFolder) {
  auto dump = [&](const char* name, const auto& makeText) {
    if (dumpFolder.empty())
      return;
    std::error_code reportedByTheWrite;
    std::filesystem::create_directories(dumpFolder, reportedByTheWrite);
    writeFileAtomically(dumpFolder / name, makeText());
  };
  std::unique_ptr<llvm::Module> module = lowerToLlvm(*program.code, machine);
  dump("90-llvm-dialect.mlir", [&] { return textOf(*program.code); });
  program.code = nullptr;

  std::set<std::string> entries = {WHERRY_PLAN_SYMBOL, WHERRY_RUN_SYMBOL};
  if (isLibrary(form))
    entries = addLibraryEntries(*module, program, machine.target(), prefix);
  machine.adopt(*module, entries);
  // The user's functions may be in another library.
  for (const std::string& name :
       isLibrary(form) ? program.info.functions : std::vector<std::string>()) {
    module->getFunction(name)->setVisibility(llvm::GlobalValue::DefaultVisibility);
    module->getFunction(name)->setDSOLocal(machine.target().system == System::BareMetal);
  }
  if (llvm::GlobalVariable* weights = module->getNamedGlobal(kWeightsSymbol))
    weights->setAlignment(llvm::Align(arenaAlignment(machine.target())));
  dump("91-translated.ll", [&] { return textOf(*module); });
  machine.optimize(*module);
  dump("92-optimised.ll", [&] { return textOf(*module); });
  dump("93-assembly.s", [&] { return machine.emitAssembly(*llvm::CloneModule(*module)); });
  return module;
}

Object compileJudge(Machine& machine) {
  std::unique_ptr<llvm::Module> module = loadBitcode(Bitcode::Judge, machine);
  machine.adopt(*module, {kJudgeSymbol});
  module->getFunction(kJudgeSymbol)->setVisibility(llvm::GlobalValue::HiddenVisibility);
  machine.optimize(*module);
  return machine.emitObject(*module);
}

/// The model's object first, and last the routines that it calls. It measures them, for `program`.
std::vector<Object> emitObjects(llvm::Module& module, Machine& machine, Program& program) {
  std::vector<Object> code = {machine.emitObject(module)};
  // The judge calls the model, and the model the judge, through pointers.
  int64_t unseenStack = 0;
  if (program.selfTest)
    for (const auto& [function, frame] : code.emplace_back(compileJudge(machine)).frames)
      unseenStack += roundUp(frame + 8, int64_t{16});
  code.push_back(compileRoutines(machine, code));
  std::set<std::string> missing = undefinedSymbols(code);
  std::erase_if(missing, [&](const std::string& symbol) {
    // The linker defines those that start with a dot, and the ways to the offset table.
    return symbol == kWeightsSymbol || symbol == "_GLOBAL_OFFSET_TABLE_" || symbol == "_gp_disp" ||
           symbol.starts_with(".") || llvm::is_contained(program.info.functions, symbol);
  });
  if (!missing.empty())
    throw Error(format("on {} this model needs routines that Wherry does not have: {}",
                       machine.target().name, fmt::join(missing, ", ")),
                "docs/new-cpu.md says how to add one");
  program.info.codeBytes = codeBytes(code);
  program.info.stackBytes = stackBytes(code, machine.target()) + unseenStack;
  return code;
}

} // namespace

DataSection weightsSection(const Program& program, const Target& target) {
  DataSection section{
      .name = kWeightsSection, .alignment = arenaAlignment(target), .symbol = kWeightsSymbol};
  for (const WeightBlock& block : program.weights) {
    std::span<const std::byte> bytes = block.value.bytes();
    section.pieces.push_back(
        {block.offset, {reinterpret_cast<const char*>(bytes.data()), bytes.size()}});
    section.size = block.offset + bytes.size();
  }
  section.size = std::max(section.size, program.info.weightBytes);
  if (target.processor.pointerBits == 32 && section.size > INT32_MAX)
    throw Error(format("the model's {} bytes of weights are more than the 2 GB that {} can address",
                       section.size, target.name),
                "use a 64-bit target, or a smaller model");
  return section;
}

std::vector<Object> generateCode(Program& program, const Target& target, const Path& dumpFolder) {
  requireFormCanServe(program, target, Form::Module);
  stamp(program.info, target);
  Machine machine(target, /*positionIndependent=*/true);
  return emitObjects(*makeLlvmModule(program, machine, Form::Module, "", dumpFolder), machine,
                     program);
}

ModuleInfo writeProgram(Program program, const Target& target, const OutputOptions& options,
                        Form form, const Path& output) {
  ModuleInfo& info = program.info;
  std::string prefix = symbolPrefix(options, output);
  std::optional<Board> board;
  if (form == Form::Firmware)
    board = firmwareBoard(target);
  requireFormCanServe(program, target, form);
  stamp(info, target);

  PendingFile file(output);
  if (form == Form::Mlir) {
    file.append(textOf(*program.code) + "\n");
    file.commit();
    return std::move(info);
  }

  Machine machine(target, form == Form::Module || target.system != System::BareMetal);
  std::unique_ptr<llvm::Module> module =
      makeLlvmModule(program, machine, form, prefix, options.dumpFolder);
  if (form == Form::LlvmIr)
    file.append(textOf(*module));
  if (form == Form::Assembly)
    file.append(machine.emitAssembly(*llvm::CloneModule(*module)));
  Parts parts{emitObjects(*module, machine, program), weightsSection(program, target)};

  if (form == Form::Module) {
    writeModule(parts, info, target, options, file);
  } else if (form == Form::Firmware) {
    writeFirmware(std::move(parts), info, machine, *board, file);
  } else if (isLibrary(form)) {
    writeLibrary(parts, target, prefix, form == Form::Archive, file);
    writeFileAtomically(
        Path(output).replace_extension(".h"),
        cHeader(info, prefix, arenaAlignment(target), program.selfTest.has_value()));
  }
  file.commit();
  return std::move(info);
}

} // namespace wherry
