#include "runtime/drivers/gpu/queue.h"

#include "runtime/divide.h"
#include "runtime/drivers/gpu/sharing.h"

namespace wherry::runtime::gpu {
namespace {

/// A tenth of a second's work at 5 billion multiply-adds a second, or for a card of its own at 700.
uint64_t workLimit(const Facts& facts) {
  return facts.kind == Kind::Discrete ? uint64_t{1} << 36 : uint64_t{1} << 29;
}

/// How many full batches the CPU may be ahead. What is queued cannot be cancelled.
constexpr uint64_t kMostAhead = 64;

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
  retired_ = position_ = pendingCount_ = pendingWork_ = 0;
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

void Queue::nameLaunches(const Batch& batch, Text& message) const {
  const Launch* launches = batch.launches;
  // The last comes first, since a long list is cut short.
  if (uint32_t last = launches[batch.count - 1].layer(); launches[0].layer() != last)
    message.add("\n  the batch ended with ", Quoted{program_->layerName(last)});
  message.add("\n  in flight: ");
  for (size_t at = 0; at < batch.count; ++at)
    if (at == 0 || launches[at].layer() != launches[at - 1].layer())
      message.add(at ? ", " : "", Quoted{program_->layerName(launches[at].layer())});
}

wherry_status Queue::submit(size_t count, Report& report) {
  WHERRY_TRY(checkAlive(*device_, report));
  Batch& batch = kept_[position_];
  WHERRY_TRY(recordInto(batch, count, report));
  for (size_t at = 0; at < count; ++at)
    for (const Binding& binding : pending_[at].bindings)
      if (binding.buffer)
        WHERRY_TRY(device_->lend(*binding.buffer, report));
  ++position_;
  return device_->submit(*program_, batch, times_, report);
}

wherry_status Queue::retire(wherry_status status, Report& report) {
  Report quiet(nullptr);
  auto note = [&](wherry_status next) { status = status ? status : next; };
  note(device_->wait(status ? quiet : report));
  // Another instance's wait may have been the one that was told.
  if (status == WHERRY_OK)
    note(checkAlive(*device_, report));
  const Batch* suspect = nullptr;
  for (size_t at = retired_; at < position_; ++at) {
    wherry_status outcome = device_->retire(kept_[at], times_, status ? quiet : report);
    note(outcome);
    if (!suspect && (outcome != WHERRY_OK || at + 1 == position_))
      suspect = &kept_[at];
  }
  if (status != WHERRY_OK && suspect)
    nameLaunches(*suspect, report.message);
  whole_ &= status == WHERRY_OK;
  retired_ = position_ -= position_ == kMaxKept;
  workInFlight_ = 0;
  return status;
}

wherry_status Queue::flush(Report& report) {
  size_t count = pendingCount_;
  workInFlight_ += pendingWork_;
  pendingCount_ = pendingWork_ = 0;
  if (count == 0)
    return WHERRY_OK;

  Lock lock(device_->lock);
  uint64_t start = layerTimes_ ? platform::nanoseconds() : 0;
  wherry_status status = submit(count, report);
  // Batches of one are for finding a fault, which a driver may keep no trace of.
  if (status == WHERRY_OK && !layerTimes_ && batchLength_ > 1 && position_ < kMaxKept &&
      workInFlight_ < kMostAhead * workLimit(device_->facts()))
    return WHERRY_OK;
  if (wherry_status outcome = retire(status, report))
    return outcome;
  for (size_t at = 0; layerTimes_ && at < count; ++at)
    layerTimes_[pending_[at].layer()] +=
        device_->timestamps ? times_[at] : platform::nanoseconds() - start;
  return WHERRY_OK;
}

wherry_status Queue::finish(Report& report) {
  WHERRY_TRY(flush(report));
  Lock lock(device_->lock);
  return retire(WHERRY_OK, report);
}

} // namespace wherry::runtime::gpu
