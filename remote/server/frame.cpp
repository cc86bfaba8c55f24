#include "remote/server/frame.h"

namespace wherry::server {
namespace {

constexpr uint8_t kFrameFlag = 0x7e, kFrameEscape = 0x7d, kFrameFlip = 0x20;

/// Also escapes what terminals and emulators' consoles act on: ^A, ^C, LF, CR, XON and XOFF.
bool needsEscape(uint8_t byte) {
  constexpr uint32_t kControls =
      1 << 0x01 | 1 << 0x03 | 1 << '\n' | 1 << '\r' | 1 << 0x11 | 1 << 0x13;
  return byte < 32 ? kControls >> byte & 1 : byte == kFrameFlag || byte == kFrameEscape;
}

/// CRC-32 as in zlib, by bits: a table would cost more flash than all of this file.
uint32_t frameCheck(uint32_t check, const uint8_t* data, size_t bytes) {
  check = ~check;
  for (size_t i = 0; i < bytes; ++i) {
    check ^= data[i];
    for (int bit = 0; bit < 8; ++bit)
      check = check >> 1 ^ (0xedb88320 & -(check & 1));
  }
  return ~check;
}

} // namespace

void encodeFrame(const Frame& frame, void (*send)(void*, uint8_t), void* context) {
  auto sendEscaped = [&](const uint8_t* data, size_t bytes) {
    for (size_t i = 0; i < bytes; ++i) {
      bool escape = needsEscape(data[i]);
      if (escape)
        send(context, kFrameEscape);
      send(context, escape ? data[i] ^ kFrameFlip : data[i]);
    }
  };
  uint8_t header[6] = {static_cast<uint8_t>(frame.kind), frame.sequence};
  __builtin_memcpy(header + 2, &frame.session, 4);
  uint32_t check = frameCheck(frameCheck(0, header, sizeof header), frame.payload, frame.bytes);
  send(context, kFrameFlag);
  sendEscaped(header, sizeof header);
  sendEscaped(frame.payload, frame.bytes);
  sendEscaped(reinterpret_cast<const uint8_t*>(&check), sizeof check);
  send(context, kFrameFlag);
  send(context, '\n'); // For simulators that pass on their console a line at a time.
}

bool FrameDecoder::accept(uint8_t byte, Frame& frame) {
  if (byte != kFrameFlag) {
    bool flip = escaped_;
    escaped_ = byte == kFrameEscape;
    if (!escaped_ && count_ < sizeof bytes_)
      bytes_[count_] = flip ? byte ^ kFrameFlip : byte;
    if (!escaped_ && count_ <= sizeof bytes_)
      ++count_;
    return false;
  }
  size_t count = count_;
  count_ = 0;
  escaped_ = false;
  if (count < kHeader + kCheck || count > sizeof bytes_)
    return false;
  uint32_t check;
  __builtin_memcpy(&check, bytes_ + count - kCheck, kCheck);
  if (check != frameCheck(0, bytes_, count - kCheck))
    return false;
  frame = {static_cast<FrameKind>(bytes_[0]), bytes_[1], 0, bytes_ + kHeader,
           count - kHeader - kCheck};
  __builtin_memcpy(&frame.session, bytes_ + 2, 4);
  return true;
}

} // namespace wherry::server
