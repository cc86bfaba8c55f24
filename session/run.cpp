#include "session/run.h"

namespace wherry::session {

std::vector<NamedTensor> run(const JobRequest& request) {
  Job job = startJob(request);
  Step step("running");
  std::vector<NamedTensor> outputs;
  for (Tensor& value : job.device.run(job.module, job.inputs, job.run))
    outputs.push_back({job.info.outputs.at(outputs.size()).name, std::move(value)});
  return outputs;
}

} // namespace wherry::session
