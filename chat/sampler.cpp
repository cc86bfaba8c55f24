#include "chat/sampler.h"

#include "chat/failure.h"

namespace wherry::chat {
namespace {

/// SplitMix64, to a number in [0, 1).
double nextUniform(uint64_t& state) {
  uint64_t x = state += 0x9E3779B97F4A7C15;
  x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9;
  x = (x ^ x >> 27) * 0x94D049BB133111EB;
  return static_cast<uint32_t>((x ^ x >> 31) >> 32) * 0x1p-32;
}

} // namespace

wherry_status Sampler::start(const wherry_reply_options& options, const Sampling& own,
                             wherry_error* error) {
  auto either = [](auto given, auto fallback) { return given < 0 ? fallback : given; };
  Sampling settings = {either(options.temperature, own.temperature),
                       either(options.top_k, own.topK), either(options.top_p, own.topP),
                       either(options.min_p, own.minP),
                       either(options.repetition_penalty, own.repetitionPenalty)};
  const char* wrong = !(settings.temperature <= __FLT_MAX__) ? "temperature must be finite"
                      : !(settings.topP <= 1)                ? "top_p must be from 0 to 1"
                      : !(settings.minP <= 1)                ? "min_p must be from 0 to 1"
                      : !(settings.repetitionPenalty > 0 && settings.repetitionPenalty <= 1e6F)
                          ? "repetition_penalty must be above 0, and at most a million"
                          : nullptr;
  if (wrong)
    return fail(error, WHERRY_ERROR_ARGUMENT, "", "%s", wrong);
  settings_ = settings;
  libc::Time now = {};
  libc::readClock(0, &now);
  random_ = options.seed < 0 ? now.words[0] * uint64_t{1'000'000'007} + now.words[1] : options.seed;
  return WHERRY_OK;
}

Span<float> Sampler::penalize(Span<float> logits, Span<int32_t> earlier) {
  float penalty = settings_.repetitionPenalty;
  if (penalty == 1)
    return logits;
  penalized_.add(logits);
  for (size_t token : earlier)
    if (token < penalized_.size())
      penalized_[token] = logits[token] < 0 ? logits[token] * penalty : logits[token] / penalty;
  return penalized_.span();
}

void Sampler::keepTopK(Span<float> logits) {
  size_t most = settings_.topK;
  for (size_t token = 0; token < logits.size; ++token) {
    Candidate candidate = {logits.data[token], static_cast<int32_t>(token)};
    if (!most || most >= logits.size) {
      candidates_.add(candidate);
    } else if (candidates_.size() < most) {
      candidates_.push(candidate);
    } else if (candidate.score > candidates_[0].score) {
      candidates_.pop();
      candidates_.push(candidate);
    }
  }
}

/// The fewest likeliest that make up top-p. A heap sorts no more of them than that takes.
void Sampler::keepTopP() {
  double total = 0, kept = 0;
  for (Candidate candidate : candidates_.span()) {
    total += candidate.score;
    unsorted_.push({-candidate.score, -candidate.token});
  }
  candidates_.resize(0);
  while (unsorted_.size() && (!candidates_.size() || kept < settings_.topP * total)) {
    Candidate negated = unsorted_.pop();
    candidates_.add({-negated.score, -negated.token});
    kept -= negated.score;
  }
}

int32_t Sampler::draw() {
  auto counts = [&](Candidate one) { return one.score > 0 && one.score >= settings_.minP; };
  double total = 0;
  for (Candidate candidate : candidates_.span())
    total += counts(candidate) ? candidate.score : 0;
  double rest = nextUniform(random_) * total;
  int32_t token = 0;
  for (Candidate candidate : candidates_.span())
    if (counts(candidate) && rest >= 0) {
      token = candidate.token;
      rest -= candidate.score;
    }
  return token;
}

wherry_status Sampler::choose(Span<float> logits, Span<int32_t> earlier, int32_t& token,
                              wherry_error* error) {
  penalized_.clear();
  candidates_.clear();
  unsorted_.clear();
  logits = penalize(logits, earlier);
  if (penalized_.failed())
    return outOfMemory(error);
  float best = -__builtin_inff();
  for (size_t at = 0; at < logits.size && !__builtin_isnan(best); ++at)
    if (!(logits.data[at] <= best)) {
      best = logits.data[at];
      token = static_cast<int32_t>(at);
    }
  if (!__builtin_isfinite(best))
    return fail(error, WHERRY_ERROR_VALUE, "find the layer at fault with `wherry check`",
                "the model's logits are not finite");
  if (settings_.temperature == 0)
    return WHERRY_OK;

  keepTopK(logits);
  // A score is now a probability over the greatest one.
  for (size_t at = 0; at < candidates_.size(); ++at)
    candidates_[at].score =
        libc::exponential((candidates_[at].score - best) / settings_.temperature);
  if (settings_.topP < 1)
    keepTopP();
  token = draw();
  return candidates_.failed() || unsorted_.failed() ? outOfMemory(error) : WHERRY_OK;
}

} // namespace wherry::chat
