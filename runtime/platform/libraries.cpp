// What drivers need of the C library: the system's loader, and the environment.
#include "runtime/platform/libc.h"
#include "runtime/platform/platform.h"

namespace wherry::platform {

void* openLibrary(const char* path, const char*& cause) {
  // RTLD_NOW, which 32-bit bionic numbers in its own way.
#if defined(__ANDROID__) && !defined(__LP64__)
  constexpr int kBindNow = 0;
#else
  constexpr int kBindNow = 2;
#endif
  void* library = libcOpenLibrary(path, kBindNow);
  cause = library ? nullptr : libcLoaderError();
  if (!library && !cause)
    cause = "the system's loader gave no cause";
  return library;
}

void* findSymbol(void* library, const char* name) { return libcFindSymbol(library, name); }

const char* variable(const char* name) {
  const char* value = libcEnvironmentValue(name);
  return value && *value ? value : nullptr;
}

} // namespace wherry::platform
