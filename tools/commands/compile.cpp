#include "session/compile.h"

#include "tools/command_line.h"
#include "tools/table.h"

namespace wherry {
namespace {

void printSizes(const Path& output, const ModuleInfo& info) {
  for (const ModuleInfo& variant : info.variants)
    printSizes(output, variant);
  std::string sizes = format("weights {}", formatBytes(info.weightBytes));
  if (info.codeBytes > 0)
    sizes += format(", code {}", formatBytes(info.codeBytes));
  if (info.arenaBytes)
    sizes += format(", arena {}", formatBytes(*info.arenaBytes));
  fmt::print("{}: {} for {}\n", printable(output.string()), sizes, printable(info.target));
}

} // namespace

void compileCommand(CommandLine& line) {
  session::CompileRequest request;
  line.add("MODEL", request.file, parse::path(), "An ONNX, TFLite or MLIR model, or use --method");
  line.parse(request);
  for (const std::string& method : request.options.methods)
    if (request.file.empty())
      request.file = splitMethod(method).second;
  if (request.file.empty())
    throw UsageError("MODEL is required", "give it, or --method NAME=MODEL for each method");
  line.show(attend(session::compile, request), std::bind_front(printSizes, request.output));
}

} // namespace wherry
