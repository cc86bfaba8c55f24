// The vote for the DSP's clocks. Without one it stays at its lowest, and a vote that is held while
// nothing runs drains the battery.
#pragma once

#include <stdint.h>

namespace wherry::dsp {

/// Keeps the clocks at their highest while any of these exists.
class ClockVote {
public:
  ClockVote();
  ClockVote(const ClockVote&) = delete;
  ClockVote& operator=(const ClockVote&) = delete;
  ~ClockVote();

  /// 0, the system's code for refusing, or kNoVote.
  int32_t failure;
};

} // namespace wherry::dsp
