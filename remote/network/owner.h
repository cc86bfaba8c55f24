// Who is at the other end of a TCP connection within this machine. The kernel knows, so where there
// is no token, a server and its client can each hold the other to being the same user.
#pragma once

namespace wherry::remote {

/// Whether the other end of `socket` is open in a process of this machine, and is this user's. An
/// end that has connected counts at once, and one that was listened for once it is accepted. Throws
/// if the kernel cannot be asked.
bool peerIsThisUser(int socket);

} // namespace wherry::remote
