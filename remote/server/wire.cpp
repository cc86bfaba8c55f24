#include "remote/server/wire.h"

namespace wherry::server {

Reader::Reader(Channel& channel) : channel_(channel) {
  uint16_t start[2];
  if (!channel.await())
    state_ = State::Gone;
  else if (take(start, sizeof start) && start[0] != remote::kStartMark)
    state_ = State::Foreign;
  if (!good() || !take(&remaining_, sizeof remaining_))
    return;
  kind_ = static_cast<Kind>(start[1]);
  if (remaining_ > (kind_ < Kind::Ok ? maxBodyBytes(kind_) : 0))
    state_ = State::Oversized;
}

bool Reader::take(void* data, size_t bytes) {
  if (channel_.read(data, bytes))
    return true;
  state_ = State::Gone;
  return false;
}

bool Reader::expect(uint64_t bytes) {
  if (good() && bytes > remaining_)
    state_ = State::Short;
  return good();
}

bool Reader::bytes(void* data, size_t bytes) {
  if (!expect(bytes))
    return false;
  remaining_ -= bytes;
  return take(data, bytes);
}

uint32_t Reader::u32() {
  uint32_t value;
  return bytes(&value, sizeof value) ? value : 0;
}

uint64_t Reader::u64() {
  uint64_t value;
  return bytes(&value, sizeof value) ? value : 0;
}

bool Reader::finish() {
  if (finished_ || (state_ != State::Good && state_ != State::Short))
    return good();
  finished_ = true;
  uint8_t skipped[64];
  while (remaining_ > 0) {
    size_t step = remaining_ < sizeof skipped ? remaining_ : sizeof skipped;
    if (!take(skipped, step))
      return false;
    remaining_ -= step;
  }
  uint32_t mark;
  if (take(&mark, sizeof mark) && mark != remote::kEndMark)
    state_ = State::Foreign;
  return good();
}

void Writer::bytes(const void* data, size_t bytes) {
  written_ += bytes;
  if (channel_ && bytes > 0)
    channel_->write(data, bytes);
}

void Writer::text(const char* text) {
  size_t length = text ? textLength(text) : 0;
  u32(length);
  bytes(text, length);
}

void Writer::header(Kind kind, uint64_t bodyBytes) {
  u32(remote::kStartMark | static_cast<uint32_t>(kind) << 16);
  u64(bodyBytes);
}

size_t textLength(const char* text) {
  size_t length = 0;
  while (text[length])
    ++length;
  return length;
}

bool sameBytes(const void* a, const void* b, size_t bytes) {
  for (size_t i = 0; i < bytes; ++i)
    if (static_cast<const uint8_t*>(a)[i] != static_cast<const uint8_t*>(b)[i])
      return false;
  return true;
}

} // namespace wherry::server
