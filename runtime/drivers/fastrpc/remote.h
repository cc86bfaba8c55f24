// FastRPC's interface, as far as we use it. Each definition names the file that gives it in
// Qualcomm's open-source FastRPC (github.com/qualcomm/fastrpc).
#pragma once

#include <stddef.h>
#include <stdint.h>

namespace wherry::fastrpc {

/// inc/remote.h: remote_arg. A call's are its input buffers, then its output buffers, then handles.
union Argument {
  struct {
    void* data;
    size_t bytes;
  } buffer;
  uint64_t handle;
};

/// inc/remote.h: REMOTE_SCALARS_MAKEX, the word that says which method and how many arguments.
constexpr uint32_t scalars(uint32_t method, uint32_t inputs, uint32_t outputs,
                           uint32_t inputHandles = 0, uint32_t outputHandles = 0) {
  return method << 24 | inputs << 16 | outputs << 8 | inputHandles << 4 | outputHandles;
}

/// src/mod_table.c: what FastRPC itself calls when a handle is opened and closed.
constexpr uint32_t kOpen = scalars(0, 2, 0, 0, 1), kClose = scalars(1, 0, 0, 1, 0);

/// inc/remote.h: CDSP_DOMAIN_ID.
constexpr uint32_t kComputeDomain = 3;

/// inc/remote.h: DSPRPC_CONTROL_UNSIGNED_MODULE, for remote_session_control.
struct UnsignedModuleRequest {
  static constexpr uint32_t kId = 2;
  uint32_t domain, enable;
};

/// inc/remote.h: DSPRPC_GET_DSP_INFO, for remote_handle_control, and remote_dsp_attributes.
struct CapabilityRequest {
  static constexpr uint32_t kId = 2;
  static constexpr uint32_t kUnsignedDomains = 1, kVersion = 6;
  uint32_t domain, attribute, result;
};

/// inc/rpcmem.h: RPCMEM_HEAP_ID_SYSTEM and RPCMEM_DEFAULT_FLAGS.
constexpr int kSystemHeap = 25;
constexpr uint32_t kCachedMemory = 1;

/// inc/AEEStdErr.h. A code that the DSP raises has kFromDsp added, except for the last two.
enum Code : uint32_t {
  kSuccess = 0,
  kNoMemory = 0x02,
  kAlreadyLoaded = 0x05,
  kUnableToLoad = 0x06,
  kExpired = 0x0C,
  kBadState = 0x0D,
  kBadParameter = 0x0E,
  kUnsupported = 0x14,
  kNoPrivilege = 0x15,
  kBadHandle = 0x2C,
  kCpuException = 0x30,
  kInvalidDevice = 0x3B,
  kNoSuchSymbol = 0x42,
  kNoSuchDevice = 0x43,
  kNoSuchFile = 0x45,
  kBadPermissions = 0x4E,
  kBadElf = 0x52,
  kUnknownRequest = 0x6C,
  kConnectionRefused = 0x72,
  kUnsignedModule = 0x81,
  kNoSession = 0x8A,
  kRpcFault = 0x200,
  kProcessGone = 39,
  kConnectionReset = 104,
};
constexpr uint32_t kFromDsp = 0x80000400;

} // namespace wherry::fastrpc
