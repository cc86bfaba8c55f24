// TLS 1.3 keyed by a shared token. Each end proves that it has the token, so there are no
// certificates to make, and an ephemeral key exchange keeps past traffic safe if the token leaks.
#pragma once

#include "base/os/file.h"
#include "remote/stream.h"

#include <memory>
#include <optional>

namespace wherry::remote {

/// The first byte that a TLS client sends.
constexpr unsigned char kTlsHandshakeRecord = 0x16;

class Token {
public:
  /// From `file` or, if that is empty, from WHERRY_TOKEN; nothing if that is unset or empty too.
  static std::optional<Token> find(const Path& file);

  /// Each does its side of the handshake, or throws a LinkError.
  std::unique_ptr<Stream> connect(Descriptor socket, Deadline deadline) const;
  std::unique_ptr<Stream> accept(Descriptor socket, Deadline deadline) const;

  struct Context;

private:
  explicit Token(std::string_view secret);

  std::shared_ptr<Context> context_;
};

} // namespace wherry::remote
