// One thread for each device takes trials from a shared search, and the records are saved after
// every one. A candidate that looks faster is measured afresh before it is believed, since the best
// of many noisy times flatters. At the end the whole tuned model races the default.
#include "tools/tuner.h"

#include "base/os/interrupt.h"
#include "remote/tracker.h"
#include "tools/json.h"
#include "tools/table.h"
#include "tools/trial.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <mutex>
#include <thread>

namespace wherry {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kFirstTurns = 3, kConfirmingTurns = 7, kFinalTurns = 15;
/// A candidate has to beat the best so far by this much.
constexpr double kMargin = 0.97;
/// How long a lost device has to come back.
constexpr std::chrono::seconds kPatience{60};

std::atomic<bool> interrupted = false;
bool isInterrupted() { return interrupted; }

double secondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

int freeDevices(const JobFlags& flags) {
  if (!flags.on.starts_with("tracker://"))
    return 0;
  std::vector<KeyStatus> keys = listDevices(flags.on, flags.tokenFile);
  return keys.size() == 1 ? keys[0].free : 0;
}

class Tuner {
public:
  Tuner(const JobFlags& flags, Path file, tune::Records records, double budget, tune::Shard shard)
      : flags_(flags), file_(std::move(file)), budget_(budget), all_(std::move(records)),
        first_(std::make_unique<TestBench>(flags)),
        setting_{first_->job().info.target, first_->timing().threads}, records_(all_[setting_]),
        search_(records_, shard) {
    resume();
  }

  void searchOn(int devices) {
    std::vector<std::unique_ptr<TestBench>> benches(devices);
    benches[0] = std::move(first_);
    {
      std::vector<std::jthread> threads;
      threads.reserve(devices);
      for (auto& bench : benches)
        threads.emplace_back([&] { work(bench); });
    }
    if (isatty(STDERR_FILENO))
      std::fputs("\r\x1b[K", stderr);
    if (interrupted)
      throw Error(format("tuning was interrupted after {} trials", trials_), resumeHint());
    auto alive = std::ranges::find_if(benches, [](auto& bench) { return bench != nullptr; });
    if (alive == benches.end())
      throw Error(lastFailure_, resumeHint());
    first_ = std::move(*alive);
  }

  /// Withdraws the answers that do not hold up together, and all of them if the model is slower.
  void verify() {
    for (int attempt = 0; attempt < 2 && !tuning().empty(); ++attempt) {
      first_->prepare(tuning());
      Contest contest = first_->race(kFinalTurns);
      defaultSeconds_ = contest.defaultSeconds;
      if (contest.whole.median() < 1) {
        ratio_ = contest.whole.median();
        break;
      }
      for (const auto& [kernel, answers] : tuning())
        if (attempt > 0 || contest.kernels[kernel].upperQuartile() > kMargin)
          records_[kernel] = {.trials = records_[kernel].trials};
    }
    tune::writeRecords(file_, all_);
  }

  void report(bool json, bool verified) const {
    double ms = defaultSeconds_ * 1e3, ratio = verified ? ratio_ : estimatedRatio();
    if (json)
      return print({{"target", setting_.target},
                    {"threads", setting_.threads},
                    {"devices", devices_},
                    {"trials", trials_},
                    {"candidates", candidates_},
                    {"kernels", seconds_.size()},
                    {"changed", tuning().size()},
                    {"finished", finished_},
                    {"default_ms", ms},
                    {"tuned_ms", ms * ratio}});
    Table table("<<");
    table.add({"target", setting_.target});
    table.add({"threads", std::to_string(setting_.threads)});
    table.add({"tried", format("{} candidates, {}", candidates_,
                               finished_ ? "and none is left" : "and more are left")});
    table.add({"changed", format("{} of {} kernels", tuning().size(), seconds_.size())});
    table.add({"default", format("{:.4g} ms", ms)});
    table.add({"tuned", format("{:.4g} ms{}", ms * ratio, verified ? "" : ", by its layers")});
    table.add({"use it with", format("--tuning {}", file_.string())});
    table.print();
  }

private:
  /// Of this model's kernels alone.
  Tuning tuning() const {
    Tuning tuning = tune::tuningOf(records_);
    std::erase_if(tuning, [&](const auto& entry) { return !seconds_.contains(entry.first); });
    return tuning;
  }

  std::string resumeHint() const {
    return format("{} holds what was measured, and the same command goes on from there",
                  quote(file_.string()));
  }

  double estimatedRatio() const {
    double usual = 0, tuned = 0;
    for (const auto& [kernel, seconds] : seconds_) {
      usual += seconds;
      tuned += seconds * search_.ratioOf(kernel);
    }
    return usual > 0 ? tuned / usual : 1;
  }

  void resume() {
    seconds_ = first_->secondsByKernel(first_->timing());
    defaultSeconds_ = std::ranges::min(first_->timing().seconds);
    std::map<std::string, std::vector<Choice>> choices;
    for (const LayerInfo& layer : first_->job().info.layers)
      choices[layer.kernel] = layer.choices;
    if (Tuning known = tuning(); !known.empty()) {
      auto made = first_->prepare(known);
      for (const auto& [kernel, answers] : known) {
        if (tune::follows(made[kernel], answers)) {
          choices[kernel] = made[kernel];
        } else {
          fmt::print(stderr, "warning: the record for {} is stale, so it is tuned again\n", kernel);
          records_.erase(kernel);
        }
      }
    }
    for (const auto& [kernel, seconds] : seconds_)
      search_.addKernel(kernel, seconds, choices[kernel]);
    tune::writeRecords(file_, all_);
  }

