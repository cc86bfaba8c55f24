#include "session/run.h"

#include "base/module/seed.h"

namespace wherry::session {

std::vector<NamedTensor> run(const JobRequest& request) {
  Job job = startJob(request, {.freshSeed = true});
  Step step("running");
  std::vector<NamedTensor> outputs;
  for (Tensor& value : job.device.run(job.module, job.inputs, job.run))
    outputs.push_back({job.info.outputs.at(outputs.size()).name, std::move(value)});
  std::erase_if(outputs, [](const NamedTensor& output) { return output.name == kSeedOutput; });
  return outputs;
}

} // namespace wherry::session
