// The DSP's system calls, on Linux's. Threads run on the very stacks that they are given, and the
// heap gives dirty memory that is aligned to eight bytes and no more.
#include "runtime/platform/syscall.h"
#include "tests/hexagon/dsp/process.h"

namespace wherry::test {

[[noreturn]] void runOnStack(void* argument, void (*body)(void*), char* top) asm("run_on_stack");
asm(".text\n run_on_stack: r29 = r2\n callr r1\n r0 = #0\n jumpr r0\n");

namespace {

constexpr int kUnits = 4;
constexpr char kUntouched = 0x5A;

const char *hidden, *failing;
uint32_t callsLeft;
uint32_t unitsHeld;
char lastName[64];

bool fails(const char* name) {
  return runtime::equal(name, failing) && __atomic_fetch_sub(&callsLeft, 1, __ATOMIC_SEQ_CST) == 0;
}

void* allocate(size_t bytes) {
  auto* block =
      static_cast<size_t*>(bytes < 1 << 28 ? platform::allocatePages(bytes + 8) : nullptr);
  if (!block)
    return nullptr;
  *block = bytes + 8;
  return __builtin_memset(block + 2, 0xA5, bytes < 4096 ? bytes : 4096);
}

void release(void* memory) {
  size_t* block = static_cast<size_t*>(memory) - 2;
  platform::freePages(block, *block);
}

struct Thread {
  platform::Thread handle;
  void (*body)(void*);
  void* argument;
  char* stack;
  uint32_t stackBytes;
};

int createThread(Thread** id, const uint32_t* attributes, void (*body)(void*), void* argument) {
  auto* thread = *id = static_cast<Thread*>(allocate(sizeof(Thread)));
  *thread = {0, body, argument, reinterpret_cast<char*>(attributes[7]), attributes[6]};
  require(attributes[4] >> 16 == 100, "a thread has its maker's priority");
  require((attributes[6] | attributes[7]) % 8 == 0, "a stack is aligned to eight bytes");
  __builtin_memset(thread->stack, kUntouched, thread->stackBytes);
  auto enter = [](void* self) -> void* {
    auto* started = static_cast<Thread*>(self);
    runOnStack(started->argument, started->body, started->stack + started->stackBytes);
  };
  note("thread with a stack of ", thread->stackBytes);
  return !platform::startThread(thread->handle, enter, thread);
}

void exitThread(int) { platform::systemCall(platform::Call::ExitThread, 0); }

int joinThread(Thread* thread, int*) {
  platform::joinThread(thread->handle);
  uint32_t spare = 0;
  while (spare < thread->stackBytes && thread->stack[spare] == kUntouched)
    ++spare;
  require(spare >= 64, "a thread stays inside its stack");
  note("joined a thread that used ", thread->stackBytes - spare);
  release(thread);
  return 0;
}

int thisThread() { return 7; }
int priorityOf(int) { return 100; }
int vectorUnits() { return kUnits << 8; }

int lockVectors(int mode) {
  require(mode == 1, "vectors have 128 bytes");
  if (fails("qurt_hvx_lock"))
    return 12;
  require(__atomic_add_fetch(&unitsHeld, 1, __ATOMIC_SEQ_CST) <= kUnits, "a vector unit is free");
  return 0;
}

int unlockVectors() {
  require(__atomic_fetch_sub(&unitsHeld, 1, __ATOMIC_SEQ_CST) > 0, "a vector unit is held");
  return 0;
}

void* openBuffer(const char* name, const char* bytes, int size, int flags) {
  require(flags == 2 && !runtime::equal(name, lastName), "a library is bound now, by a new name");
  runtime::Text(lastName).add(name);
  note("dlopenbuf");
  return loadLibrary(bytes, size);
}

int closeLibrary(void*) {
  note("dlclose");
  return 0;
}

const char* loaderError() { return "not laid out as the DSP's libraries are"; }

int requestPower(int clock, int bus, int) {
  if (fails("HAP_power_request"))
    return -1;
  note("vote for ", clock, " and ", bus);
  return 0;
}

template <typename Function>
void* address(Function* function) {
  return reinterpret_cast<void*>(function);
}

} // namespace

void setFaults(const char* lacks, const char* fails, const char* spared) {
  hidden = lacks;
  failing = fails;
  for (; *spared; ++spared)
    callsLeft = callsLeft * 10 + (*spared - '0');
}

void* systemSymbol(const char* name) {
  const struct {
    const char* name;
    void* function;
  } exports[] = {{"__wrap_malloc", address(allocate)},
                 {"__wrap_free", address(release)},
                 {"qurt_thread_create", address(createThread)},
                 {"qurt_thread_exit", address(exitThread)},
                 {"qurt_thread_join", address(joinThread)},
                 {"qurt_thread_get_id", address(thisThread)},
                 {"qurt_thread_get_priority", address(priorityOf)},
                 {"qurt_futex_wait", address(platform::waitWhileEqual)},
                 {"qurt_futex_wake", address(platform::wakeAll)},
                 {"qurt_hvx_get_units", address(vectorUnits)},
                 {"qurt_hvx_lock", address(lockVectors)},
                 {"qurt_hvx_unlock", address(unlockVectors)},
                 {"dlopenbuf", address(openBuffer)},
                 {"dlsym", address(librarySymbol)},
                 {"dlclose", address(closeLibrary)},
                 {"dlerror", address(loaderError)},
                 {"HAP_power_request", address(requestPower)}};
  for (const auto& entry : exports)
    if (runtime::equal(entry.name, name) && !runtime::equal(hidden, name))
      return entry.function;
  return nullptr;
}

} // namespace wherry::test
