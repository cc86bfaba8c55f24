#include "runtime/drivers/fastrpc/dsp/clocks.h"

#include "runtime/drivers/fastrpc/dsp/system.h"
#include "runtime/drivers/fastrpc/lock.h"
#include "runtime/drivers/fastrpc/protocol.h"

namespace wherry::dsp {
namespace {

uint32_t voting, voters;
int32_t lastVote;

} // namespace

ClockVote::ClockVote() {
  fastrpc::Lock lock(voting);
  if (!voters++)
    lastVote = requestPower ? requestPower(100, 100, 1) : fastrpc::kNoVote;
  failure = lastVote;
}

ClockVote::~ClockVote() {
  fastrpc::Lock lock(voting);
  if (!--voters && !lastVote)
    requestPower(0, 0, INT32_MAX);
}

} // namespace wherry::dsp
