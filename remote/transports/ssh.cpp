// ssh://[USER@]HOST[:PORT], through the user's own ssh, so that their keys and settings apply.
#include "remote/transports/shell.h"
#include "remote/transports/transport.h"

#include <algorithm>
#include <charconv>

namespace wherry::remote {
namespace {

struct SshAddress {
  std::string user, host, port;
};

/// ssh passes names to a shell in a ProxyCommand, so they may hold nothing that a shell acts on.
bool isPlainName(std::string_view name, std::string_view alsoAllowed) {
  return !name.empty() && name[0] != '-' && std::ranges::all_of(name, [&](unsigned char c) {
    return std::isalnum(c) || c == '.' || c == '-' || c == '_' ||
           alsoAllowed.find(c) != alsoAllowed.npos;
  });
}

bool isPort(std::string_view text) {
  uint16_t port = 0;
  auto [end, error] = std::from_chars(text.begin(), text.end(), port);
  return error == std::errc() && end == text.end() && port != 0;
}

SshAddress parseAddress(std::string_view whole) {
  SshAddress address;
  std::string_view text = whole;
  bool valid = true;
  if (text.ends_with('/'))
    text.remove_suffix(1);
  if (size_t at = text.rfind('@'); at != text.npos) {
    address.user = text.substr(0, at);
    valid = isPlainName(address.user, "@+");
    text.remove_prefix(at + 1);
  }
  if (size_t colon = text.rfind(':'); colon != text.npos && !text.ends_with(']')) {
    address.port = text.substr(colon + 1);
    valid &= isPort(address.port);
    text = text.substr(0, colon);
  }
  bool bracketed = text.starts_with('[') && text.ends_with(']');
  address.host = bracketed ? text.substr(1, text.size() - 2) : text;
  if (!valid || !isPlainName(address.host, bracketed ? ":%" : "+"))
    throw UsageError(format("{} is not an ssh address", quote(format("ssh://{}", whole))),
                     "write ssh://[USER@]HOST[:PORT], with an IPv6 address in brackets");
  return address;
}

} // namespace

std::unique_ptr<Stream> openSsh(std::string_view text, const ConnectOptions& options) {
  SshAddress address = parseAddress(text);
  std::string login = address.user.empty() ? address.host : address.user + "@" + address.host;
  std::string shown = address.port.empty() ? login : format("-p {} {}", address.port, login);

  // Keep-alives find a cut link in 20 s. The rest undoes settings meant for an interactive login.
  Command command = {"ssh",
                     "-T",
                     "-x",
                     "-oServerAliveInterval=5",
                     "-oServerAliveCountMax=3",
                     "-oClearAllForwardings=yes",
                     "-oRemoteCommand=none"};
  if (!address.port.empty())
    command.insert(command.end(), {"-p", address.port});
  command.insert(command.end(), {"--", login, "sh"});

  std::string offline = "check that the device is on, and on a network that this machine reaches";
  std::vector<Symptom> symptoms = {
      {"Could not resolve", false, "check the name, or use the device's IP address"},
      {"Connection refused", false, "check the port, and that the device runs an SSH server"},
      {"timed out", false, offline},
      {"No route to host", false, offline},
      {"is unreachable", false, offline},
      {"Host key verification failed", true,
       format("run `ssh {}` once, to see the device's host key and decide whether to trust it",
              shown)},
      {"Permission denied", true,
       format("check the user's name, and give the device your key: ssh-copy-id {}", shown)},
  };
  return startServerInShell({format("ssh://{}", text), command, "openssh-client", symptoms,
                             format("see whether `ssh {}` gives you a shell", shown)},
                            options);
}

} // namespace wherry::remote
