#include "runtime/drivers/gpu/queue.h"

#include "runtime/divide.h"
#include "runtime/drivers/gpu/sharing.h"

namespace wherry::runtime::gpu {
namespace {

/// A tenth of a second's work at 5 billion multiply-adds a second, or for a card of its own at 170.
uint64_t workLimit(const Facts& facts) {
  return facts.kind == Kind::Discrete ? uint64_t{1} << 34 : uint64_t{1} << 29;
}

} // namespace

bool Queue::open(Device& device, size_t batchLength) {
  device_ = &device;
  batchLength_ = batchLength;
  times_ = static_cast<uint64_t*>(platform::allocatePages(scratchBytes()));
  pending_ = times_ ? reinterpret_cast<Launch*>(times_ + batchLength) : nullptr;
  return times_ != nullptr;
}

void Queue::close() {
  if (!device_)
    return;
  Lock lock(device_->lock);
  for (Batch& batch : kept_) {
    device_->forget(batch);
    platform::freePages(batch.launches, batch.capacity * sizeof(Launch));
  }
  platform::freePages(times_, scratchBytes());
}

void Queue::restart(const Program& program, uint64_t* layerTimes) {
  program_ = &program;
  layerTimes_ = layerTimes;
  position_ = pendingCount_ = pendingWork_ = 0;
  whole_ = true;
}

wherry_status Queue::add(Launch& launch, size_t groups, size_t work, Report& report) {
  uint64_t limit = workLimit(device_->facts());
  uint64_t fitting = divide<uint64_t>(limit, work ? work : 1).quotient;
  size_t most = fitting < 1 ? 1 : fitting > kMaxGroups ? kMaxGroups : fitting;
  // Without a clock on the device, a launch is timed by being alone.
  size_t length = layerTimes_ && !device_->timestamps ? 1 : batchLength_;
  for (size_t first = 0; first < groups; first += most) {
    launch.parameters[0] = first;
    launch.groups = groups - first < most ? groups - first : most;
    uint64_t added = uint64_t{launch.groups} * work;
    if (pendingWork_ + added > limit)
      WHERRY_TRY(flush(report));
    pending_[pendingCount_++] = launch;
    pendingWork_ += added;
    if (pendingCount_ == length)
      WHERRY_TRY(flush(report));
  }
  return WHERRY_OK;
}

wherry_status Queue::recordInto(Batch& batch, size_t count, Report& report) {
  bool timed = layerTimes_ && device_->timestamps;
  if (batch.count == count && batch.timed == timed &&
      __builtin_memcmp(batch.launches, pending_, count * sizeof(Launch)) == 0)
    return WHERRY_OK;
  device_->forget(batch);
  batch.count = 0;
  if (batch.capacity < count) {
    platform::freePages(batch.launches, batch.capacity * sizeof(Launch));
    batch.launches = static_cast<Launch*>(platform::allocatePages(count * sizeof(Launch)));
    batch.capacity = batch.launches ? count : 0;
    if (!batch.launches)
      return report.outOfMemory(count * sizeof(Launch));
  }
  __builtin_memcpy(batch.launches, pending_, count * sizeof(Launch));
  batch.count = count;
  batch.timed = timed;
  wherry_status status = device_->record(*program_, batch, report);
  if (status != WHERRY_OK)
    batch.count = 0;
  return status;
}

void Queue::nameLaunches(size_t count, Text& message) const {
  // The last comes first, since a long list is cut short.
  if (pending_[0].layer() != pending_[count - 1].layer())
    message.add("\n  the batch ended with ",
                Quoted{program_->layerName(pending_[count - 1].layer())});
  message.add("\n  in flight: ");
  for (size_t at = 0; at < count; ++at)
    if (at == 0 || pending_[at].layer() != pending_[at - 1].layer())
      message.add(at ? ", " : "", Quoted{program_->layerName(pending_[at].layer())});
}

wherry_status Queue::flush(Report& report) {
  size_t count = pendingCount_;
  pendingCount_ = pendingWork_ = 0;
  if (count == 0)
    return WHERRY_OK;
  Batch& batch = kept_[position_];
  position_ += position_ + 1 < kMaxKept;

  Lock lock(device_->lock);
  whole_ = false;
  WHERRY_TRY(checkAlive(*device_, report));
  WHERRY_TRY(recordInto(batch, count, report));
  uint64_t start = platform::nanoseconds();
  if (wherry_status status = device_->submit(*program_, batch, times_, report)) {
    nameLaunches(count, report.message);
    return status;
  }
  whole_ = true;
  for (size_t at = 0; layerTimes_ && at < count; ++at)
    layerTimes_[pending_[at].layer()] += batch.timed ? times_[at] : platform::nanoseconds() - start;
  return WHERRY_OK;
}

} // namespace wherry::runtime::gpu
