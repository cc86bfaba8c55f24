#include "compiler/link/elf/linker.h"

#include "base/error.h"
#include "compiler/program.h"

#include <lld/Common/Driver.h>
#include <llvm/ADT/StringExtras.h>

LLD_HAS_DRIVER(elf)

namespace wherry {
namespace {

/// lld's first error, without the lines that point into temporary files.
std::string firstComplaint(llvm::StringRef log) {
  for (llvm::StringRef line : llvm::split(log, '\n'))
    if (line.contains("error: "))
      return line.split("error: ").second.str();
  return log.str();
}

} // namespace

Linker::Linker(const Parts& parts, std::vector<DataSection> sections) {
  for (const Object& object : parts.code)
    add(object.bytes);
  sections.push_back({".wherry.weights", parts.weights, kWeightsSymbol});
  writeDataObject(nextInput(), sections, parts.code.front().bytes);
}

Path Linker::nextInput() {
  return inputs_.emplace_back(folder_.path() / format("{}.o", inputs_.size()));
}

void Linker::add(std::string_view object) { writeFileAtomically(nextInput(), object); }

FileContents Linker::link(const std::vector<std::string>& options, const std::string& script,
                          const std::string& hint) {
  Path scriptPath = folder_.path() / "script", output = folder_.path() / "linked";
  writeFileAtomically(scriptPath, script);
  // Written through a mapping, the output would meet a full disk with a signal and not an error.
  std::vector<const char*> arguments = {"ld.lld",      "--threads=1",      "--no-mmap-output-file",
                                        "-T",          scriptPath.c_str(), "-o",
                                        output.c_str()};
  for (const std::string& argument : llvm::concat<const std::string>(options, inputs_))
    arguments.push_back(argument.c_str());
  std::string log;
  llvm::raw_string_ostream stream(log);
  if (lld::lldMain(arguments, stream, stream, {{lld::Gnu, &lld::elf::link}}).retCode != 0)
    throw Error(format("linking failed: {}", firstComplaint(log)), hint);
  return FileContents(output);
}

} // namespace wherry
