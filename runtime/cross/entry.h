// The first instructions of a program. They call wherry_start with the stack as the kernel left it:
// the count of arguments, the arguments, the environment and the auxiliary vector. One file of a
// program includes this.
#pragma once

extern "C" [[noreturn]] void wherry_start(long* stack);

// The program's own main, by a name that C++ lets us call.
int programMain(int count, char** arguments) asm("main");

asm(".pushsection .text._start, \"ax\"\n .globl _start\n .type _start, %function\n .p2align 2\n"
#if defined(__x86_64__)
    "_start: xor %ebp, %ebp\n mov %rsp, %rdi\n and $-16, %rsp\n call wherry_start\n"
#elif defined(__aarch64__)
    "_start: mov x29, #0\n mov x30, #0\n mov x0, sp\n b wherry_start\n"
#elif defined(__arm__)
    "_start: mov lr, #0\n mov r0, sp\n b wherry_start\n"
#elif defined(__hexagon__)
    "_start: r0 = r29\n r29 = and(r29, #-8)\n jump wherry_start\n"
#else
    "_start: li ra, 0\n mv a0, sp\n tail wherry_start\n"
#endif
    ".popsection");
