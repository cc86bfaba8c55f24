// libcdsprpc.so, the vendor's library that reaches the compute DSP.
#pragma once

#include "runtime/drivers/fastrpc/remote.h"
#include "runtime/report.h"

namespace wherry::fastrpc {

/// The functions are those of inc/remote.h and inc/rpcmem.h.
struct Library {
  int (*open)(const char* uri, uint64_t* handle);
  int (*invoke)(uint64_t handle, uint32_t scalars, Argument* arguments);
  int (*close)(uint64_t handle);
  int (*controlSession)(uint32_t request, void* data, uint32_t bytes);
  int (*controlHandle)(uint32_t request, void* data, uint32_t bytes);
  void* (*allocate)(int heap, uint32_t flags, int bytes);
  void (*free)(void* memory);

  // The C library's, found through this one so that a static program need not have them.
  const char* (*getenv)(const char* name);
  int (*setenv)(const char* name, const char* value, int replaces);

  /// Decimal: 73 for v73.
  uint32_t version;
};

/// Opens it, and asks for the DSP's version. It is never closed, since it starts threads.
wherry_status openLibrary(Library& library, runtime::Report& report);

/// Has FastRPC look for DSP libraries in `folder` first.
wherry_status addSearchFolder(const Library& library, const char* folder, runtime::Report& report);

/// Opens our library on the DSP, in an unsigned protection domain.
wherry_status openHandle(const Library& library, uint64_t& handle, runtime::Report& report);

/// Turns one of FastRPC's codes into its cause and its cure.
wherry_status explain(int code, const char* attempt, runtime::Report& report);
wherry_status outOfDspMemory(size_t bytes, runtime::Report& report);

/// Memory that the DSP maps instead of copying. All zeros is an empty block.
struct SharedBlock {
  char* data;
  size_t capacity;

  /// What it held is lost if it has to grow.
  wherry_status reserve(const Library& library, uint64_t bytes, runtime::Report& report);
  void release(const Library& library);
};

} // namespace wherry::fastrpc
