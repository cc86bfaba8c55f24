// A mock of libcdsprpc.so. It runs the library that a URI names under qemu-hexagon, and aborts on
// any call that breaks a rule of FastRPC's inc/remote.h or inc/rpcmem.h. Handles and the domain
// live and die as in src/fastrpc_apps_user.c, and where releases differ it is the less forgiving
// one. Its definitions are written from those files, apart from the driver's.
//
//   DOUBLE_VERSION   the DSP's version (73), or 0 for a device that lacks the query
//   DOUBLE_FAULT     refuse-domain, signed-only, no-device or no-memory
//   DOUBLE_RESTART   the DSP restarts just before the invocation of this number, from 1
//   DOUBLE_LACKS     a function that the DSP's system does not have
//   DOUBLE_FAILS     one that fails once in each domain, after DOUBLE_SPARED calls (0)
//   DOUBLE_LOG       a file to append events to
#include "tests/hexagon/wire.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <map>
#include <mutex>
#include <sstream>
#include <string>
#include <vector>

union RemoteArg {
  struct {
    void* pv;
    size_t nLen;
  } buf;
  uint64_t h64;
};

namespace {

using namespace wherry::test;

constexpr int kConnectionReset = 104, kConnectionRefused = 0x72, kUnknownRequest = 0x6C,
              kBadParameter = 0x0E, kBadHandle = 0x2C;

struct State {
  std::mutex mutex;
  bool unsignedDomain = false;
  pid_t dsp = 0;
  int line = -1;
  bool loaded = false;
  int invocations = 0;
  /// The DSP's own handle for each of ours.
  std::map<uint64_t, uint64_t> handles;
  uint64_t lastHandle = 0x1000;
  std::map<const char*, size_t> shared;
};

/// Never destroyed, since a server may exit while a call is under way.
State& state() {
  static auto* all = new State;
  return *all;
}

std::string setting(const char* name, const char* otherwise = "") {
  const char* value = getenv(name);
  return value ? value : otherwise;
}

bool fault(const char* name) { return setting("DOUBLE_FAULT") == name; }

void require(bool rule, const char* what) {
  if (rule)
    return;
  fprintf(stderr, "the FastRPC mock requires that %s\n", what);
  abort();
}

void note(const std::string& event) {
  std::ofstream(setting("DOUBLE_LOG", "/dev/null"), std::ios::app) << event << "\n";
}

bool put(const void* data, size_t bytes) {
  return !bytes || send(state().line, data, bytes, MSG_NOSIGNAL) == static_cast<ssize_t>(bytes);
}

bool get(void* data, size_t bytes) {
  return !bytes || recv(state().line, data, bytes, MSG_WAITALL) == static_cast<ssize_t>(bytes);
}

void startDsp() {
  int ends[2];
  require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0, "a socket can be made");
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], 0);
  posix_spawn_file_actions_addopen(&actions, 1, setting("DOUBLE_LOG", "/dev/null").c_str(),
                                   O_WRONLY | O_APPEND | O_CREAT, 0600);
  std::string words[] = {"qemu-hexagon", DSP_PROCESS, setting("DOUBLE_LACKS"),
                         setting("DOUBLE_FAILS"), setting("DOUBLE_SPARED", "0")};
  char* command[std::size(words) + 1] = {};
  for (size_t at = 0; at < std::size(words); ++at)
    command[at] = words[at].data();
  require(posix_spawnp(&state().dsp, command[0], &actions, nullptr, command, environ) == 0,
          "qemu-hexagon is installed");
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  state().line = ends[0];
  note("domain");
}

/// domain_deinit.
void stopDsp() {
  kill(state().dsp, SIGKILL);
  waitpid(state().dsp, nullptr, 0);
  close(state().line);
  state().dsp = 0;
  state().loaded = false;
  state().handles.clear();
}

/// Where the device's maker has put the DSP's own libraries.
constexpr const char* kSystemFolder = "/vendor/dsp/cdsp";

