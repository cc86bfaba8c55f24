#include "session/tune/tune.h"

#include "tools/command_line.h"
#include "tools/table.h"

namespace wherry {

void tuneCommand(CommandLine& line) {
  session::TuneRequest request;
  line.addFile("MODEL", request.file, "An ONNX, TFLite or MLIR model");
  line.parse(request);
  session::TuneResult result = attend(session::tune, request);
  if (line.json)
    return fmt::print("{}\n", toJson(result));
  Table table("<<");
  table.add({"target", result.setting.target});
  table.add({"threads", std::to_string(result.setting.threads)});
  table.add({"tried", format("{} candidates, {}", result.candidates,
                             result.finished ? "and none is left" : "and more are left")});
  table.add({"changed", format("{} of {} kernels", result.changed, result.kernels)});
  table.add({"default", format("{:.4g} ms", result.defaultMs)});
  table.add(
      {"tuned", format("{:.4g} ms{}", result.tunedMs, result.verified ? "" : ", by its layers")});
  table.add({"use it with", format("--tuning {}", request.records.string())});
  table.print();
}

} // namespace wherry
