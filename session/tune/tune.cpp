// One thread for each device takes trials from a shared search, and the records are saved after
// every one. At the end the whole tuned model races the default.
#include "session/tune/tune.h"

#include "base/json.h"
#include "remote/tracker.h"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <thread>
#include <utility>

namespace wherry::session {
namespace {

using Clock = std::chrono::steady_clock;
/// Empty once its device is lost.
using Bench = std::function<Measurement(const Trial&)>;

constexpr int kFirstTurns = 3, kFinalTurns = 15;
/// A candidate has to beat the best so far by this much.
constexpr double kMargin = 0.97;
/// How long a lost device has to come back.
constexpr std::chrono::seconds kPatience{60};

double secondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

void readShard(tune::Shard& shard, const Argument& argument) {
  std::vector<int> numbers = argument.list<int>(0, INFINITY, "/");
  if (numbers.size() != 2 || numbers[0] < 1 || numbers[0] > numbers[1])
    throw UsageError(format("{} is not a shard", quote(argument.word)), "write it as --shard 1/4");
  shard = {numbers[0], numbers[1]};
}

class Tuner {
public:
  /// Leaves out the first of `devices` until one answers.
  Tuner(const TuneRequest& request, std::vector<std::string> devices)
      : request_(request), devices_(std::move(devices)) {
    if (std::filesystem::exists(request.records))
      tune::readRecords(request.records, all_);
    Step step("measuring the default");
    while (!first_) {
      try {
        Bench bench = open(devices_[0], request.device.timeout);
        usual_ = bench({});
        first_ = bench;
      } catch (const Error& error) {
        if (devices_.size() == 1 || error.kind() == ErrorKind::Cancelled ||
            error.kind() == ErrorKind::Crash)
          throw;
        goOnWithout(devices_[0], error);
        devices_.erase(devices_.begin());
      }
    }
    result_.setting = {usual_.target, usual_.threads};
    search_.emplace(records(), request.shard);
    resume();
  }

  void search() {
    for (const std::string& on : std::set(devices_.begin(), devices_.end()))
      if (isTracker(on) && request_.shard.count == 1)
        devices_.insert(devices_.end(),
                        std::max<int>(0, freeDevices(on) + (on == devices_[0]) -
                                             std::ranges::count(devices_, on)),
                        on);
    std::vector<Bench> benches(devices_.size());
    benches[0] = std::exchange(first_, nullptr);
    {
      std::vector<std::jthread> threads;
      threads.reserve(benches.size());
      for (size_t i = 0; i < benches.size(); ++i)
        threads.emplace_back([&, i] { work(devices_[i], benches[i]); });
      relay();
    }
    if (crash_)
      throw Error(*crash_);
    if (cancelled_)
      throw Error(ErrorKind::Cancelled,
                  format("tuning was interrupted after {} trials", result_.trials), resumeHint());
    auto alive = std::ranges::find_if(benches, [](const Bench& bench) { return bool(bench); });
    if (alive == benches.end())
      throw Error(ErrorKind::Device, lastFailure_, resumeHint());
    first_ = *alive;
  }

  TuneResult finish() {
    result_.verified = request_.shard.count == 1;
    double ratio = result_.verified ? verify() : estimatedRatio();
    result_.kernels = usual_.seconds.size();
    result_.changed = tuning().size();
    result_.defaultMs = usual_.defaultSeconds * 1e3;
    result_.tunedMs = result_.defaultMs * ratio;
    return result_;
  }

private:
  tune::KernelRecords& records() { return all_[result_.setting]; }

  /// Of this model's kernels alone.
  Tuning tuning() {
    Tuning tuning = tune::tuningOf(records());
    std::erase_if(tuning, [&](const auto& entry) { return !usual_.seconds.contains(entry.first); });
    return tuning;
  }

  std::string resumeHint() const {
    return format("{} holds what was measured, and the same command goes on from there",
                  quote(request_.records.string()));
  }

  double estimatedRatio() const {
    double usual = 0, tuned = 0;
    for (const auto& [kernel, seconds] : usual_.seconds) {
      usual += seconds;
      tuned += seconds * search_->ratioOf(kernel);
    }
    return usual > 0 ? tuned / usual : 1;
  }

  bool isTracker(const std::string& on) const {
    return !request_.elsewhere && on.starts_with("tracker://");
  }

  int freeDevices(const std::string& on) const {
    std::vector<KeyStatus> keys = listDevices(on, request_.device.tokenFile);
    return keys.size() == 1 ? keys[0].free : 0;
  }