/// As apps_std_fopen_with_env in src/apps_std_imp.c has them. In 2019's releases a variable takes
/// the place of the system's folders.
std::vector<std::string> searchedFolders() {
  std::istringstream list(
      setting("DSP_LIBRARY_PATH", setting("ADSP_LIBRARY_PATH", kSystemFolder).c_str()));
  std::vector<std::string> folders;
  for (std::string folder; std::getline(list, folder, ';');)
    folders.push_back(folder);
  return folders;
}

std::string findLibrary(const std::string& name) {
  std::vector<std::string> folders = searchedFolders();
  if (std::ranges::find(folders, kSystemFolder) == folders.end())
    return {}; // What it depends on is there.
  for (std::string& folder : folders)
    if (std::ifstream file{folder.append("/").append(name)})
      return (std::ostringstream() << file.rdbuf()).str();
  return {};
}

int transact(uint64_t handle, uint32_t scalars, RemoteArg* arguments) {
  uint32_t inputs = inputsOf(scalars), buffers = inputs + outputsOf(scalars);
  Invocation invocation = {handle, scalars, 0};
  bool alive = put(&invocation, sizeof invocation);
  for (uint32_t at = 0; at < buffers; ++at) {
    require(arguments[at].buf.nLen <= INT32_MAX, "a buffer is under 2 GiB");
    require(arguments[at].buf.pv || !arguments[at].buf.nLen, "a buffer with bytes has an address");
    uint32_t length = arguments[at].buf.nLen;
    alive = alive && put(&length, sizeof length);
  }
  for (uint32_t at = 0; at < inputs; ++at)
    alive = alive && put(arguments[at].buf.pv, arguments[at].buf.nLen);
  RemoteArg* handles = arguments + buffers;
  for (uint32_t at = 0; at < inputHandlesOf(scalars); ++at)
    alive = alive && put(&handles++->h64, 8);
  int result = 0;
  alive = alive && get(&result, sizeof result);
  for (uint32_t at = inputs; at < buffers; ++at)
    alive = alive && get(arguments[at].buf.pv, arguments[at].buf.nLen);
  for (uint32_t at = 0; at < outputHandlesOf(scalars); ++at)
    alive = alive && get(&handles++->h64, 8);
  return alive ? result : kConnectionReset;
}

int loadLibrary(const std::string& uri) {
  size_t question = uri.find('?'), ampersand = uri.find('&');
  require(uri.starts_with("file:///") && question < ampersand &&
              uri.ends_with("&_modver=1.0&_dom=cdsp"),
          "a URI is file:///LIBRARY?SYMBOL&_modver=1.0&_dom=cdsp");
  std::string library = findLibrary(uri.substr(8, question - 8));
  if (library.empty())
    return static_cast<int>(kDspCannotLoad);
  std::string entry = uri.substr(question + 1, ampersand - question - 1);
  entry.resize(64);
  Invocation invocation = {0, 0, static_cast<uint32_t>(library.size())};
  int result = kConnectionReset;
  if (put(&invocation, sizeof invocation) && put(library.data(), library.size()) &&
      put(entry.data(), entry.size()))
    get(&result, sizeof result);
  return result;
}

/// The block of shared memory in which a buffer starts, or an empty one.
std::string_view blockOf(const RemoteArg& argument) {
  const auto* data = static_cast<const char*>(argument.buf.pv);
  auto next = state().shared.upper_bound(data);
  if (next == state().shared.begin())
    return {};
  auto [start, bytes] = *--next;
  return data < start + bytes ? std::string_view(start, bytes) : std::string_view();
}

} // namespace

