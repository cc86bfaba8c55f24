// A language or speech model on any device that --on reaches. Beside its state, each of its methods
// takes one tensor, and may give the logits of the next token.
#pragma once

#include "session/job.h"

namespace wherry::session {

class DeviceModel {
public:
  /// Compiles it if need be, and loads it.
  explicit DeviceModel(const JobRequest& request)
      : file_(request.file), job_(loadMethods(request)) {}

  const Job& job() const { return job_; }
  /// How many logits it gives.
  int64_t vocabulary() const;
  /// The most tokens that its cache can hold.
  int64_t context() const;
  /// The most tokens that it takes in one run.
  int64_t longestRun() const;
  /// The packed tokenizer. Throws if it has none.
  std::string text() const;

  /// The logits come back only if they are wanted.
  Tensor call(std::string_view method, const NamedTensor& input, bool wantsLogits);
  /// Adds tokens to the cache.
  Tensor feed(std::span<const int32_t> tokens, bool wantsLogits);
  void rewind(size_t length) { job_.device.rewind(job_.module, std::nullopt, length, job_.run); }

private:
  Path file_;
  Job job_;
};

/// Throws unless it is one. A model that lacks a tokenizer that is needed is not compiled.
DeviceModel loadLanguageModel(const JobRequest& request, bool needsTokenizer);
void requireTokenizer(bool has, const Path& file);

} // namespace wherry::session
