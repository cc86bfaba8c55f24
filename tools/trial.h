// Measuring a variant of a model against its default, on one device. The two take turns, so that
// whatever else the device is doing falls on both alike.
#pragma once

#include "tools/job.h"

namespace wherry {

/// Each turn's time for the variant over its time for the default, in rising order.
struct Ratios {
  std::vector<double> turns;

  double median() const { return turns[turns.size() / 2]; }
  double upperQuartile() const { return turns[turns.size() * 3 / 4]; }
};

struct Contest {
  Ratios whole;
  std::map<std::string, Ratios> kernels;
  double defaultSeconds = 0; ///< Of the last turn.
};

/// After any Error, make a new one: the device may be lost.
class TestBench {
public:
  explicit TestBench(const JobFlags& flags);

  const Job& job() const { return job_; }
  /// Of the default.
  const Timing& timing() const { return timing_; }
  std::map<std::string, double> secondsByKernel(const Timing& timing) const;

  /// Compiles and loads a variant in place of the last, and gives each kernel's choices in it.
  /// Throws if any of its layers or outputs differs from the default's.
  std::map<std::string, std::vector<Choice>> prepare(const Tuning& tuning);
  Contest race(int turns);

private:
  /// By the layers' positions, and then the outputs.
  std::map<size_t, Tensor> resultsOf(const DeviceModule& module);
  Timing time(const DeviceModule& module);

  Path model_;
  Job job_;
  TargetInfo target_;
  std::map<size_t, Tensor> expected_;
  Timing timing_;
  TemporaryFolder folder_;
  std::optional<DeviceModule> variant_;
};

} // namespace wherry
