// `tune`: one search for each kernel's best choices, on one device or many.
#pragma once

#include "session/tune/trial.h"
#include "tune/search.h"

namespace wherry::session {

struct TuneRequest : JobRequest {
  Path records; ///< To go on from, and to add to.
  double budget = 300;
  tune::Shard shard;
  /// All of one kind, in place of `device.on`. A tracker's key stands for all of its free devices.
  std::vector<std::string> devices;
  /// Has a TestBench in another process measure each trial. A thread for each device calls it.
  std::function<Measurement(const std::string& device, const Trial&)> elsewhere;
};

struct TuneResult {
  tune::Setting setting;
  size_t devices = 0, trials = 0, candidates = 0, kernels = 0, changed = 0;
  bool finished = false; ///< No candidate is left.
  bool verified = false; ///< The tuned time is the whole model's, and not a sum over its layers.
  double defaultMs = 0, tunedMs = 0;
};

Options optionsOf(TuneRequest& request);
TuneResult tune(const TuneRequest& request);
std::string toJson(const TuneResult& result);

} // namespace wherry::session
