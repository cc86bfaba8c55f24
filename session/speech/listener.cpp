#include "session/speech/listener.h"

#include "base/error.h"
#include "driver/progress.h"
#include "session/speech/pauses.h"

#include <algorithm>
#include <cmath>

namespace wherry::session {
namespace {

using Logits = std::vector<float>;

/// A window whose words do not fit the decoder is halved, and so are its halves.
constexpr int kMostHalvings = 2;
/// The least probability of a language that later windows are taken to be in too.
constexpr double kSureLanguage = 0.8;

double logProbability(const Logits& logits, int32_t token) {
  float largest = std::ranges::max(logits);
  double sum = 0;
  for (float logit : logits)
    sum += std::exp(logit - largest);
  return logits[token] - largest - std::log(sum);
}

void suppress(Logits& logits, const std::vector<int32_t>& tokens) {
  for (int32_t token : tokens)
    logits.at(token) = -INFINITY;
}

class Listener {
public:
  Listener(const SpeechModel& model, const SpeechRules& rules, std::span<const float> sound)
      : model_(model), rules_(rules), sound_(sound), heard_{.prompt = rules.prompt} {}

  Heard listen() {
    Step step("transcribing");
    for (size_t start = 0, end; start < sound_.size(); start = end) {
      step.update(format("transcribing: {} of {} s", start / rules_.sampleRate,
                         sound_.size() / rules_.sampleRate));
      end = endOfWindow(start);
      for (Passage& passage : hearWhole(start, end, kMostHalvings))
        if (!passage.tokens.empty())
          heard_.passages.push_back(std::move(passage));
    }
    return heard_;
  }

private:
  /// A scrap at the end, such as a breath, would be a window in which the model invents words.
  size_t endOfWindow(size_t start) const {
    size_t window = model_.windowSamples;
    if (sound_.size() - start <= window)
      return sound_.size();
    size_t latest = std::min(start + window, sound_.size() - window / 6);
    return quietestPoint(sound_, rules_.sampleRate, latest - window / 3, latest);
  }

  /// In some scripts 30 s of speech take more tokens than the decoder has positions.
  std::vector<Passage> hearWhole(size_t start, size_t end, int halvings) {
    Passage whole = hear(start, end);
    if (!whole.cutShort || halvings == 0)
      return {whole};
    size_t third = (end - start) / 3;
    size_t middle = quietestPoint(sound_, rules_.sampleRate, start + third, end - third);
    std::vector<Passage> parts;
    std::pair ofWhole(heard_.prompt, settled_);
    for (auto [from, to] : {std::pair(start, middle), std::pair(middle, end)})
      for (const Passage& part : hearWhole(from, to, halvings - 1))
        if (parts.emplace_back(part).cutShort) {
          std::tie(heard_.prompt, settled_) = ofWhole;
          return {whole};
        }
    return parts;
  }

  Passage hear(size_t start, size_t end) {
    Passage passage{start, end};
    std::span<const float> sound = sound_.subspan(start, end - start);
    if (isSilent(sound))
      return passage;
    model_.encode(sound);
    std::vector<int32_t> prompt = settled_ ? heard_.prompt : rules_.prompt;
    Logits logits = decode(prompt[0]);
    bool doubtful = rules_.noSpeech != SpeechRules::kNone &&
                    std::exp(logProbability(logits, rules_.noSpeech)) > rules_.noSpeechThreshold;
    // Over a quiet room it goes on to say "you", and is sure enough of that to pass the test below.
    if (doubtful && isSteady(sound, rules_.sampleRate))
      return passage;
    int32_t language = likeliestLanguage(logits);
    bool sure = language != SpeechRules::kNone && !doubtful &&
                std::exp(logProbability(logits, language)) > kSureLanguage;
    std::ranges::replace(prompt, SpeechRules::kNone, language);
    for (int32_t token : std::span(prompt).subspan(1))
      logits = decode(token);

    suppress(logits, rules_.suppressedFirst);
    double sum = 0;
    for (;; logits = decode(passage.tokens.back())) {
      suppress(logits, rules_.suppressed);
      auto token = static_cast<int32_t>(std::ranges::max_element(logits) - logits.begin());
      sum += doubtful ? logProbability(logits, token) : 0;
      if (std::ranges::count(rules_.stops, token))
        break;
      passage.tokens.push_back(token);
      passage.cutShort = std::ssize(passage.tokens) == rules_.mostTokens;
      if (passage.cutShort)
        break;
    }
    auto choices = static_cast<double>(passage.tokens.size() + !passage.cutShort);
    if (passage.tokens.empty() || (doubtful && sum / choices < rules_.logProbabilityThreshold))
      return {start, end};
    heard_.prompt = prompt;
    // Music or noise at the start must not choose the language of the speech that follows.
    settled_ |= sure && !passage.cutShort;
    return passage;
  }

  Logits decode(int32_t token) const {
    Logits logits = model_.decode(token);
    if (!std::isfinite(logits.at(token)))
      throw Error("the model's logits are not finite",
                  "its weights may be damaged; `wherry check` tells if the fault is Wherry's");
    return logits;
  }

  int32_t likeliestLanguage(const Logits& logits) const {
    auto best = std::ranges::max_element(rules_.languages, {},
                                         [&](const auto& each) { return logits.at(each.second); });
    return best == rules_.languages.end() ? SpeechRules::kNone : best->second;
  }

  const SpeechModel& model_;
  const SpeechRules& rules_;
  std::span<const float> sound_;
  Heard heard_;
  bool settled_ = false;
};

} // namespace

Heard listen(const SpeechModel& model, const SpeechRules& rules, std::span<const float> sound) {
  return Listener(model, rules, sound).listen();
}

} // namespace wherry::session
