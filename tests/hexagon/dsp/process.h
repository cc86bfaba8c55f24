// The DSP's half of the FastRPC mock: a protection domain, as a Linux program for QEMU.
#pragma once

#include "runtime/platform/platform.h"
#include "runtime/text.h"

namespace wherry::test {

/// Appends a line to the log, which is standard output.
template <typename... Parts>
void note(Parts... parts) {
  char line[200];
  runtime::Text(line).add(parts..., "\n");
  size_t length = 0;
  while (line[length])
    ++length;
  platform::write(platform::kStandardOutput, line, length);
}

/// Ends the process, as a fault on the DSP would.
inline void require(bool rule, const char* what) {
  if (rule)
    return;
  note("broken: ", what);
  platform::exitProcess(1);
}

/// Null unless the file is laid out as Qualcomm's own libraries are.
void* loadLibrary(const char* file, size_t bytes);
void* librarySymbol(void* library, const char* name);

/// What the DSP's system exports under that name, or null.
void* systemSymbol(const char* name);
/// Has the system lack one function, and fail another once after `spared` calls, in decimal.
void setFaults(const char* lacks, const char* fails, const char* spared);

} // namespace wherry::test
