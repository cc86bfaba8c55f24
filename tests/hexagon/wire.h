// What the two halves of the FastRPC mock say over a socket: libcdsprpc.so on this machine, and
// the DSP's process under QEMU.
#pragma once

#include <stdint.h>

namespace wherry::test {

/// Is followed by every buffer's length as a uint32_t, then by the input buffers' bytes, then by
/// the input handles. The answer is a result, the output buffers' bytes, and the output handles.
struct Invocation {
  uint64_t handle;
  uint32_t scalars;
  /// If not 0, the length of a library that follows instead, with the name of its entry point
  /// after it in 64 bytes. The answer is a result.
  uint32_t libraryBytes;
};

// As REMOTE_SCALARS_* in FastRPC's inc/remote.h.
inline uint32_t methodOf(uint32_t scalars) { return scalars >> 24 & 0x1F; }
inline uint32_t inputsOf(uint32_t scalars) { return scalars >> 16 & 0xFF; }
inline uint32_t outputsOf(uint32_t scalars) { return scalars >> 8 & 0xFF; }
inline uint32_t inputHandlesOf(uint32_t scalars) { return scalars >> 4 & 0xF; }
inline uint32_t outputHandlesOf(uint32_t scalars) { return scalars & 0xF; }

// As in inc/AEEStdErr.h, for the DSP.
constexpr uint32_t kDspCannotLoad = 0x80000406, kDspNoSuchSymbol = 0x80000442;

} // namespace wherry::test
