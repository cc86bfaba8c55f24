// Chooses the next token. The steps and their order are those of `transformers`: the repetition
// penalty, the temperature, top-k, top-p and min-p.
#pragma once

#include "chat/format.h"

#include <wherry/chat.h>

namespace wherry::chat {

class Sampler {
public:
  /// Checks the options, and takes from `own` those that they leave open.
  wherry_status start(const wherry_reply_options& options, const Sampling& own,
                      wherry_error* error);

  wherry_status choose(Span<float> logits, Span<int32_t> earlier, int32_t& token,
                       wherry_error* error);

private:
  struct Candidate {
    float score;
    int32_t token;
    /// Of equals the later token goes first, so that top-k of 1 is greedy.
    bool operator<(const Candidate& other) const {
      return score != other.score ? score < other.score : token > other.token;
    }
  };

  Span<float> penalize(Span<float> logits, Span<int32_t> earlier);
  void keepTopK(Span<float> logits);
  void keepTopP();
  int32_t draw();

  Sampling settings_ = {};
  uint64_t random_ = 0;
  List<float> penalized_;
  List<Candidate> candidates_, unsorted_;
};

} // namespace wherry::chat
