// Measuring a variant of a model against its default, on one device. The two take turns, so that
// whatever else the device is doing falls on both alike.
#pragma once

#include "session/job.h"

#include <set>

namespace wherry::session {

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

struct Trial {
  /// The variant. With none, the measurement is of the default alone.
  Tuning tuning;
  int turns = 0;
  /// If a kernel's ratio falls below its figure here, the race is run afresh and for longer, since
  /// the best of many noisy times flatters.
  std::map<std::string, double> toBeat;
};

struct Measurement {
  std::string target;
  int threads = 1;
  /// The default's time, whole and for each kernel.
  double defaultSeconds = 0;
  std::map<std::string, double> seconds;
  /// What each kernel of the variant chose.
  std::map<std::string, std::vector<Choice>> choices;
  Contest contest;
  std::set<std::string> promising; ///< The kernels for which the race was run afresh.
};

/// So that a trial can be sent to another process of this release, and its measurement back.
std::string encode(const Trial& trial);
std::string encode(const Measurement& measurement);
Trial decodeTrial(std::string_view bytes);
Measurement decodeMeasurement(std::string_view bytes);

/// After any Error, make a new one: the device may be lost.
class TestBench {
public:
  explicit TestBench(const JobRequest& request);

  /// Throws if any of the variant's layers or outputs differs from the default's.
  Measurement measure(const Trial& trial);

private:
  std::map<std::string, double> secondsByKernel(const Timing& timing) const;
  /// Compiles and loads a variant in place of the last, and gives its description.
  ModuleInfo prepare(const Tuning& tuning);
  Contest race(int turns);
  /// By the layers' positions, and then the outputs.
  std::map<size_t, Tensor> resultsOf(const DeviceModule& module);
  /// How far the reference lets such a result move, if it has that value.
  std::optional<Tensor> boundsOf(size_t position);
  Timing time(const DeviceModule& module);

  Path model_;
  Job job_;
  TargetInfo target_;
  std::map<size_t, Tensor> expected_;
  std::optional<Verdict> verdict_;
  Timing timing_;
  TemporaryFolder folder_;
  std::optional<DeviceModule> variant_;
};

} // namespace wherry::session
