#include "remote/stream.h"

#include "remote/protocol.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>

namespace wherry::remote {

DescriptorStream::DescriptorStream(Descriptor descriptor) : descriptor_(std::move(descriptor)) {
  struct stat status;
  socket_ = fstat(descriptor_.get(), &status) == 0 && S_ISSOCK(status.st_mode);
  // A socket may be handed on to a process that expects it to block, so each call says not to.
  if (!socket_)
    setBlocking(descriptor_.get(), false);
}

size_t DescriptorStream::read(std::span<std::byte> bytes, Deadline deadline) {
  while (waitFor(descriptor(), POLLIN, deadline)) {
    ssize_t got = socket_ ? recv(descriptor(), bytes.data(), bytes.size(), MSG_DONTWAIT)
                          : ::read(descriptor(), bytes.data(), bytes.size());
    if (got > 0)
      return got;
    if (got == 0 || (errno != EAGAIN && errno != EINTR))
      failLink(got == 0 ? 0 : errno);
  }
  return 0;
}

size_t DescriptorStream::write(std::span<const std::byte> bytes, Deadline deadline) {
  do {
    ssize_t written =
        socket_ ? send(descriptor(), bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL)
                : writeWithoutSignal(descriptor(), bytes.data(), bytes.size());
    if (written > 0)
      return written;
    if (errno != EAGAIN && errno != EINTR)
      failLink(errno);
  } while (waitFor(descriptor(), POLLOUT, deadline));
  return 0;
}

void failLink(int cause) {
  if (cause == 0 || cause == EPIPE || cause == ECONNRESET)
    throw LinkError("the other end closed it", "check that the other end is still running");
  if (cause == ETIMEDOUT)
    throw LinkError(format("the link has been dead for {} s", kStallSeconds),
                    "check the network, and that the other end has power");
  throw LinkError(std::strerror(cause), "check the link, and that the other end has power");
}

std::string printable(std::string_view text) {
  std::string result;
  for (unsigned char c : text) {
    if ((c >= 0x20 && c != 0x7f) || c == '\n' || c == '\t')
      result += static_cast<char>(c);
    else if (c != '\r')
      result += format("\\x{:02x}", c);
  }
  return result;
}

} // namespace wherry::remote
