#include "tune/search.h"

#include <algorithm>

namespace wherry::tune {
namespace {

/// Of each choice, as the cost model ranks them.
constexpr size_t kMostCandidates = 8;
/// A trial varies the longest kernels that have candidates left, up to this share of their time.
constexpr double kShareInTrial = 0.95;

/// FNV-1a, which is the same on every machine.
uint32_t hashOf(std::string_view text) {
  uint32_t hash = 2166136261;
  for (unsigned char c : text)
    hash = (hash ^ c) * 16777619;
  return hash >> 8;
}

} // namespace

bool follows(const std::vector<Choice>& choices, const Answers& answers) {
  return std::ranges::all_of(answers, [&](const auto& answer) {
    auto choice = std::ranges::find(choices, answer.first, &Choice::name);
    return choice != choices.end() && choice->taken == answer.second;
  });
}

void Search::addKernel(const std::string& kernel, double seconds, std::vector<Choice> choices) {
  auto shorter = std::ranges::find_if(kernels_, [&](auto& k) { return k.seconds < seconds; });
  kernels_.insert(shorter, {kernel, seconds, std::move(choices)});
}

bool Search::isOpen(const std::string& kernel, const Answers& answers) const {
  auto record = records_.find(kernel);
  return !answers.empty() && !pending_.contains({kernel, answers}) &&
         (record == records_.end() || !record->second.trials.contains(spell(answers))) &&
         static_cast<int>(hashOf(kernel + spell(answers)) % shard_.count) + 1 == shard_.number;
}

std::optional<Answers> Search::nextCandidate(const Kernel& kernel) const {
  for (size_t rank = 0; rank < kMostCandidates; ++rank) {
    // Later choices depend on earlier ones, so they go back to the cost model.
    Answers earlier;
    for (const Choice& choice : kernel.choices) {
      if (rank < choice.candidates.size() && choice.candidates[rank] != choice.taken) {
        Answers answers = earlier;
        if (rank > 0)
          answers[choice.name] = choice.candidates[rank];
        if (isOpen(kernel.name, answers))
          return answers;
      }
      if (choice.taken != choice.candidates.front())
        earlier[choice.name] = choice.taken;
    }
  }
  return std::nullopt;
}

Tuning Search::nextTrial() {
  Tuning trial;
  if (!retries_.empty()) {
    trial = std::move(retries_.front());
    retries_.pop_front();
    return trial;
  }
  std::vector<std::pair<const Kernel*, Answers>> open;
  double total = 0, taken = 0;
  for (const Kernel& kernel : kernels_) {
    if (std::optional<Answers> answers = nextCandidate(kernel)) {
      open.emplace_back(&kernel, *answers);
      total += kernel.seconds;
    }
  }
  for (const auto& [kernel, answers] : open) {
    if (taken > total * kShareInTrial)
      break;
    taken += kernel->seconds;
    trial[kernel->name] = answers;
    pending_.emplace(kernel->name, answers);
  }
  return trial;
}

double Search::ratioOf(const std::string& kernel) const {
  auto record = records_.find(kernel);
  return record == records_.end() ? 1 : record->second.ratio;
}

void Search::settle(const std::string& kernel, const Answers& answers,
                    std::optional<double> ratio) {
  pending_.erase({kernel, answers});
  records_[kernel].trials[spell(answers)] = ratio;
}

void Search::adopt(const std::string& kernel, const Answers& answers, double ratio,
                   std::vector<Choice> choices) {
  settle(kernel, answers, ratio);
  records_[kernel].use = answers;
  records_[kernel].ratio = ratio;
  std::ranges::find(kernels_, kernel, &Kernel::name)->choices = std::move(choices);
}

bool Search::fail(const Tuning& trial) {
  if (trial.size() > 1) {
    auto middle = std::next(trial.begin(), std::ssize(trial) / 2);
    retries_.emplace_back(trial.begin(), middle);
    retries_.emplace_back(middle, trial.end());
    return false;
  }
  if (failedOnce_.insert(trial).second) {
    retries_.push_back(trial);
    return false;
  }
  settle(trial.begin()->first, trial.begin()->second, std::nullopt);
  return true;
}

} // namespace wherry::tune
