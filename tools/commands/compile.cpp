#include "session/compile.h"

#include "tools/command_line.h"
#include "tools/table.h"

namespace wherry {
namespace {

void printSizes(const Path& output, const ModuleInfo& info) {
  std::string sizes = format("weights {}", formatBytes(info.weightBytes));
  if (info.codeBytes > 0)
    sizes += format(", code {}", formatBytes(info.codeBytes));
  if (info.arenaBytes)
    sizes += format(", arena {}", formatBytes(*info.arenaBytes));
  fmt::print("{}: {} for {}\n", printable(output.string()), sizes, printable(info.target));
}

} // namespace

int compileCommand(CommandLine& line) {
  session::CompileRequest request;
  line.addFile("MODEL", request.file, "An ONNX, TFLite or MLIR model");
  line.add(optionsOf(request));
  line.addJson();
  line.parse();
  ModuleInfo info = attend(session::compile, request);
  if (line.json)
    return printJson(toJson(info));
  for (const ModuleInfo& variant : info.variants)
    printSizes(request.output, variant);
  printSizes(request.output, info);
  return 0;
}

} // namespace wherry
