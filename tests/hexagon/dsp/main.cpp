// Serves invocations on standard input. As on a DSP, a call's buffers are mapped only while it
// lasts, its inputs cannot be written, and its outputs start as rubbish.
#include "tests/hexagon/dsp/process.h"
#include "tests/hexagon/wire.h"

namespace wherry::test {
namespace {

union RemoteArg {
  struct {
    void* pv;
    size_t nLen;
  } buf;
  uint64_t h64;
};
static_assert(sizeof(RemoteArg) == 8);

using Entry = int (*)(uint64_t handle, uint32_t scalars, RemoteArg* arguments);

template <typename Byte, typename Move>
void moveAll(Move move, Byte* data, size_t bytes) {
  for (long step = 0; bytes; data += step, bytes -= step) {
    step = move(platform::kStandardInput, data, bytes);
    if (step <= 0)
      platform::exitProcess(0);
  }
}
void get(void* data, size_t bytes) { moveAll(platform::read, static_cast<char*>(data), bytes); }
void put(const void* data, size_t bytes) {
  moveAll(platform::write, static_cast<const char*>(data), bytes);
}

Entry load(size_t bytes) {
  auto* file = static_cast<char*>(platform::allocatePages(bytes + 64));
  get(file, bytes + 64);
  void* library = loadLibrary(file, bytes);
  void* entry = library ? librarySymbol(library, file + bytes) : nullptr;
  uint32_t result = entry ? 0 : library ? kDspNoSuchSymbol : kDspCannotLoad;
  put(&result, sizeof result);
  return reinterpret_cast<Entry>(entry);
}

void invoke(Entry entry, uint64_t handle, uint32_t scalars) {
  RemoteArg arguments[540] = {};
  uint32_t inputs = inputsOf(scalars), buffers = inputs + outputsOf(scalars);
  for (uint32_t at = 0; at < buffers; ++at)
    get(&arguments[at].buf.nLen, 4);
  for (uint32_t at = 0; at < buffers; ++at) {
    auto& [data, bytes] = arguments[at].buf;
    data = bytes ? platform::allocatePages(bytes) : nullptr;
    if (at >= inputs) {
      __builtin_memset(data, 0xA5, bytes);
    } else if (bytes) {
      get(data, bytes);
      platform::protectPages(data, bytes, platform::kRead);
    }
  }
  RemoteArg* handles = arguments + buffers;
  for (uint32_t at = 0; at < inputHandlesOf(scalars); ++at)
    get(&handles++->h64, 8);

  int result = entry(handle, scalars, arguments);
  put(&result, sizeof result);
  for (uint32_t at = 0; at < buffers; ++at) {
    auto [data, bytes] = arguments[at].buf;
    if (at >= inputs)
      put(data, bytes);
    if (bytes)
      platform::protectPages(data, bytes, platform::kNoAccess);
  }
  for (uint32_t at = 0; at < outputHandlesOf(scalars); ++at)
    put(&handles++->h64, 8);
}

} // namespace
} // namespace wherry::test

extern "C" int main(int count, char** arguments) {
  using namespace wherry::test;
  require(count == 4, "it is told what the system lacks, what fails, and when");
  setFaults(arguments[1], arguments[2], arguments[3]);
  for (Entry entry = nullptr;;) {
    Invocation invocation = {};
    get(&invocation, sizeof invocation);
    require(invocation.libraryBytes || entry, "a library is loaded");
    if (invocation.libraryBytes)
      entry = load(invocation.libraryBytes);
    else
      invoke(entry, invocation.handle, invocation.scalars);
  }
}