  Bench open(const std::string& on, std::optional<double> timeout) const {
    if (request_.elsewhere)
      return std::bind_front(request_.elsewhere, on);
    JobRequest job = request_;
    bool othersToken = !takesToken(on) && std::ranges::any_of(request_.devices, takesToken);
    job.device = {on, othersToken ? Path() : request_.device.tokenFile, timeout};
    return std::bind_front(&TestBench::measure, std::make_shared<TestBench>(job));
  }

  static void goOnWithout(const std::string& on, const std::exception& error) {
    warn(format("tuning goes on without {}: {}", on, error.what()));
  }

  void resume() {
    if (Tuning known = tuning(); !known.empty()) {
      auto made = first_({known}).choices;
      for (const auto& [kernel, answers] : known) {
        if (tune::follows(made[kernel], answers)) {
          usual_.choices[kernel] = made[kernel];
        } else {
          warn(format("the record for {} is stale, so it is tuned again", kernel));
          records().erase(kernel);
        }
      }
    }
    for (const auto& [kernel, seconds] : usual_.seconds)
      search_->addKernel(kernel, seconds, usual_.choices[kernel]);
    tune::writeRecords(request_.records, all_);
  }

  /// Withdraws the answers that do not hold up together, and all of them if the model is slower.
  double verify() {
    Step step("racing the tuned model against the default");
    double ratio = 1;
    for (int attempt = 0; attempt < 2 && !tuning().empty(); ++attempt) {
      Contest contest = first_({tuning(), kFinalTurns}).contest;
      usual_.defaultSeconds = contest.defaultSeconds;
      if (contest.whole.median() < 1) {
        ratio = contest.whole.median();
        break;
      }
      for (const auto& [kernel, answers] : tuning())
        if (attempt > 0 || contest.kernels[kernel].upperQuartile() > kMargin)
          records()[kernel] = {.trials = records()[kernel].trials};
    }
    tune::writeRecords(request_.records, all_);
    return ratio;
  }

  /// Until the threads have ended, passes their news to the caller, and a cancellation to them.
  void relay() {
    try {
      Step step("tuning");
      for (bool last = false; !last; std::this_thread::sleep_for(std::chrono::milliseconds(20))) {
        last = ended_ == devices_.size();
        std::unique_lock lock(mutex_);
        auto news = std::exchange(news_, {});
        std::string line = format(
            "tuning for {:.0f} s: {} candidates, {} kernels changed, {:.1f}% saved",
            request_.budget, result_.candidates, tuning().size(), 100 * (1 - estimatedRatio()));
        lock.unlock();
        for (const auto& [level, text] : news)
          tell(level, text);
        step.update(line);
      }
    } catch (const Error&) {
      cancelled_ = true;
    }
  }

  void work(const std::string& on, Bench& bench) {
    Watcher watcher{.note =
                        [&](Level level, const std::string& text) {
                          std::lock_guard lock(mutex_);
                          news_.emplace_back(level, text);
                        },
                    .cancelled = [&] { return cancelled_.load(); }};
    watch(watcher, [&] {
      try {
        for (bool counted = false; bench || (bench = connect(on)); counted = true) {
          Trial trial = nextTrial();
          if (trial.tuning.empty())
            return;
          if (!attempt(bench, trial))
            bench = nullptr;
          std::lock_guard lock(mutex_);
          result_.devices += !counted;
          tune::writeRecords(request_.records, all_);
        }
      } catch (const std::exception& error) {
        if (request_.devices.size() > 1 && !cancelled_)
          goOnWithout(on, error);
        std::lock_guard lock(mutex_);
        lastFailure_ = error.what();
        bench = nullptr;
      }
    });
    ++ended_;
  }

  Bench connect(const std::string& on) {
    // A tracker must not keep one thread in its queue after the others have done all the work.
    std::optional<double> timeout = request_.device.timeout;
    if (isTracker(on) && !timeout)
      timeout = kPatience.count();
    for (Clock::time_point start = Clock::now(); !cancelled_;) {
      try {
        if (isTracker(on) && freeDevices(on) == 0)
          throw Error(format("{} has no free device", on));
        Bench bench = open(on, timeout);
        if (bench({}).target != usual_.target)
          throw UsageError(format("the devices of {} are not all alike", on));
        return bench;
      } catch (const Error& error) {
        std::lock_guard lock(mutex_);
        if (stopsForCrash(error) || error.kind() == ErrorKind::Usage ||
            Clock::now() > start + kPatience || result_.finished ||
            secondsSince(start_) > request_.budget)
          throw;
      }
      std::this_thread::sleep_for(std::chrono::milliseconds(500));
    }
    return nullptr;
  }

