// This process's protection domain on the DSP, which all instances reach through one handle.
//
// FastRPC replaces a domain that has died only when its last handle is closed, and it goes on
// counting any other handle whose closing the dead domain did not confirm (remote_handle64_close in
// src/fastrpc_apps_user.c). With a handle for each instance, a restart of the DSP would be final.
#pragma once

#include "runtime/drivers/fastrpc/library.h"
#include "runtime/drivers/fastrpc/protocol.h"

namespace wherry::fastrpc {

/// One instance's share of the handle. Shares may be used from different threads at once.
class DomainShare {
public:
  explicit DomainShare(const Library& library) : library_(library) {}

  /// Opens the handle, unless another share has.
  wherry_status join(runtime::Report& report);
  /// False before join(), after leave(), and once any share has found the domain dead.
  bool joined() const;
  /// The last to leave closes the handle. So does one that has found the domain `dead`.
  void leave(bool dead);

  /// FastRPC's code. `reply` is the first output buffer of `arguments`.
  int invoke(uint32_t method, Argument* arguments, Reply& reply);
  /// Ends a session, or none for 0, and says whether the domain is alive. FastRPC's codes do not
  /// tell, and asking it does.
  bool unload(uint32_t session);

private:
  const Library& library_;
  uint64_t generation_ = 0;
};

} // namespace wherry::fastrpc
