// Ctrl-C for a program that must outlive it, as a Python interpreter does. The command line needs
// none of this: the signal ends it, and its children with it.
#pragma once

namespace wherry {

/// While one lives, this thread's waits ask `check` as they start, and ten times a second. Once it
/// has said true, they all end at once, as though their time had run out.
class InterruptScope {
public:
  explicit InterruptScope(bool (*check)());
  InterruptScope(const InterruptScope&) = delete;
  InterruptScope& operator=(const InterruptScope&) = delete;
  ~InterruptScope();

  /// Whether this thread is in one.
  static bool active();
  /// Asks the innermost again, unless it has said true already. False outside any.
  static bool interrupted();

private:
  bool (*check_)();
  bool interrupted_ = false;
  InterruptScope* outer_;
};

} // namespace wherry
