// The question is sock_diag(7)'s, for one socket, and needs no privilege.
#include "remote/network/owner.h"

#include "base/error.h"
#include "base/os/descriptor.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include <cstring>

namespace wherry::remote {
namespace {

/// The address's family, or 0 if the connection has ended.
int describeEnd(int socket, int (*get)(int, sockaddr*, socklen_t*), __be16& port, __be32* host) {
  union {
    sockaddr any;
    sockaddr_in v4;
    sockaddr_in6 v6;
  } address;
  socklen_t size = sizeof address;
  if (get(socket, &address.any, &size) != 0)
    return 0;
  if (address.any.sa_family == AF_INET) {
    port = address.v4.sin_port;
    *host = address.v4.sin_addr.s_addr;
  } else {
    port = address.v6.sin6_port;
    std::memcpy(host, &address.v6.sin6_addr, sizeof address.v6.sin6_addr);
  }
  return address.any.sa_family;
}

[[noreturn]] void failToAsk(int cause) {
  throw Error(ErrorKind::Device,
              format("this system does not tell which user is at the other end of a connection: {}",
                     std::strerror(cause)),
              "give both ends a token, in WHERRY_TOKEN; `openssl rand -hex 32` makes one");
}

} // namespace

bool peerIsThisUser(int socket) {
  struct {
    nlmsghdr header;
    inet_diag_req_v2 body;
  } request = {{sizeof request, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST},
               {.sdiag_protocol = IPPROTO_TCP,
                .id = {.idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}}};
  inet_diag_sockid& theirs = request.body.id;
  request.body.sdiag_family =
      describeEnd(socket, getpeername, theirs.idiag_sport, theirs.idiag_src);
  if (!request.body.sdiag_family ||
      !describeEnd(socket, getsockname, theirs.idiag_dport, theirs.idiag_dst))
    return false;

  struct {
    nlmsghdr header;
    union {
      inet_diag_msg found;
      nlmsgerr failure;
    };
  } reply = {};
  // Once connected to the kernel, it takes no other sender's messages.
  Descriptor kernel(::socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG));
  sockaddr_nl address = {.nl_family = AF_NETLINK};
  if (!kernel ||
      connect(kernel.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0 ||
      send(kernel.get(), &request, sizeof request, 0) < 0 ||
      recv(kernel.get(), &reply, sizeof reply, MSG_DONTWAIT) < 0)
    failToAsk(errno);
  if (reply.header.nlmsg_type == NLMSG_ERROR && reply.failure.error != -ENOENT)
    failToAsk(-reply.failure.error);
  // For want of that socket the kernel may give one that listens on its port, and a socket that no
  // process holds any longer seems to be root's.
  return reply.header.nlmsg_type == SOCK_DIAG_BY_FAMILY && reply.found.idiag_state != TCP_LISTEN &&
         reply.found.idiag_inode != 0 && reply.found.idiag_uid == geteuid();
}

} // namespace wherry::remote
