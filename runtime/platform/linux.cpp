// Memory, threads, time and facts about the machine.
#include "runtime/divide.h"
#include "runtime/platform/libc.h"
#include "runtime/platform/platform.h"
#include "runtime/platform/syscall.h"

#if defined(__SANITIZE_THREAD__)
#define WHERRY_THREAD_SANITIZER
#elif defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define WHERRY_THREAD_SANITIZER
#endif
#endif

#ifdef WHERRY_THREAD_SANITIZER
extern "C" void* mmap(void* at, size_t bytes, int access, int flags, int file, long offset);
#endif

namespace wherry::platform {
namespace {

constexpr int kMapPrivate = 0x02, kMapFixed = 0x10, kMapAnonymous = 0x20;
constexpr int kAdviseHugePages = 14;
constexpr int kFutexWaitPrivate = 128, kFutexWakePrivate = 129;

constexpr size_t kHugePageBytes = 2 << 20;

bool wantsHugePages(size_t bytes) { return bytes >= kHugePageBytes / 2; }

size_t reservedBytes(size_t bytes) {
  size_t unit = wantsHugePages(bytes) ? kHugePageBytes : pageBytes();
  return ((bytes ? bytes : 1) + unit - 1) & -unit;
}

char* mapPages(void* at, size_t bytes, int access, int flags, int file, size_t offset) {
#ifdef WHERRY_THREAD_SANITIZER
  // Unless it hears of new pages, their last owner's accesses look like races.
  void* pages = mmap(at, bytes, access, flags, file, static_cast<long>(offset));
  return reinterpret_cast<intptr_t>(pages) == -1 ? nullptr : static_cast<char*>(pages);
#endif
  // 32-bit kernels count the offset in units of 4096 bytes.
  size_t position = sizeof(long) == 4 ? offset / 4096 : offset;
  long result = systemCall(Call::Map, at, bytes, access, flags, file, position);
  return result < 0 && result > -4096 ? nullptr : reinterpret_cast<char*>(result);
}

/// The whole cores in the control group's "QUOTA PERIOD", rounded up, or 0 if there is no quota.
uint32_t coreQuota() {
  long file = openToRead("/sys/fs/cgroup/cpu.max");
  if (file < 0)
    return 0;
  char text[20] = {};
  read(file, text, sizeof text - 1);
  close(file);
  uint32_t numbers[2] = {};
  const char* at = text;
  for (uint32_t& number : numbers) {
    for (; *at >= '0' && *at <= '9'; ++at)
      number = number * 10 + (*at - '0');
    at += *at == ' ';
  }
  return numbers[1] ? runtime::divide(numbers[0] + numbers[1] - 1, numbers[1]).quotient : 0;
}

struct CoreSet {
  uint64_t words[16] = {};
};

CoreSet allowedCores() {
  CoreSet set;
  systemCall(Call::GetAffinity, 0, sizeof set, &set);
  return set;
}

} // namespace

size_t pageBytes() {
  size_t bytes = libcAuxiliaryValue(kAuxiliaryPageSize);
  return bytes ? bytes : 4096;
}

void* allocateSmallPages(size_t bytes) {
  if (bytes > PTRDIFF_MAX)
    return nullptr;
  size_t size = reservedBytes(bytes);
  size_t slack = wantsHugePages(bytes) ? kHugePageBytes : 0;
  char* pages = mapPages(nullptr, size + slack, kRead | kWrite, kMapPrivate | kMapAnonymous, -1, 0);
  if (!pages || !slack)
    return pages;

  size_t before = -reinterpret_cast<uintptr_t>(pages) & (kHugePageBytes - 1);
  if (before)
    systemCall(Call::Unmap, pages, before);
  systemCall(Call::Unmap, pages + before + size, slack - before);
  return pages + before;
}

void preferHugePages(void* pages, size_t bytes) {
  systemCall(Call::Advise, pages, bytes, kAdviseHugePages);
}

void* allocatePages(size_t bytes) {
  void* pages = allocateSmallPages(bytes);
  if (pages && wantsHugePages(bytes))
    preferHugePages(pages, reservedBytes(bytes));
  return pages;
}

void freePages(void* pages, size_t bytes) {
  if (pages)
    systemCall(Call::Unmap, pages, reservedBytes(bytes));
}

long protectPages(void* pages, size_t bytes, int access) {
  return systemCall(Call::Protect, pages, bytes, access);
}

void flushInstructions([[maybe_unused]] void* begin, [[maybe_unused]] size_t bytes) {
#if defined(__aarch64__)
  uint64_t cacheType = 0;
  asm volatile("mrs %0, ctr_el0" : "=r"(cacheType));
  uintptr_t first = reinterpret_cast<uintptr_t>(begin), end = first + bytes;
  uintptr_t dataLine = 4 << (cacheType >> 16 & 15), codeLine = 4 << (cacheType & 15);
  for (uintptr_t at = first & -dataLine; at < end; at += dataLine)
    asm volatile("dc cvau, %0" : : "r"(at) : "memory");
  asm volatile("dsb ish" : : : "memory");
  for (uintptr_t at = first & -codeLine; at < end; at += codeLine)
    asm volatile("ic ivau, %0" : : "r"(at) : "memory");
  asm volatile("dsb ish\n isb" : : : "memory");
#elif defined(__arm__) || defined(__riscv)
  systemCall(Call::FlushCache, begin, static_cast<char*>(begin) + bytes, 0);
#endif
}

void* mapFile(int file, size_t offset, size_t bytes, int access, void* at) {
  return mapPages(at, bytes, access, kMapPrivate | (at ? kMapFixed : 0), file, offset);
}

void unmapFile(void* pages, size_t bytes) { systemCall(Call::Unmap, pages, bytes); }

bool startThread(Thread& thread, void* (*body)(void*), void* argument) {
  return libcCreateThread(&thread, nullptr, body, argument) == 0;
}

void joinThread(Thread thread) { libcJoinThread(thread, nullptr); }

void yield() { systemCall(Call::Yield); }

void waitWhileEqual(uint32_t* word, uint32_t value) {
  systemCall(Call::Futex, word, kFutexWaitPrivate, value, 0);
}

void wakeAll(uint32_t* word) { systemCall(Call::Futex, word, kFutexWakePrivate, INT32_MAX); }

long setAffinity(uint64_t cores) { return systemCall(Call::SetAffinity, 0, sizeof cores, &cores); }

uint64_t affinity() { return allowedCores().words[0]; }

uint64_t nanoseconds() {
  KernelTime time = {};
  constexpr int kMonotonic = 1;
  systemCall(Call::Clock, kMonotonic, time);
  return static_cast<uint64_t>(time[0]) * 1000000000 + static_cast<uint32_t>(time[1]);
}

long processId() { return systemCall(Call::ProcessId); }

void exitProcess(int status) {
  for (;;)
    systemCall(Call::ExitProcess, status);
}

uint32_t coreCount() {
  uint32_t count = 0;
  for (uint64_t word : allowedCores().words)
    for (; word; word &= word - 1)
      ++count;
  uint32_t quota = coreQuota();
  if (quota && quota < count)
    count = quota;
  return count ? count : 1;
}

uint64_t memoryBytes() {
  struct {
    unsigned long uptime, loads[3], total, otherSizes[5];
    uint16_t processes, padding;
    unsigned long high[2];
    uint32_t unit;
    char reserved[20];
  } info = {};
  systemCall(Call::SystemInfo, &info);
  return static_cast<uint64_t>(info.total) * info.unit;
}

} // namespace wherry::platform
