// The part of platform.h that the thread pool needs, on QuRT, the DSP's kernel.
#include "runtime/drivers/fastrpc/dsp/system.h"

#include "runtime/drivers/fastrpc/protocol.h"
#include "runtime/platform/platform.h"

namespace wherry::dsp {
namespace {

size_t threadStackBytes;

/// The stack follows it, and grows down towards it from its far end.
struct alignas(fastrpc::kTensorAlign) ThreadRecord {
  void* (*body)(void*);
  void* argument;
  uint32_t id;
};

} // namespace

const char* missingImport() {
  const struct {
    bool present;
    const char* name;
  } imports[] = {{heapAllocate && heapFree, "__wrap_malloc"},
                 {createThread && awaitThread && exitThread, "qurt_thread_create"},
                 {futexWait && futexWake, "qurt_futex_wait"},
                 {openBuffer && findSymbol && closeLibrary, "dlopenbuf"}};
  for (auto [present, name] : imports)
    if (!present)
      return name;
  return nullptr;
}

void setThreadStack(size_t bytes) { threadStackBytes = bytes; }

} // namespace wherry::dsp

namespace wherry::platform {

// The DSP's heap has no pages: this aligns to a vector, and keeps the heap's own address before it.
void* allocatePages(size_t bytes) {
  constexpr size_t kAlign = fastrpc::kTensorAlign;
  void* block = bytes <= PTRDIFF_MAX ? dsp::heapAllocate(bytes + kAlign) : nullptr;
  if (!block)
    return nullptr;
  auto* memory = reinterpret_cast<void**>((reinterpret_cast<uintptr_t>(block) + kAlign) & -kAlign);
  memory[-1] = block;
  return __builtin_memset(static_cast<void*>(memory), 0, bytes);
}

void freePages(void* pages, size_t) {
  if (pages)
    dsp::heapFree(static_cast<void**>(pages)[-1]);
}

bool startThread(Thread& thread, void* (*body)(void*), void* argument) {
  auto* record = static_cast<dsp::ThreadRecord*>(
      allocatePages(sizeof(dsp::ThreadRecord) + dsp::threadStackBytes));
  if (!record)
    return false;
  *record = {body, argument};
  dsp::ThreadAttributes attributes = {.stackBytes = dsp::threadStackBytes, .stack = record + 1};
  if (dsp::thisThread && dsp::priorityOf)
    attributes.priority = dsp::priorityOf(dsp::thisThread());
  auto enter = [](void* self) {
    auto* started = static_cast<dsp::ThreadRecord*>(self);
    started->body(started->argument);
    dsp::exitThread(0);
  };
  if (dsp::createThread(&record->id, &attributes, enter, record) != 0) {
    freePages(record, 0);
    return false;
  }
  thread = reinterpret_cast<Thread>(record);
  return true;
}

void joinThread(Thread thread) {
  auto* record = reinterpret_cast<dsp::ThreadRecord*>(thread);
  int status = 0;
  dsp::awaitThread(record->id, &status);
  freePages(record, 0);
}

// The hardware threads are all alike.
long setAffinity(uint64_t) { return 0; }

// Each of our threads has a hardware thread to itself.
void yield() {}

// The pool reads the clock only to end a spin, and a spinning thread takes issue slots from those
// that work. So every reading is later than any deadline, and a thread sleeps after a short spin.
uint64_t nanoseconds() { return UINT64_MAX; }

void waitWhileEqual(uint32_t* word, uint32_t value) { dsp::futexWait(word, value); }

void wakeAll(uint32_t* word) { dsp::futexWake(word, INT32_MAX); }

} // namespace wherry::platform
