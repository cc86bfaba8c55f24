// All that we import from the DSP's system. Every import is weak, so that a DSP which lacks one
// still loads the library, and the user hears which it is.
//
// No open header declares most of these. Their signatures are as open programs call them: Halide's
// Hexagon runtime (Halide), llama.cpp's Hexagon back end (llama.cpp), PX4 (PX4), and the sample
// libraries in Qualcomm's FastRPC (FastRPC).
#pragma once

#include <stddef.h>
#include <stdint.h>

#define WHERRY_IMPORT(symbol) asm(symbol) __attribute__((weak, visibility("default")))

namespace wherry::dsp {

/// Halide's mini_qurt.h gives the first 32 bytes. The defaults, and the field that later systems
/// added, are those that FastRPC's libmultithreading_skel.so stores.
struct ThreadAttributes {
  char name[16] = "wherry";
  uint8_t partition = 0, affinity = 0;
  uint16_t priority = 254;
  uint8_t addressSpace = 0, busPriority = 0xFF;
  uint16_t timetestId = 0xFFFE;
  uint32_t stackBytes = 0;
  void* stack = nullptr;
  uint16_t detachState = 0;
};

// FastRPC and Halide. The SDK links every library with malloc and free wrapped.
void* heapAllocate(size_t bytes) WHERRY_IMPORT("__wrap_malloc");
void heapFree(void* memory) WHERRY_IMPORT("__wrap_free");
int createThread(uint32_t* id, ThreadAttributes* attributes, void (*body)(void*), void* argument)
    WHERRY_IMPORT("qurt_thread_create");
int awaitThread(uint32_t id, int* status) WHERRY_IMPORT("qurt_thread_join");

// llama.cpp.
void exitThread(int status) WHERRY_IMPORT("qurt_thread_exit");
uint32_t thisThread() WHERRY_IMPORT("qurt_thread_get_id");
int priorityOf(uint32_t thread) WHERRY_IMPORT("qurt_thread_get_priority");
int futexWait(void* word, int value) WHERRY_IMPORT("qurt_futex_wait");
int futexWake(void* word, int count) WHERRY_IMPORT("qurt_futex_wake");
/// Bits 8 to 15 count the units of 128 bytes.
int vectorUnits() WHERRY_IMPORT("qurt_hvx_get_units");

// Halide.
constexpr int kVectorsOf128Bytes = 1, kBindNow = 2;
int lockVectors(int mode) WHERRY_IMPORT("qurt_hvx_lock");
int unlockVectors() WHERRY_IMPORT("qurt_hvx_unlock");
/// A name that is in use gives the library that has it, whatever the bytes are.
void* openBuffer(const char* name, const void* bytes, int size, int flags)
    WHERRY_IMPORT("dlopenbuf");
void* findSymbol(void* library, const char* name) WHERRY_IMPORT("dlsym");
int closeLibrary(void* library) WHERRY_IMPORT("dlclose");
const char* loaderError() WHERRY_IMPORT("dlerror");

// PX4. Its successor, HAP_power_set, takes a structure that only the SDK defines.
int requestPower(int clockPercent, int busPercent, int wakeUpMicroseconds)
    WHERRY_IMPORT("HAP_power_request");

/// The name of an import that we cannot do without and that this DSP lacks, or null.
const char* missingImport();

/// Sets the stack of the threads that platform::startThread starts from now on.
void setThreadStack(size_t bytes);

} // namespace wherry::dsp
