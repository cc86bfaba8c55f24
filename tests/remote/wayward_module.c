/* The runtime's sample module, made to misbehave for some values of `pick`. It is built as a
 * module, and also linked into the test, where it stands in the firmware server. */
#include "tests/remote/wayward_module.h"

#define wherry_run run_sample
#include "tests/runtime/sample_module.c" /* NOLINT(bugprone-suspicious-include) */
#undef wherry_run

const wherry_manifest* wayward_manifest(void) { return (const void*)&notes.manifest; }

static void complain(void) {
#ifdef __x86_64__
  static const char text[] = "driver: too hot\n";
  long call = 1;
  __asm__ volatile("syscall" : "+a"(call) : "D"(2), "S"(text), "d"(16) : "rcx", "r11", "memory");
#endif
}

EXPORT int32_t wherry_run(wherry_call* call) {
  const volatile int32_t* pick = call->inputs[1];
  if (*pick == WAYWARD_CRASH || *pick == WAYWARD_FAIL)
    complain();
  if (*pick == WAYWARD_CRASH)
    *(volatile int*)16 = 0;
  while (*pick == WAYWARD_SPIN) {
  }
  return run_sample(call);
}
