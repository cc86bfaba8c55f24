/* The least start-up code that newlib needs on a Cortex-M. Real firmware has its vendor's. */
#include <stdint.h>

void _start(void); /* NOLINT(bugprone-reserved-identifier): newlib's entry */

static void reset(void) {
#ifdef __ARM_FP
  /* The FPU is off after a reset, and a hard-float model would fault. */
  *(volatile uint32_t*)0xE000ED88 |= 0xFU << 20;
  __asm__ volatile("dsb; isb");
#endif
  _start();
}

__attribute__((section(".vectors"), used)) static const struct {
  uintptr_t stack;
  void (*reset)(void);
} vectors = {0x20080000, reset};
