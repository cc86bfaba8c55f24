// Takes the place of the C library's start file, in a program with no constructors or destructors.
#include "runtime/cross/entry.h"

using Main = decltype(&programMain);

#if defined(__ANDROID__)

/// The program's arrays of initialisers and finalisers. Later versions of bionic added fields.
struct BionicArrays {
  void* words[8];
};

[[noreturn]] void startBionic(long* stack, void (*onExit)(), Main main,
                              const BionicArrays* arrays) asm("__libc_init");

void wherry_start(long* stack) {
  static const BionicArrays none = {};
  startBionic(stack, nullptr, programMain, &none);
}

#else

[[noreturn]] void startGlibc(Main main, int count, char** arguments, void (*initialise)(),
                             void (*finalise)(), void (*finaliseLoader)(),
                             void* stackEnd) asm("__libc_start_main");

void wherry_start(long* stack) {
  startGlibc(programMain, stack[0], reinterpret_cast<char**>(stack + 1), nullptr, nullptr, nullptr,
             stack);
}

#endif
