// Frames, which make a reliable stream of a serial line that drops, changes and invents bytes.
//
// The host sends a frame and repeats it until the device answers with the same sequence number;
// either may carry bytes of the stream. The device speaks only when spoken to, so it needs no timer
// and no interrupt. Every frame names the host's session: a device that was reset knows none and
// says so, and a new session ends whatever the last host left half done.
#pragma once

#include <stddef.h>
#include <stdint.h>

namespace wherry::server {

constexpr size_t kFramePayload = 128;

enum class FrameKind : uint8_t {
  None = 0,        ///< Never sent.
  Open = 2,        ///< Host: begins a session.
  Data = 4,        ///< Host: more of the stream, or with no payload a request for the device's.
  Answer = 0x82,   ///< Device: acknowledges, with what it has to say.
  Stranger = 0x83, ///< Device: does not know that session.
  Fault = 0x84,    ///< Device, unasked: has crashed, and the payload says why.
};

struct Frame {
  FrameKind kind;
  uint8_t sequence;
  uint32_t session;
  const uint8_t* payload;
  size_t bytes;
};

void encodeFrame(const Frame& frame, void (*send)(void* context, uint8_t byte), void* context);

class FrameDecoder {
public:
  /// True if this byte ended an undamaged frame. Its payload lasts until the next call.
  bool accept(uint8_t byte, Frame& frame);

private:
  static constexpr size_t kHeader = 6, kCheck = 4;

  uint8_t bytes_[kHeader + kFramePayload + kCheck];
  size_t count_ = 0; ///< One more than fits, once the frame is too long.
  bool escaped_ = false;
};

} // namespace wherry::server