extern "C" {

int remote_session_control(uint32_t request, void* data, uint32_t bytes) {
  std::scoped_lock lock(state().mutex);
  require(request == 2 && bytes == 8, "the session request is for an unsigned domain");
  const auto* fields = static_cast<const int*>(data);
  require(fields[0] == 3 && fields[1] == 1, "it turns that on for the compute DSP");
  state().unsignedDomain = true;
  return 0;
}

int remote_handle_control(uint32_t request, void* data, uint32_t bytes) {
  require(request == 2 && bytes == 12, "the control request is for a capability");
  auto* fields = static_cast<uint32_t*>(data);
  require(fields[0] == 3 && (fields[1] == 1 || fields[1] == 6), "it asks about the compute DSP");
  uint32_t version = std::stoul(setting("DOUBLE_VERSION", "73"), nullptr, 16);
  if (fault("no-device"))
    return kConnectionRefused;
  if (!version)
    return kUnknownRequest;
  fields[2] = fields[1] == 6 ? 0x8C00 | version : !fault("signed-only");
  return 0;
}

int remote_handle64_open(const char* uri, uint64_t* handle) {
  std::scoped_lock lock(state().mutex);
  require(state().unsignedDomain, "an unsigned domain is asked for before the first open");
  if (fault("refuse-domain") || fault("signed-only") || fault("no-device"))
    return kConnectionRefused;
  if (!state().dsp)
    startDsp();
  int result = state().loaded ? 0 : loadLibrary(uri);
  state().loaded = !result;
  int length = static_cast<int>(strlen(uri)) + 1;
  RemoteArg arguments[3] = {{{&length, 4}}, {{const_cast<char*>(uri), strlen(uri) + 1}}};
  result = result ? result : transact(0, 0x00020001, arguments);
  if (!result)
    state().handles[*handle = ++state().lastHandle] = arguments[2].h64;
  else if (result == kConnectionReset && state().handles.empty())
    stopDsp();
  return result;
}

int remote_handle64_invoke(uint64_t handle, uint32_t scalars, RemoteArg* arguments) {
  std::scoped_lock lock(state().mutex);
  // A handle that has gone names no domain, which is_process_exiting takes for no error.
  if (!state().handles.contains(handle))
    return 0;
  require(scalars >> 29 == 0 && methodOf(scalars) >= 2 && methodOf(scalars) <= 30,
          "a method is numbered from 2 to 30, with no attributes");
  size_t copied = 0;
  for (uint32_t at = 0; at < inputsOf(scalars) + outputsOf(scalars); ++at) {
    auto [data, bytes] = arguments[at].buf;
    std::string_view block = blockOf(arguments[at]);
    copied += block.empty() ? bytes : 0;
    require(block.empty() || data == block.data(),
            "shared memory is passed from its start, as Linux's driver needed until 2025");
    if (!block.empty() && bytes > block.size())
      return kBadParameter;
  }
  note("invoke " + std::to_string(methodOf(scalars)) + " copying " + std::to_string(copied));
  if (std::to_string(++state().invocations) == setting("DOUBLE_RESTART")) {
    kill(state().dsp, SIGKILL);
    shutdown(state().line, SHUT_RDWR);
  }
  return transact(state().handles[handle], scalars, arguments);
}

int remote_handle64_close(uint64_t handle) {
  std::scoped_lock lock(state().mutex);
  if (!state().handles.contains(handle))
    return kBadHandle;
  // The last handle takes the domain with it, and the library on the DSP is not told.
  if (state().handles.size() == 1) {
    stopDsp();
    return 0;
  }
  // Any other goes on being counted unless the DSP confirms.
  RemoteArg argument = {.h64 = state().handles[handle]};
  int result = transact(0, 0x01000010, &argument);
  if (!result)
    state().handles.erase(handle);
  return result;
}

void* rpcmem_alloc(int heap, uint32_t flags, int bytes) {
  std::scoped_lock lock(state().mutex);
  require(heap == 25 && flags == 1 && bytes > 0, "memory is cached, from the system's heap");
  if (fault("no-memory"))
    return nullptr;
  auto* memory = static_cast<char*>(aligned_alloc(4096, (bytes + size_t{4095}) & -4096));
  memset(memory, 0xA5, bytes);
  state().shared[memory] = bytes;
  note("rpcmem_alloc");
  return memory;
}

void rpcmem_free(void* memory) {
  std::scoped_lock lock(state().mutex);
  require(state().shared.erase(static_cast<char*>(memory)), "what is freed came from rpcmem_alloc");
  note("rpcmem_free");
  free(memory);
}

} // extern "C"