  /// Leaves `bench` empty if its device is lost for good.
  void work(std::unique_ptr<TestBench>& bench) {
    InterruptScope scope(isInterrupted);
    try {
      bool counted = false;
      while (bench || (bench = connect())) {
        Tuning trial = nextTrial();
        if (trial.empty())
          return;
        if (!attempt(*bench, trial))
          bench.reset();
        std::lock_guard lock(mutex_);
        devices_ += !std::exchange(counted, true);
        tune::writeRecords(file_, all_);
        showProgress();
      }
    } catch (const std::exception& error) {
      std::lock_guard lock(mutex_);
      lastFailure_ = error.what();
      bench.reset();
    }
  }

  std::unique_ptr<TestBench> connect() {
    JobFlags flags = flags_;
    // A tracker must not keep one thread in its queue after the others have done all the work.
    if (flags.on.starts_with("tracker://") && !flags.timeout)
      flags.timeout = kPatience.count();
    for (Clock::time_point start = Clock::now(); !interrupted;) {
      try {
        if (flags.on.starts_with("tracker://") && freeDevices(flags) == 0)
          throw Error(format("{} has no free device", flags.on));
        auto bench = std::make_unique<TestBench>(flags);
        if (bench->job().info.target != setting_.target)
          throw UsageError(format("the devices of {} are not all alike", flags.on));
        return bench;
      } catch (const UsageError&) {
        throw;
      } catch (const Error&) {
        std::unique_lock lock(mutex_);
        if (Clock::now() > start + kPatience || finished_ || secondsSince(start_) > budget_)
          throw;
      }
      std::this_thread::sleep_for(std::chrono::milliseconds(500));
    }
    return nullptr;
  }

  /// Empty when there is no more to do, or no more time. Time for the last race is kept back.
  Tuning nextTrial() {
    for (; !interrupted; std::this_thread::sleep_for(std::chrono::milliseconds(50))) {
      std::lock_guard lock(mutex_);
      if (budget_ == 0 || (trials_ > 0 && secondsSince(start_) + 3 * longestTrial_ > budget_))
        break;
      Tuning trial = search_.nextTrial();
      finished_ = trial.empty() && !search_.hasPending();
      if (!trial.empty() || finished_)
        return trial;
    }
    return {};
  }

  bool attempt(TestBench& bench, const Tuning& trial) {
    Clock::time_point start = Clock::now();
    try {
      auto choices = bench.prepare(trial);
      Contest first = bench.race(kFirstTurns), second;
      std::unique_lock lock(mutex_);
      auto beats = [&](const std::string& kernel, double ratio, double margin) {
        return tune::follows(choices[kernel], trial.at(kernel)) &&
               ratio < search_.ratioOf(kernel) * margin;
      };
      std::set<std::string> promising;
      for (const auto& [kernel, answers] : trial)
        if (beats(kernel, first.kernels.at(kernel).median(), kMargin))
          promising.insert(kernel);
      if (!promising.empty()) {
        lock.unlock();
        second = bench.race(kConfirmingTurns);
        lock.lock();
      }
      for (const auto& [kernel, answers] : trial) {
        const Ratios& ratios = (promising.empty() ? first : second).kernels.at(kernel);
        if (promising.contains(kernel) && beats(kernel, ratios.median(), kMargin) &&
            beats(kernel, ratios.upperQuartile(), 1))
          search_.adopt(kernel, answers, ratios.median(), choices[kernel]);
        else
          search_.settle(kernel, answers, ratios.median());
      }
      ++trials_;
      candidates_ += trial.size();
      longestTrial_ = std::max(longestTrial_, secondsSince(start));
      return true;
    } catch (const Error& error) {
      std::lock_guard lock(mutex_);
      if (!interrupted && search_.fail(trial))
        fmt::print(stderr, "warning: leaving out {} for {}: {}\n",
                   tune::spell(trial.begin()->second), trial.begin()->first, error.what());
      return false;
    }
  }

  void showProgress() const {
    if (isatty(STDERR_FILENO))
      fmt::print(stderr,
                 "\r\x1b[K{:.0f} of {:.0f} s: {} candidates, {} kernels changed, {:.1f}% saved",
                 secondsSince(start_), budget_, candidates_, tuning().size(),
                 100 * (1 - estimatedRatio()));
  }

  const JobFlags& flags_;
  Path file_;
  Clock::time_point start_ = Clock::now();
  double budget_;
  tune::Records all_;
  std::unique_ptr<TestBench> first_;
  tune::Setting setting_;
  std::map<std::string, double> seconds_; ///< Of each kernel, by default.
  double defaultSeconds_ = 0, ratio_ = 1;

  std::mutex mutex_; ///< For all below, while the search runs.
  tune::KernelRecords& records_;
  tune::Search search_;
  size_t trials_ = 0, candidates_ = 0, devices_ = 0;
  double longestTrial_ = 0;
  bool finished_ = false;
  std::string lastFailure_;
};

} // namespace

void tuneModel(const JobFlags& flags, const Path& file, double budget, tune::Shard shard,
               bool json) {
  tune::Records records;
  if (std::filesystem::exists(file))
    tune::readRecords(file, records);

  Tuner tuner(flags, file, std::move(records), budget, shard);
  std::signal(SIGINT, [](int) { interrupted = true; });
  tuner.searchOn(shard.count > 1 ? 1 : 1 + freeDevices(flags));
  std::signal(SIGINT, SIG_DFL);
  if (shard.count == 1)
    tuner.verify();
  tuner.report(json, shard.count == 1);
}

} // namespace wherry
