#include "remote/connection.h"

#include <algorithm>
#include <cstring>

namespace wherry::remote {
namespace {

using namespace std::chrono_literals;

constexpr size_t kBufferBytes = 1 << 14;

struct [[gnu::packed]] Header {
  uint16_t mark;
  Kind kind;
  uint64_t bodyBytes;
};
static_assert(sizeof(Header) == kHeaderBytes);

/// By the number of each Cause.
constexpr ErrorKind kKindsOfCause[] = {ErrorKind::Device, ErrorKind::Incompatible,
                                       ErrorKind::Module, ErrorKind::Input};

template <typename T>
std::span<std::byte> bytesOf(T& value) {
  return std::as_writable_bytes(std::span(&value, 1));
}

std::string withLog(std::string message, std::string_view log) {
  std::string text = printable(log);
  text.erase(text.find_last_not_of(" \t\n") + 1);
  if (text.empty())
    return message;
  message += "\n  the device logged:\n    ";
  for (char c : text)
    message += c == '\n' ? "\n    " : std::string(1, c);
  return message;
}

} // namespace

Message::Message(Kind kind) {
  encoded_.reserve(256);
  Header header = {kStartMark, kind, 0};
  copy(&header, sizeof header);
}

Message& Message::copy(const void* data, size_t bytes) {
  encoded_.append(static_cast<const char*>(data), bytes);
  return *this;
}

Message& Message::bytes(std::span<const std::byte> bytes) {
  if (bytes.size() < kBufferBytes)
    return copy(bytes.data(), bytes.size());
  borrowed_.push_back({encoded_.size(), bytes});
  return *this;
}

Message Message::error(const Error& error, bool fatal, std::string_view log) {
  constexpr size_t kMost = kMaxSmallBody / 4;
  Message message(Kind::Error);
  message.text(std::string_view(error.what()).substr(0, kMost)).text(error.hint().substr(0, kMost));
  const ErrorKind* kind = std::ranges::find(kKindsOfCause, error.kind());
  Cause cause = kind == std::end(kKindsOfCause) ? Cause::Device : Cause(kind - kKindsOfCause);
  message.text(log.substr(0, kMost)).u32(errorFlags(cause, fatal));
  return message;
}

Connection::Connection(std::string name, std::unique_ptr<Stream> stream)
    : name_(std::move(name)), stream_(std::move(stream)), buffer_(kBufferBytes) {}

Stream& Connection::stream() {
  if (!stream_)
    throw Error(ErrorKind::Device, format("the connection to {} has ended", name_),
                "connect again");
  return *stream_;
}

Deadline Connection::nextDeadline() const {
  return patience == Duration::max() ? deadline : std::min(deadline, Clock::now() + patience);
}

void Connection::fail(const std::string& cause, const std::string& hint) {
  std::string log = stream().takeLog();
  stream_.reset();
  throw Error(ErrorKind::Device,
              withLog(format("lost the connection to {}: {}", name_, cause), log), hint);
}

void Connection::failSilent() {
  fail(Clock::now() >= deadline ? "it did not answer in time"
                                : format("it gave no answer within {:g} s", patience.count() / 1e3),
       silenceHint);
}

size_t Connection::readSome(std::span<std::byte> bytes) {
  try {
    if (size_t got = Clock::now() < deadline ? stream().read(bytes, nextDeadline()) : 0)
      return got;
  } catch (const LinkError& error) {
    fail(error.what(), error.hint());
  }
  failSilent();
}

void Connection::take(std::span<std::byte> bytes) {
  while (!bytes.empty()) {
    if (hasBuffered()) {
      size_t step = std::min(bytes.size(), filled_ - next_);
      std::memcpy(bytes.data(), &buffer_[next_], step);
      next_ += step;
      bytes = bytes.subspan(step);
    } else if (bytes.size() >= buffer_.size()) {
      bytes = bytes.subspan(readSome(bytes));
    } else {
      filled_ = readSome(buffer_);
      next_ = 0;
    }
  }
}

void Connection::put(std::span<const std::byte> bytes) {
  try {
    while (!bytes.empty()) {
      size_t written = stream().write(bytes, nextDeadline());
      if (written == 0)
        failSilent();
      bytes = bytes.subspan(written);
    }
  } catch (const LinkError& error) {
    // A peer that hangs up in the middle of a request may have said why first.
    try {
      deadline = Clock::now() + 100ms;
      size_t got = inMessage_ || hasBuffered() ? 0 : stream_->read(buffer_, deadline);
      next_ = 0;
      filled_ = got;
    } catch (const LinkError&) {
      filled_ = 0;
    }
    if (filled_ >= kHeaderBytes && receive() == Kind::Error)
      throwRefusal();
    fail(error.what(), error.hint());
  }
}

void Connection::send(Message& message) {
  uint64_t bodyBytes = message.encoded_.size() - kHeaderBytes;
  for (const Message::Borrowed& part : message.borrowed_)
    bodyBytes += part.bytes.size();
  std::memcpy(&message.encoded_[offsetof(Header, bodyBytes)], &bodyBytes, sizeof bodyBytes);
  message.u32(kEndMark);
  auto encoded = std::as_bytes(std::span(message.encoded_));
  size_t sent = 0;
  for (const Message::Borrowed& part : message.borrowed_) {
    put(encoded.subspan(sent, part.position - sent));
    put(part.bytes);
    sent = part.position;
  }
  put(encoded.subspan(sent));
  message.encoded_.resize(message.encoded_.size() - sizeof kEndMark);
}

void Connection::sendLastWords(const Error& error) noexcept {
  try {
    deadline = Clock::now() + 1s;
    send(Message::error(error, /*fatal=*/true));
  } catch (const std::exception&) {
    stream_.reset();
  }
}

Kind Connection::receive() {
  finish();
  stream();
  Header header;
  take(bytesOf(header).first(sizeof header.mark));
  if (header.mark != kStartMark) {
    std::string seen(reinterpret_cast<const char*>(&header), sizeof header.mark);
    seen.append(reinterpret_cast<const char*>(buffer_.data() + next_),
                std::min<size_t>(filled_ - next_, 40));
    std::erase_if(seen, [](unsigned char c) { return c > 0x7f; });
    fail(format("it sent {}, which is not Wherry's protocol", quote(seen)),
         "check the address, and that nothing else, such as a login script, prints to the stream");
  }
  take(bytesOf(header).subspan(sizeof header.mark));
  if (header.bodyBytes > std::min(maxBody, maxBodyBytes(header.kind)))
    fail("it sent a message that is larger than the protocol allows");
  remaining_ = header.bodyBytes;
  inMessage_ = true;
  return kind_ = header.kind;
}

void Connection::expect(uint64_t bytes) {
  if (bytes > remaining_)
    fail("it sent a message that lacks a field");
}

void Connection::bytes(std::span<std::byte> bytes) {
  expect(bytes.size());
  remaining_ -= bytes.size();
  take(bytes);
}

std::string Connection::text() {
  uint32_t length = u32();
  if (length > kMaxSmallBody)
    fail("it sent a text that is longer than the protocol allows");
  std::string text(length, 0);
  bytes(std::as_writable_bytes(std::span(text)));
  return text;
}

void Connection::finish() {
  if (!inMessage_)
    return;
  for (std::byte skipped[4096]; remaining_ > 0;)
    bytes(std::span(skipped, std::min<uint64_t>(remaining_, sizeof skipped)));
  uint32_t mark;
  take(bytesOf(mark));
  inMessage_ = false;
  if (mark != kEndMark)
    fail("it stopped in the middle of a message");
}

void Connection::throwRefusal() {
  std::string message = printable(text()), hint = printable(text()), log = text();
  uint32_t flags = u32(), cause = flags >> 8;
  finish();
  if (cause >= std::size(kKindsOfCause))
    fail("it sent an error of no known kind");
  log += stream().takeLog();
  if (flags & kFatal)
    stream_.reset();
  throw Refusal(kKindsOfCause[cause], withLog(format("{}: {}", name_, message), log), hint);
}

void Connection::call(Message& request, const std::function<void(Kind)>& onEvent) {
  finish();
  send(request);
  for (Kind kind; (kind = receive()) != Kind::Ok;) {
    if (kind == Kind::Error)
      throwRefusal();
    if (kind < Kind::Ok)
      fail("it sent a request where a reply was due");
    try {
      if (onEvent)
        onEvent(kind);
    } catch (...) {
      stream_.reset(); // The rest of this reply would be taken for the next one.
      throw;
    }
  }
}

void Connection::expectOurVersion() {
  uint32_t version = u32();
  if (version == kProtocolVersion)
    return;
  stream_.reset();
  throw Error(
      ErrorKind::Incompatible,
      format("{} speaks version {} of Wherry's protocol, and this release speaks version {}", name_,
             version, kProtocolVersion),
      "use one release at both ends: update the server or tracker, or compile the firmware again");
}

void Connection::forward(Connection& to) {
  Header header = {kStartMark, kind_, remaining_};
  std::vector<std::byte> block(sizeof header + std::min<uint64_t>(remaining_, 1 << 18) +
                               sizeof kEndMark);
  std::memcpy(block.data(), &header, sizeof header);
  for (size_t used = sizeof header; inMessage_; used = 0) {
    size_t step = std::min<uint64_t>(remaining_, block.size() - used - sizeof kEndMark);
    bytes(std::span(block).subspan(used, step));
    used += step;
    if (remaining_ == 0) {
      finish();
      std::memcpy(&block[used], &kEndMark, sizeof kEndMark);
      used += sizeof kEndMark;
    }
    to.put(std::span(block).first(used));
  }
}

} // namespace wherry::remote
