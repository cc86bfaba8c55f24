// A Hexagon module as the CPU holds it. It is the very file that runs under QEMU: our library on
// the DSP (dsp/) loads it there, and calls its entry points for us.
#pragma once

#include "runtime/bytes.h"
#include "runtime/device.h"
#include "runtime/drivers/fastrpc/library.h"

namespace wherry::fastrpc {

struct Program {
  Library library;
  SharedBlock file;
};

/// Fails unless this device has a DSP that suits `needs`. Whether or not it succeeds, the program
/// is the caller's to close.
wherry_status openProgram(runtime::Bytes file, const runtime::Needs& needs, Program*& program,
                          runtime::Report& report);
/// Null is allowed.
void closeProgram(Program* program);

/// Describes this device's DSP, or else says in `why` what is missing.
bool findDsp(wherry_gpu_info& dsp, runtime::Text& why);

} // namespace wherry::fastrpc
