// All that the runtime and the device server ask of an operating system. It includes no system
// header, so that clang alone can build it for any target.
#pragma once

#include <stddef.h>
#include <stdint.h>

namespace wherry::platform {

/// Calls that can fail return a negative errno. This gives its meaning: "permission denied".
const char* errorText(long result);

// ---- Memory, in whole pages.

enum Access { kNoAccess = 0, kRead = 1, kWrite = 2, kExecute = 4 };

size_t pageBytes();

/// Zeroed, writable memory, or null. Large blocks are aligned to huge pages, and ask for them.
void* allocatePages(size_t bytes);
/// The same without asking, so that it costs only the small pages that are touched.
void* allocateSmallPages(size_t bytes);
/// Asks for huge pages wherever a whole one fits.
void preferHugePages(void* pages, size_t bytes);
/// `bytes` is as it was given to either. Null is allowed.
void freePages(void* pages, size_t bytes);
long protectPages(void* pages, size_t bytes, int access);

/// Makes instructions that were written as data safe to run.
void flushInstructions(void* begin, size_t bytes);

// ---- Files and streams.

constexpr int kStandardInput = 0;
constexpr int kStandardOutput = 1;
constexpr int kStandardError = 2;

/// A descriptor.
long openToRead(const char* path);
void close(int file);
/// How many bytes were moved, which may be fewer than asked; reading gives 0 at the end.
long read(int file, void* data, size_t bytes);
long write(int file, const void* data, size_t bytes);
long readAt(int file, void* data, size_t bytes, size_t offset);
/// 0 once all is written.
inline long writeWhole(int file, const void* data, size_t bytes) {
  constexpr long kNoRoom = -28; // ENOSPC
  for (size_t done = 0; done < bytes;) {
    long written = write(file, static_cast<const char*>(data) + done, bytes - done);
    if (written <= 0)
      return written < 0 ? written : kNoRoom;
    done += written;
  }
  return 0;
}
/// Leaves the position at the start. Fails on what has no size, such as a pipe or a folder.
int64_t fileSize(int file);

/// Empties any file that is there. New files and folders are for their owner alone.
long createFile(const char* path);
long makeFolder(const char* path);
long renameFile(const char* from, const char* to);
long removeFile(const char* path);
long syncFile(int file);

/// Whether a read would return at once, after waiting at most this long.
bool waitReadable(int file, int milliseconds);
/// Returns when the other end has closed, whatever is still unread.
void waitForHangUp(int file);

/// A private mapping of part of a file, or null. If `at` is not null, it replaces the pages there.
void* mapFile(int file, size_t offset, size_t bytes, int access, void* at);
void unmapFile(void* pages, size_t bytes);

// ---- Threads and time.

using Thread = uintptr_t;

bool startThread(Thread& thread, void* (*body)(void*), void* argument);
void joinThread(Thread thread);
void yield();

/// Sleeps if `*word` is `value`, until wakeAll(word). It may also return for no reason.
void waitWhileEqual(uint32_t* word, uint32_t value);
void wakeAll(uint32_t* word);

/// Keeps this thread, and those that it starts later, on the cores whose bits are set.
long setAffinity(uint64_t cores);
/// The first 64 cores that this thread may run on.
uint64_t affinity();

/// On a clock that never steps.
uint64_t nanoseconds();

long processId();
[[noreturn]] void exitProcess(int status);

// ---- The system's libraries, which stay open: drivers leave threads and exit handlers behind.

/// Null, with a `cause` that lasts until the next call, if it cannot be opened.
void* openLibrary(const char* path, const char*& cause);
void* findSymbol(void* library, const char* name);

/// Null if the variable is unset or empty.
const char* variable(const char* name);

// ---- The machine.

/// What the affinity mask and a container's quota leave to this process; at least 1.
uint32_t coreCount();
uint64_t memoryBytes();

} // namespace wherry::platform
