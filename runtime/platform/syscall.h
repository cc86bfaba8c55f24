// Linux's system calls, made directly. The kernel's interface is the same under glibc, musl and
// bionic and needs no errno, so one object file serves them all, and also runs with no C library.
#pragma once

#include <stdint.h>

namespace wherry::platform {

#if !defined(__linux__)
#error "The runtime needs Linux or Android. On bare metal, link a module's .a, which needs none."
#endif

enum class Call : long {
#if defined(__x86_64__)
  Read = 0,
  Write = 1,
  Close = 3,
  Seek = 8,
  Map = 9,
  Protect = 10,
  Unmap = 11,
  SignalAction = 13,
  SignalMask = 14,
  Yield = 24,
  Advise = 28,
  Clone = 56,
  ExitThread = 60,
  SystemInfo = 99,
  Futex = 202,
  SetAffinity = 203,
  GetAffinity = 204,
  Clock = 228,
  ExitProcess = 231,
  OpenAt = 257,
  ReadAt = 17,
  ProcessId = 39,
  Sync = 74,
  MakeFolderAt = 258,
  RemoveAt = 263,
  RenameAt = 264,
  Poll = 271,
#elif defined(__arm__)
  ExitThread = 1,
  Read = 3,
  Write = 4,
  Close = 6,
  Unmap = 91,
  SystemInfo = 116,
  Clone = 120,
  Protect = 125,
  Seek = 140,
  Yield = 158,
  SignalAction = 174,
  SignalMask = 175,
  Map = 192,
  Advise = 220,
  Futex = 240,
  SetAffinity = 241,
  GetAffinity = 242,
  ExitProcess = 248,
  Clock = 263,
  OpenAt = 322,
  ReadAt = 180,
  ProcessId = 20,
  Sync = 118,
  MakeFolderAt = 323,
  RemoveAt = 328,
  RenameAt = 329,
  Poll = 336,
  FlushCache = 0xF0002,
#elif defined(__aarch64__) || defined(__riscv) || defined(__hexagon__)
  OpenAt = 56,
  Close = 57,
  Seek = 62,
  Read = 63,
  Write = 64,
  ExitThread = 93,
  ExitProcess = 94,
  SetAffinity = 122,
  GetAffinity = 123,
  Yield = 124,
  SignalAction = 134,
  SignalMask = 135,
  SystemInfo = 179,
  Unmap = 215,
  Clone = 220,
  Map = 222,
  Protect = 226,
  Advise = 233,
  ReadAt = 67,
  ProcessId = 172,
  Sync = 82,
  MakeFolderAt = 34,
  RemoveAt = 35,
#if defined(__riscv)
  ProbeHardware = 258,
  FlushCache = 259,
  RenameAt = 276,
#else
  RenameAt = 38,
#endif
#if defined(__riscv) && __riscv_xlen == 32
  Clock = 403,
  Futex = 422,
  Poll = 414, // This port has only the calls with 64-bit times.
#else
  Futex = 98,
  Clock = 113,
  Poll = 73,
#endif
#else
#error "The runtime supports x86-64, AArch64, 32-bit Arm, RISC-V and Hexagon."
#endif
};

inline long systemCallWords(Call call, long a = 0, long b = 0, long c = 0, long d = 0, long e = 0,
                            long f = 0) {
  long number = static_cast<long>(call);
#if defined(__x86_64__)
  register long r10 asm("r10") = d, r8 asm("r8") = e, r9 asm("r9") = f;
  asm volatile("syscall"
               : "+a"(number)
               : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
               : "rcx", "r11", "memory");
  return number;
#elif defined(__aarch64__)
  register long x8 asm("x8") = number, x0 asm("x0") = a, x1 asm("x1") = b, x2 asm("x2") = c,
                   x3 asm("x3") = d, x4 asm("x4") = e, x5 asm("x5") = f;
  asm volatile("svc 0"
               : "+r"(x0)
               : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
               : "memory");
  return x0;
#elif defined(__arm__)
  // Thumb code keeps its frame pointer in r7, so that register cannot be named as an operand.
  register long r0 asm("r0") = a, r1 asm("r1") = b, r2 asm("r2") = c, r3 asm("r3") = d,
                   r4 asm("r4") = e, r5 asm("r5") = f, r6 asm("r6") = number;
  asm volatile("mov ip, r7\n mov r7, r6\n svc 0\n mov r7, ip"
               : "+r"(r0)
               : "r"(r1), "r"(r2), "r"(r3), "r"(r4), "r"(r5), "r"(r6)
               : "ip", "memory");
  return r0;
#elif defined(__hexagon__)
  register long r6 asm("r6") = number, r0 asm("r0") = a, r1 asm("r1") = b, r2 asm("r2") = c,
                   r3 asm("r3") = d, r4 asm("r4") = e, r5 asm("r5") = f;
  asm volatile("trap0(#1)"
               : "+r"(r0)
               : "r"(r6), "r"(r1), "r"(r2), "r"(r3), "r"(r4), "r"(r5)
               : "memory");
  return r0;
#else
  register long a7 asm("a7") = number, a0 asm("a0") = a, a1 asm("a1") = b, a2 asm("a2") = c,
                   a3 asm("a3") = d, a4 asm("a4") = e, a5 asm("a5") = f;
  asm volatile("ecall"
               : "+r"(a0)
               : "r"(a7), "r"(a1), "r"(a2), "r"(a3), "r"(a4), "r"(a5)
               : "memory");
  return a0;
#endif
}

/// The result, or a negative errno. Each argument is an integer or a pointer of at most one word.
template <typename... Arguments>
long systemCall(Call call, Arguments... arguments) {
  return systemCallWords(call, (long)arguments...);
}

template <typename... Arguments>
long callUntilUninterrupted(Call call, Arguments... arguments) {
  constexpr long kInterrupted = -4;
  long result = kInterrupted;
  while (result == kInterrupted)
    result = systemCall(call, arguments...);
  return result;
}

/// Seconds and nanoseconds, as the calls above take them.
#if defined(__arm__) || defined(__hexagon__)
using KernelTime = int32_t[2];
#else
using KernelTime = int64_t[2];
#endif

} // namespace wherry::platform
