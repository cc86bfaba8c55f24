// The little of a C library that the runtime and the server use. With it they make a static
// program, which runs under an emulator with no sysroot, and on a board whose C library is not
// glibc.
#include "runtime/cross/entry.h"
#include "runtime/platform/libc.h"
#include "runtime/platform/platform.h"
#include "runtime/platform/syscall.h"

namespace wherry::platform {
namespace {

const char* const* environment;
const unsigned long* auxiliaryVector;

/// Below the size that asks for huge pages.
constexpr size_t kStackBytes = 896 << 10;

/// Lies at the top of a thread's stack, so that the new thread finds it at its stack pointer.
struct alignas(16) ThreadRecord {
  void* (*body)(void*);
  void* argument;
  /// The kernel clears this, and wakes its waiters, once the thread has left its stack.
  uint32_t id;
};

} // namespace

extern "C" [[noreturn]] void wherry_thread_main(ThreadRecord* record) {
  record->body(record->argument);
  for (;;)
    systemCall(Call::ExitThread, 0);
}

// Architectures disagree on whether the fourth or the fifth argument is the word to clear.
extern "C" long wherry_clone(long flags, ThreadRecord* stack, uint32_t* id, uint32_t* clear,
                             uint32_t* clearToo);

asm(".pushsection .text.wherry_clone, \"ax\"\n .type wherry_clone, %function\n .p2align 2\n"
    "wherry_clone:\n"
#if defined(__x86_64__)
    "mov %rcx, %r10\n mov $56, %eax\n syscall\n test %rax, %rax\n jz 1f\n ret\n"
    "1: mov %rsp, %rdi\n call wherry_thread_main\n"
#elif defined(__aarch64__)
    "mov x8, #220\n svc 0\n cbz x0, 1f\n ret\n"
    "1: mov x0, sp\n b wherry_thread_main\n"
#elif defined(__arm__)
    "push {r4, r7}\n ldr r4, [sp, #8]\n mov r7, #120\n svc 0\n cbz r0, 1f\n pop {r4, r7}\n bx lr\n"
    "1: mov r0, sp\n b wherry_thread_main\n"
#elif defined(__hexagon__)
    "r6 = #220\n trap0(#1)\n p0 = cmp.eq(r0, #0)\n if (!p0) jumpr r31\n"
    "r0 = r29\n jump wherry_thread_main\n"
#else
    "li a7, 220\n ecall\n beqz a0, 1f\n ret\n"
    "1: mv a0, sp\n tail wherry_thread_main\n"
#endif
    ".popsection");

int libcCreateThread(uintptr_t* thread, const void*, void* (*body)(void*), void* argument) {
  // Share memory, folders, files, signal handlers, process and semaphores; set and clear the id.
  constexpr long kAsThread =
      0x100 | 0x200 | 0x400 | 0x800 | 0x10000 | 0x40000 | 0x100000 | 0x200000;
  char* stack = static_cast<char*>(allocatePages(kStackBytes));
  if (!stack)
    return 1;
  protectPages(stack, pageBytes(), kNoAccess);
  ThreadRecord* record = reinterpret_cast<ThreadRecord*>(stack + kStackBytes) - 1;
  *record = {body, argument, 0};
  if (wherry_clone(kAsThread, record, &record->id, &record->id, &record->id) < 0) {
    freePages(stack, kStackBytes);
    return 1;
  }
  *thread = reinterpret_cast<uintptr_t>(record);
  return 0;
}

int libcJoinThread(uintptr_t thread, void**) {
  constexpr int kFutexWaitShared = 0;
  auto* record = reinterpret_cast<ThreadRecord*>(thread);
  while (uint32_t id = __atomic_load_n(&record->id, __ATOMIC_ACQUIRE))
    systemCall(Call::Futex, &record->id, kFutexWaitShared, id, 0);
  freePages(reinterpret_cast<char*>(record + 1) - kStackBytes, kStackBytes);
  return 0;
}

unsigned long libcAuxiliaryValue(unsigned long key) {
  for (const unsigned long* entry = auxiliaryVector; entry[0]; entry += 2)
    if (entry[0] == key)
      return entry[1];
  return 0;
}

const char* libcEnvironmentValue(const char* name) {
  for (const char* const* entry = environment; *entry; ++entry) {
    size_t at = 0;
    while (name[at] && name[at] == (*entry)[at])
      ++at;
    if (!name[at] && (*entry)[at] == '=')
      return *entry + at + 1;
  }
  return nullptr;
}

void* libcOpenLibrary(const char*, int) { return nullptr; }
void* libcFindSymbol(void*, const char*) { return nullptr; }
char* libcLoaderError() {
  static char cause[] = "this server is static, as it is under an emulator or without glibc";
  return cause;
}

} // namespace wherry::platform

extern "C" {

void wherry_start(long* stack) {
  long* environment = stack + stack[0] + 2;
  wherry::platform::environment = reinterpret_cast<char**>(environment);
  while (*environment)
    ++environment;
  wherry::platform::auxiliaryVector = reinterpret_cast<unsigned long*>(environment + 1);
  wherry::platform::exitProcess(programMain(stack[0], reinterpret_cast<char**>(stack + 1)));
}

} // extern "C"
