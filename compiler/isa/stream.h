// Registers that are read from memory one after another. AArch64 loads up to four with one
// instruction, which also moves the address past them, so a loop over streams has no arithmetic on
// addresses. The instruction takes no offset, and so pays only where memory is read in order.
#pragma once

#include "compiler/emit/emitter.h"

namespace wherry {

class Stream {
public:
  /// The most registers that one instruction loads.
  static constexpr int kMost = 4;
  static bool existsOn(const Processor& processor);

  Stream(Emitter& k, const Pointer& start);
  /// A loop carries a stream as its position().
  explicit Stream(Vector position) : position_(position) {}
  Vector position() const { return position_; }

  /// The next `count` registers, which are loaded in their turn among what is settled().
  Vectors peek(DType type, int count) const;
  /// The same, and it moves past them.
  Vectors take(DType type, int count);

private:
  Vector position_;
};

} // namespace wherry
