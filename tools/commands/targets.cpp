#include "base/error.h"
#include "driver/compiler.h"
#include "tools/command_line.h"
#include "tools/table.h"

namespace wherry {

void targetsCommand(CommandLine& line) {
  line.addJson();
  line.parse();

  std::vector<TargetInfo> presets = driver::listTargets();
  if (line.json)
    return fmt::print("{}\n", toJson(presets));
  Table table("<<<<<", {"preset", "system", "architecture", "ABI", "for"});
  for (const TargetInfo& preset : presets)
    table.add({preset.name, preset.system, preset.arch, preset.abi, preset.summary});
  table.print();
}

} // namespace wherry