  /// Empty when there is no more to do, or no more time. Time for the last race is kept back.
  Trial nextTrial() {
    for (; !cancelled_; std::this_thread::sleep_for(std::chrono::milliseconds(50))) {
      std::lock_guard lock(mutex_);
      if (request_.budget == 0 ||
          (result_.trials > 0 && secondsSince(start_) + 3 * longestTrial_ > request_.budget))
        break;
      Trial trial{search_->nextTrial(), kFirstTurns};
      for (const auto& [kernel, answers] : trial.tuning)
        trial.toBeat[kernel] = search_->ratioOf(kernel) * kMargin;
      result_.finished = trial.tuning.empty() && !search_->hasPending();
      if (!trial.tuning.empty() || result_.finished)
        return trial;
    }
    return {};
  }

  /// A candidate that kills the compiler is a fault of ours, which leaving it out would hide.
  bool stopsForCrash(const Error& error) {
    if (error.kind() == ErrorKind::Crash) {
      crash_ = error;
      cancelled_ = true;
    }
    return crash_.has_value();
  }

  bool attempt(const Bench& bench, const Trial& trial) {
    Clock::time_point start = Clock::now();
    try {
      Measurement found = bench(trial);
      std::lock_guard lock(mutex_);
      for (const auto& [kernel, answers] : trial.tuning) {
        const Ratios& ratios = found.contest.kernels.at(kernel);
        double best = search_->ratioOf(kernel);
        if (found.promising.contains(kernel) && ratios.median() < best * kMargin &&
            ratios.upperQuartile() < best)
          search_->adopt(kernel, answers, ratios.median(), found.choices[kernel]);
        else
          search_->settle(kernel, answers, ratios.median());
      }
      ++result_.trials;
      result_.candidates += trial.tuning.size();
      longestTrial_ = std::max(longestTrial_, secondsSince(start));
      return true;
    } catch (const Error& error) {
      std::lock_guard lock(mutex_);
      const auto& [kernel, answers] = *trial.tuning.begin();
      if (!cancelled_ && !stopsForCrash(error) && search_->fail(trial.tuning))
        news_.emplace_back(Level::Warning, format("leaving out {} for {}: {}", tune::spell(answers),
                                                  kernel, error.what()));
      return false;
    }
  }

  const TuneRequest& request_;
  std::vector<std::string> devices_;
  std::optional<Error> crash_;
  Clock::time_point start_ = Clock::now();
  Bench first_;
  Measurement usual_; ///< Of the default.
  std::atomic<bool> cancelled_ = false;
  std::atomic<size_t> ended_ = 0;

  std::mutex mutex_; ///< For all below, while the search runs.
  tune::Records all_;
  std::optional<tune::Search> search_;
  TuneResult result_;
  double longestTrial_ = 0;
  std::string lastFailure_;
  std::vector<std::pair<Level, std::string>> news_;
};

} // namespace

Options optionsOf(TuneRequest& request) {
  Options options = optionsOf(static_cast<JobRequest&>(request));
  options.add("--on DEVICE", request.devices, parse::texts(),
              "As for bench. Repeat it for several devices of one kind");
  options
      .add("-o,--output RECORDS", request.records, parse::path(),
           "The records to go on from, and to add to")
      .required = true;
  options.add("--budget SECONDS", request.budget, parse::real(0, 1e6), "How long to search (300)");
  options.add("--shard K/N", request.shard, {Arity::One, "tuple[int, int] | str", readShard},
              "Try only this part of the candidates, on one device");
  return options;
}

TuneResult tune(const TuneRequest& request) {
  // Elsewhere, the model may be a file that only the workers have.
  if (!request.elsewhere)
    requireModel(request.file);
  refuse(request.given, {"--tuning"}, "`tune` goes on from the records in -o",
         "to start from other records, append them to that file");
  if (!request.variants().empty())
    throw UsageError("tuning is for one target at a time",
                     "give -t once; `compile --tuning` then takes the records of each variant");
  requireWritable(request.records, {request.file});
  Tuner tuner(request, request.devices.empty() ? std::vector{request.device.on} : request.devices);
  tuner.search();
  return tuner.finish();
}

std::string toJson(const TuneResult& result) {
  return toText({{"target", result.setting.target},
                 {"threads", result.setting.threads},
                 {"devices", result.devices},
                 {"trials", result.trials},
                 {"candidates", result.candidates},
                 {"kernels", result.kernels},
                 {"changed", result.changed},
                 {"finished", result.finished},
                 {"default_ms", result.defaultMs},
                 {"tuned_ms", result.tunedMs}});
}

} // namespace wherry::session
