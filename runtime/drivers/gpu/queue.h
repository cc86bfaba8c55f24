// Gathers one instance's launches into batches. A batch is bounded in launches and in work, so that
// a phone's watchdog never sees a long one, and a lost device can be put down to a few kernels.
// Each starts as soon as it is full, and the CPU goes on to the next without waiting.
//
// A run usually makes the same launches as the one before. So the queue keeps each batch that the
// device has recorded, and submits it again if the batch in that position is the same.
#pragma once

#include "runtime/drivers/gpu/device.h"

namespace wherry::runtime::gpu {

class Queue {
public:
  /// False if there is no memory. close() is needed either way.
  bool open(Device& device, size_t batchLength);
  void close();

  /// Starts a run. Unless `layerTimes` is null, each launch's time is added to its layer's.
  void restart(const Program& program, uint64_t* layerTimes);
  /// Runs `launch` over so many groups, in as many pieces as that takes. `work` is what one group
  /// does, in multiply-adds or the like.
  wherry_status add(Launch& launch, size_t groups, size_t work, Report& report);
  /// Starts all that was added.
  wherry_status flush(Report& report);
  /// Returns when that is done, and every transfer too.
  wherry_status finish(Report& report);
  /// False once a batch of this run has failed.
  bool isWhole() const { return whole_; }

private:
  /// The batches beyond these, as in a long loop, share the last place.
  static constexpr size_t kMaxKept = 512;

  size_t scratchBytes() const { return batchLength_ * (sizeof(uint64_t) + sizeof(Launch)); }
  wherry_status recordInto(Batch& batch, size_t count, Report& report);
  wherry_status submit(size_t count, Report& report);
  /// Waits for the batches in flight. `status` is a failure that has been reported, if there is
  /// one.
  wherry_status retire(wherry_status status, Report& report);
  void nameLaunches(const Batch& batch, Text& message) const;

  Device* device_ = nullptr;
  const Program* program_ = nullptr;
  size_t batchLength_ = 0;
  uint64_t* layerTimes_ = nullptr;

  uint64_t* times_ = nullptr;
  Launch* pending_ = nullptr;
  size_t pendingCount_ = 0;
  uint64_t pendingWork_ = 0;
  bool whole_ = true;

  /// Those in flight are from `retired_` up to `position_`.
  size_t retired_ = 0, position_ = 0;
  uint64_t workInFlight_ = 0;
  Batch kept_[kMaxKept] = {};
};

} // namespace wherry::runtime::gpu
