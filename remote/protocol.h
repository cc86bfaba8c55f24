// The numbers of the device protocol, which docs/protocol.md describes. Both ends include this, so
// it is freestanding.
//
// Both ends must speak the same version, and say so in the first request and its reply.
#pragma once

#include <stddef.h>
#include <stdint.h>

namespace wherry::remote {

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "numbers and tensors travel as they lie");

constexpr uint32_t kProtocolVersion = 2;

/// A message is kStartMark, its kind, the length of its body as 64 bits, the body, and kEndMark.
constexpr uint16_t kStartMark = 0x6857; // "Wh"
/// Shows that the sender finished the message, and that nothing else wrote into the stream.
constexpr uint32_t kEndMark = 0x0a797272; // "rry\n"
constexpr size_t kHeaderBytes = 12;

enum class Kind : uint16_t {
  None = 0, ///< Never sent.
  // Requests to a device.
  Hello = 1,
  Find = 2,
  Load = 3,
  LoadPath = 4,
  Unload = 5,
  Allocate = 6,
  Write = 7,
  Read = 8,
  Free = 9,
  Run = 10,
  Time = 11,
  FindGpus = 12,
  Configure = 13,
  Choose = 14,
  Shape = 15,
  Save = 16,
  Restore = 17,
  Rewind = 18,
  // The first request on a TCP connection.
  Greet = 32,
  // Requests to a tracker.
  Register = 33,
  Sessions = 34,
  Lease = 35,
  List = 36,
  // One of these ends each reply.
  Ok = 128,
  Error = 129,
  // Events, which come before that.
  Layer = 130,
  Sample = 131,
};

constexpr bool endsReply(Kind kind) { return kind == Kind::Ok || kind == Kind::Error; }

enum Capability : uint32_t {
  kLoadsModules = 1, ///< Without it, the model is linked into the server.
  kLoadsPaths = 2,   ///< The server shares the client's files.
};

/// What an Error message blames. It travels in bits 8 to 15 of the message's flags.
enum class Cause : uint8_t { Device, Incompatible, Module, Input };

/// In those flags: the sender closes the connection after this message.
constexpr uint32_t kFatal = 1;

constexpr uint32_t errorFlags(Cause cause, bool fatal) {
  return static_cast<uint32_t>(cause) << 8 | (fatal ? kFatal : 0);
}

/// In a call, in place of a tensor's handle: an end of a state, which stays on the device.
constexpr uint32_t kInState = UINT32_MAX;
/// In place of a state's number, for Rewind.
constexpr uint32_t kAllStates = UINT32_MAX;

enum CallFlag : uint32_t {
  kSendsLayers = 1,
  kKeepsState = 2, ///< Without it, a board need not spend memory on the state.
};

enum class Service : uint32_t { Device = 1, Tracker = 2 };

constexpr size_t kHashBytes = 32;
constexpr uint32_t kMaxTensorsInCall = 1 << 16;
constexpr uint32_t kMaxHandles = 1 << 16;
constexpr uint64_t kMaxSmallBody = 1 << 16;
constexpr uint64_t kMaxModuleBody = uint64_t{1} << 33;
constexpr uint64_t kMaxTensorBody = uint64_t{1} << 35;

constexpr uint64_t maxBodyBytes(Kind kind) {
  switch (kind) {
  case Kind::Load: return kMaxModuleBody;
  case Kind::Write:
  case Kind::Restore:
  case Kind::Run:
  case Kind::Time:
  case Kind::Ok:
  case Kind::Layer:
  case Kind::Sample: return kMaxTensorBody;
  default: return kMaxSmallBody;
  }
}

/// A peer that is silent for this long inside a message, or whose link is dead, has gone.
constexpr int kStallSeconds = 10;
/// A registered server reports to its tracker at least this often.
constexpr int kReportSeconds = 2;

} // namespace wherry::remote
