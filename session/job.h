// What `run`, `check`, `bench` and `tune` share: from a file, inputs and --on to a module that is
// loaded on a device, compiling on the way if the file is a model.
#pragma once

#include "driver/progress.h"
#include "session/device.h"
#include "session/model.h"
#include "session/pictures.h"

namespace wherry::session {

struct JobRequest : ModelRequest {
  std::vector<std::string> inputs; ///< Each is [NAME=]FILE.
  PictureOptions pictures;
  DeviceRequest device;
  RunOptions run;
  std::optional<int64_t> seed;
};

Options optionsOf(JobRequest& request);
/// For loadMethods(): none that give inputs, or that pick or change a graph.
Options deviceOptionsOf(JobRequest& request);

struct JobPolicy {
  /// The batch size of the seeded inputs that stand in where there is no -i. Without it, inputs are
  /// required.
  std::optional<int64_t> seededBatch;
  /// Keep symbolic sizes as `compile` would, if the model allows, rather than fix them to the
  /// inputs.
  bool keepSymbols = false;
  /// Without --seed, random operators give other numbers each time, unless the model seeds them.
  bool freshSeed = false;
  bool countInstructions = false;
  /// Leave every choice to the cost model, and have each layer say what its choices were.
  bool listChoices = false;
};

struct Job {
  std::vector<Tensor> inputs;
  /// What the model was compiled with. Nothing if the file was compiled already.
  std::optional<CompileOptions> options;
  std::optional<driver::Compiled> compiled;
  /// Of the variant that the device runs.
  ModuleInfo info;
  Bindings bindings;
  Device device;
  DeviceModule module;
  RunOptions run;
  /// Lists the inputs, if they are seeded ones whose sizes or integers a model might not accept.
  std::string madeUp;
};

Job startJob(const JobRequest& request, const JobPolicy& policy = {});

/// For a caller that runs several methods in turn. The job has no inputs, and `info` lists them
/// all.
Job loadMethods(const JobRequest& request);

/// Throws `error`, and says so if it came of running the job on inputs that were made up.
[[noreturn]] void failToRun(const Job& job, const Error& error);

} // namespace wherry::session
