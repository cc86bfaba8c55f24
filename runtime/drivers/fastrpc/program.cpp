#include "runtime/drivers/fastrpc/program.h"

#include "runtime/platform/hexagon_version.h"
#include "runtime/platform/platform.h"

namespace wherry::fastrpc {

using runtime::Report;

wherry_status openProgram(runtime::Bytes file, const runtime::Needs& needs, Program*& program,
                          Report& report) {
  Library library = {};
  if (wherry_status failure = openLibrary(library, report))
    return report.fail(failure, "\n  ", report.subject, " is for ", needs.target);
  char features[128], target[32];
  runtime::Text featureList(features), targetName(target);
  platform::describeHexagon(library.version, featureList, targetName);
  if (library.version >= 68)
    featureList.addItem("hvx-qfloat,hvx-ieee-fp");
  WHERRY_TRY(runtime::checkNeeds(
      needs, {.target = target, .arch = "hexagon", .abi = "default", .features = features}, 32,
      report));

  program = static_cast<Program*>(platform::allocatePages(sizeof(Program)));
  if (!program)
    return report.outOfMemory(sizeof(Program));
  *program = {.library = library};
  WHERRY_TRY(program->file.reserve(library, file.size, report));
  __builtin_memcpy(program->file.data, file.data, file.size);
  return WHERRY_OK;
}

void closeProgram(Program* program) {
  if (program)
    program->file.release(program->library);
  platform::freePages(program, sizeof(Program));
}

bool findDsp(wherry_gpu_info& dsp, runtime::Text& why) {
  Library library = {};
  wherry_error error;
  Report report(&error);
  if (openLibrary(library, report) != WHERRY_OK) {
    why.add(error.message, "\n", error.hint, "\n");
    return false;
  }
  dsp = {.number = 1, .preferred = 1};
  runtime::Text features, target(dsp.target);
  platform::describeHexagon(library.version, features, target);
  runtime::Text(dsp.name).add("Hexagon v", library.version);
  return true;
}

} // namespace wherry::fastrpc
