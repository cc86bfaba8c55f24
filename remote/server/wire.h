// Messages on the device's side. Nothing holds a whole message: fields are read as they arrive and
// tensors go straight to their place, so a server's memory does not depend on what it is sent.
#pragma once

#include "remote/protocol.h"

namespace wherry::server {

using remote::Kind;

/// A reliable byte stream to one client.
class Channel {
public:
  /// Waits as long as it takes for a message to begin. False if the client has gone.
  virtual bool await() = 0;
  /// All of the bytes, or false.
  virtual bool read(void* data, size_t bytes) = 0;
  virtual void write(const void* data, size_t bytes) = 0;
  virtual void flush() = 0;
  /// False once the client is known to have gone. Writing then does nothing.
  virtual bool open() const = 0;
};

/// Reads one message. A field that is not there reads as zeros and spoils the message, so a handler
/// reads all its fields and then asks once, through finish().
class Reader {
public:
  enum class State { Good, Short, Gone, Foreign, Oversized };

  /// Waits for a header.
  explicit Reader(Channel& channel);

  Kind kind() const { return kind_; }
  State state() const { return state_; }
  bool good() const { return state_ == State::Good; }
  uint64_t remaining() const { return remaining_; }

  /// Whether the body has that many more bytes. If not, the message is spoilt.
  bool expect(uint64_t bytes);
  bool bytes(void* data, size_t bytes);
  uint32_t u32();
  uint64_t u64();

  /// Skips what is unread and checks the end mark. True if the message was whole and had every
  /// field. It may be called again.
  bool finish();

private:
  bool take(void* data, size_t bytes);

  Channel& channel_;
  Kind kind_ = {};
  State state_ = State::Good;
  bool finished_ = false;
  uint64_t remaining_ = 0;
};

/// Writes a message's fields, or only adds up their sizes.
class Writer {
public:
  explicit Writer(Channel* channel) : channel_(channel) {}

  void bytes(const void* data, size_t bytes);
  void u32(uint32_t value) { bytes(&value, sizeof value); }
  void u64(uint64_t value) { bytes(&value, sizeof value); }
  /// Null is the empty text.
  void text(const char* text);
  void header(Kind kind, uint64_t bodyBytes);
  uint64_t written() const { return written_; }

private:
  Channel* channel_;
  uint64_t written_ = 0;
};

/// Calls `fields(Writer&)` twice: to learn the length, and to send.
template <typename Fields>
void sendMessage(Channel& channel, Kind kind, const Fields& fields) {
  Writer measure(nullptr), out(&channel);
  fields(measure);
  out.header(kind, measure.written());
  fields(out);
  out.u32(remote::kEndMark);
}

size_t textLength(const char* text);
bool sameBytes(const void* a, const void* b, size_t bytes);

} // namespace wherry::server
