// A byte stream to a peer. Making one is all that a transport does.
#pragma once

#include "base/error.h"
#include "base/os/descriptor.h"

#include <span>
#include <string>

namespace wherry::remote {

/// The stream has ended or broken. `what()` is a clause that says how; Connection names the peer.
class LinkError : public Error {
public:
  explicit LinkError(const std::string& clause, std::string hint = {})
      : Error(ErrorKind::Device, clause, std::move(hint)) {}
};

class Stream {
public:
  virtual ~Stream() = default;

  /// Each moves at least one byte and says how many, or gives 0 at the deadline, or throws a
  /// LinkError.
  virtual size_t read(std::span<std::byte> bytes, Deadline deadline) = 0;
  virtual size_t write(std::span<const std::byte> bytes, Deadline deadline) = 0;

  /// The end of what the peer has logged since the last call.
  virtual std::string takeLog() { return {}; }
};

/// A socket, or a terminal.
class DescriptorStream : public Stream {
public:
  explicit DescriptorStream(Descriptor descriptor);

  size_t read(std::span<std::byte> bytes, Deadline deadline) override;
  size_t write(std::span<const std::byte> bytes, Deadline deadline) override;
  int descriptor() const { return descriptor_.get(); }

private:
  Descriptor descriptor_;
  bool socket_;
};

/// For a read or write that gave 0 (with a `cause` of 0) or failed with that errno.
[[noreturn]] void failLink(int cause);

/// A peer's text with its control characters escaped, but for line ends and tabs.
std::string printable(std::string_view text);

} // namespace wherry::remote
