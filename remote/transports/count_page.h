// What the QEMU plugin that counts instructions shares with the client that started QEMU.
#pragma once

#include <stdint.h>

namespace wherry::remote {

struct CountPage {
  uint64_t mark;  ///< From the client: the guest's address of the function that brackets a run.
  uint64_t total; ///< Instructions so far.
  uint64_t atLastMark, atMarkBefore;
};

} // namespace wherry::remote
