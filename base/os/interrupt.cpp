#include "base/os/interrupt.h"

#include <utility>

namespace wherry {
namespace {

thread_local InterruptScope* innermost = nullptr;

} // namespace

InterruptScope::InterruptScope(bool (*check)())
    : check_(check), outer_(std::exchange(innermost, this)) {}

InterruptScope::~InterruptScope() { innermost = outer_; }

bool InterruptScope::active() { return innermost != nullptr; }

bool InterruptScope::interrupted() {
  if (innermost && !innermost->interrupted_)
    innermost->interrupted_ = innermost->check_();
  return innermost && innermost->interrupted_;
}

} // namespace wherry
