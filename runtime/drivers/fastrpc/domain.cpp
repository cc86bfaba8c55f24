#include "runtime/drivers/fastrpc/domain.h"

#include "runtime/drivers/fastrpc/lock.h"

namespace wherry::fastrpc {
namespace {

struct Domain {
  uint32_t lock;
  uint64_t handle;
  /// Changes when the handle is closed.
  uint64_t generation = 1;
  uint32_t shares;
  /// Those under way. It falls without the lock.
  uint32_t calls;
};

constinit Domain domain = {};

} // namespace

wherry_status DomainShare::join(runtime::Report& report) {
  Lock lock(domain.lock);
  if (!domain.shares)
    WHERRY_TRY(openHandle(library_, domain.handle, report));
  ++domain.shares;
  generation_ = domain.generation;
  return WHERRY_OK;
}

bool DomainShare::joined() const {
  Lock lock(domain.lock);
  return generation_ == domain.generation;
}

void DomainShare::leave(bool dead) {
  Lock lock(domain.lock);
  bool counted = generation_ == domain.generation;
  generation_ = 0;
  if (!counted || (--domain.shares && !dead))
    return;
  // Closing frees the handle, and FastRPC reads it again when a call fails.
  while (uint32_t calls = __atomic_load_n(&domain.calls, __ATOMIC_ACQUIRE))
    platform::waitWhileEqual(&domain.calls, calls);
  library_.close(domain.handle);
  domain.shares = 0;
  ++domain.generation;
}

int DomainShare::invoke(uint32_t method, Argument* arguments, Reply& reply) {
  {
    Lock lock(domain.lock);
    if (generation_ != domain.generation)
      return kConnectionReset;
    __atomic_add_fetch(&domain.calls, 1, __ATOMIC_RELAXED);
  }
  // FastRPC reports success for a call that fails while it is closing the domain, or has.
  reply.status = kNoAnswer;
  int code = library_.invoke(domain.handle, method, arguments);
  __atomic_sub_fetch(&domain.calls, 1, __ATOMIC_RELEASE);
  platform::wakeAll(&domain.calls);
  return !code && reply.status == kNoAnswer ? static_cast<int>(kBadHandle) : code;
}

bool DomainShare::unload(uint32_t session) {
  Reply reply;
  Argument arguments[] = {{{&session, sizeof session}}, {{&reply, sizeof reply}}};
  return invoke(kUnload, arguments, reply) == 0;
}

} // namespace wherry::fastrpc
