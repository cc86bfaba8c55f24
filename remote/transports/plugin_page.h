// What our QEMU plugin shares with the client that started QEMU.
#pragma once

#include <stdint.h>

namespace wherry::remote {

struct PluginPage {
  uint64_t loaded; ///< Not 0 once QEMU has taken the plugin.

  uint64_t mark;  ///< From the client: the guest's address of the function that brackets a run.
  uint64_t total; ///< Instructions so far.
  uint64_t atLastMark, atMarkBefore;

  char fault[128]; ///< The access for which the plugin ended QEMU, if it did.
};

} // namespace wherry::remote
