// Messages on the host's side: for clients, wherry-server and the tracker. Tensors pass between
// their own memory and the stream with no copy, and a length from the peer reserves nothing.
#pragma once

#include "remote/protocol.h"
#include "remote/stream.h"

#include <functional>
#include <memory>
#include <vector>

namespace wherry::remote {

class Message {
public:
  explicit Message(Kind kind);

  Message& u32(uint32_t value) { return copy(&value, sizeof value); }
  Message& u64(uint64_t value) { return copy(&value, sizeof value); }
  Message& text(std::string_view text) { return u32(text.size()).copy(text.data(), text.size()); }
  /// Large `bytes` are not copied, so they must last until the message is sent.
  Message& bytes(std::span<const std::byte> bytes);

  /// `fatal` says that the sender closes the connection after it.
  static Message error(const Error& error, bool fatal, std::string_view log = {});

private:
  friend class Connection;
  struct Borrowed {
    size_t position; ///< In `encoded_`.
    std::span<const std::byte> bytes;
  };
  Message& copy(const void* data, size_t bytes);

  std::string encoded_;
  std::vector<Borrowed> borrowed_;
};

/// The peer answered a request with an Error message.
class Refusal : public Error {
public:
  using Error::Error;
};

class Connection {
public:
  using Duration = std::chrono::milliseconds;

  /// `name` stands for the peer in errors.
  Connection(std::string name, std::unique_ptr<Stream> stream);

  /// How long the peer may go without taking or giving a byte.
  Duration patience = std::chrono::seconds(kStallSeconds);
  /// When to give up on it, however steadily it trickles.
  Deadline deadline = kNever;
  /// The hint for a peer that outlasts those.
  std::string silenceHint = "check that it is running, and is what you take it for";
  /// No longer body is accepted, whatever the message's kind allows.
  uint64_t maxBody = kMaxTensorBody;

  void send(Message& message);
  void send(Message&& message) { send(message); }
  /// Sends a fatal Error, if the peer is still there to take it.
  void sendLastWords(const Error& error) noexcept;

  /// Skips what is left of the last message, and reads the next one's header.
  Kind receive();
  uint32_t u32() { return number<uint32_t>(); }
  uint64_t u64() { return number<uint64_t>(); }
  std::string text();
  void bytes(std::span<std::byte> bytes);
  /// Fails unless the message has that many more bytes.
  void expect(uint64_t bytes);
  /// Skips what is left of the message and checks its end. Trust no field before this.
  void finish();

  /// Sends a request, hands each event to `onEvent`, and returns at the fields of Ok. Throws a
  /// Refusal for Error.
  void call(Message& request, const std::function<void(Kind)>& onEvent = {});
  void call(Message&& request) { call(request); }

  /// Reads the version that starts the reply to Hello or Greet, and fails unless it is ours.
  void expectOurVersion();

  /// Passes on the message whose header was just received.
  void forward(Connection& to);

  /// Whether bytes have been read from the stream that no message has taken yet.
  bool hasBuffered() const { return next_ < filled_; }
  /// Throws if the connection has ended.
  Stream& stream();
  /// Gives up the stream. The connection is of no more use.
  std::unique_ptr<Stream> release() { return std::move(stream_); }

  /// Drops the stream, which stops whatever it started, and throws. So does each later call.
  [[noreturn]] void fail(const std::string& cause, const std::string& hint = {});

private:
  template <typename T>
  T number() {
    T value;
    bytes(std::as_writable_bytes(std::span(&value, 1)));
    return value;
  }
  Deadline nextDeadline() const;
  size_t readSome(std::span<std::byte> bytes);
  void take(std::span<std::byte> bytes);
  void put(std::span<const std::byte> bytes);
  [[noreturn]] void failSilent();
  [[noreturn]] void throwRefusal();

  std::string name_;
  std::unique_ptr<Stream> stream_;
  std::vector<std::byte> buffer_;
  size_t next_ = 0, filled_ = 0;
  Kind kind_ = {};
  uint64_t remaining_ = 0;
  bool inMessage_ = false;
};

} // namespace wherry::remote
