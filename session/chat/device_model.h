// A language model on any device that --on reaches.
#pragma once

#include "session/job.h"

namespace wherry::session {

class DeviceModel {
public:
  /// Compiles it if need be, and loads it.
  explicit DeviceModel(const JobRequest& request);

  const Job& job() const { return job_; }
  int64_t vocabulary() const { return vocabulary_; }
  /// The most tokens that its cache can hold.
  int64_t context() const { return context_; }

  /// Adds tokens to the cache. The logits that follow them come back only if they are wanted.
  Tensor feed(std::span<const int32_t> tokens, bool wantsLogits);
  void rewind(size_t length);

private:
  struct Method {
    uint32_t number;
    size_t inputs, outputs, tokens, logits;
  };

  Method find(const std::string& name, const Path& file);

  Job job_;
  int64_t vocabulary_ = 0, context_ = kMaxSymbolValue;
  Method prefill_, decode_;
};

} // namespace wherry::session
