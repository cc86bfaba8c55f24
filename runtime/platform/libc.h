// The few functions that the runtime takes from the C library, because they need its private state.
// They go by names of our own, so that a file may include the system's declarations too.
#pragma once

#include <stdint.h>

namespace wherry::platform {

int libcCreateThread(uintptr_t* thread, const void* attributes, void* (*body)(void*),
                     void* argument) asm("pthread_create");
int libcJoinThread(uintptr_t thread, void** result) asm("pthread_join");
unsigned long libcAuxiliaryValue(unsigned long key) asm("getauxval");
const char* libcEnvironmentValue(const char* name) asm("getenv");
void* libcOpenLibrary(const char* path, int flags) asm("dlopen");
void* libcFindSymbol(void* library, const char* name) asm("dlsym");
char* libcLoaderError() asm("dlerror");

constexpr unsigned long kAuxiliaryPageSize = 6;
constexpr unsigned long kAuxiliaryCapabilities = 16;
constexpr unsigned long kAuxiliaryCapabilities2 = 26;

} // namespace wherry::platform
