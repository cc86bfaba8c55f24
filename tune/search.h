// Which candidates to measure next. Each kernel climbs from its best answers so far by changing one
// choice at a time, in the cost model's order. A trial is one module in which many kernels each try
// a candidate, so one compilation serves them all, and each is timed among its real neighbours.
#pragma once

#include "tune/records.h"

#include <deque>
#include <set>

namespace wherry::tune {

/// Searches with the same `count` and different numbers try different candidates.
struct Shard {
  int number = 1, count = 1;
};

/// Whether a kernel that made these choices followed all the answers.
bool follows(const std::vector<Choice>& choices, const Answers& answers);

class Search {
public:
  Search(KernelRecords& records, Shard shard) : records_(records), shard_(shard) {}

  /// `choices` are those that it makes under its record's answers.
  void addKernel(const std::string& kernel, double seconds, std::vector<Choice> choices);

  /// Empty if nothing is left to try for now. Its candidates are pending until they are settled.
  Tuning nextTrial();
  bool hasPending() const { return !pending_.empty(); }

  /// The best ratio so far.
  double ratioOf(const std::string& kernel) const;

  void settle(const std::string& kernel, const Answers& answers, std::optional<double> ratio);
  /// Settles a candidate as the kernel's best, with the choices that it led to.
  void adopt(const std::string& kernel, const Answers& answers, double ratio,
             std::vector<Choice> choices);
  /// The trial could not be measured. Its halves are tried again, until one candidate has failed
  /// alone twice: once may be the device's doing. Says whether that candidate was given up.
  bool fail(const Tuning& trial);

private:
  struct Kernel {
    std::string name;
    double seconds;
    std::vector<Choice> choices;
  };

  std::optional<Answers> nextCandidate(const Kernel& kernel) const;
  bool isOpen(const std::string& kernel, const Answers& answers) const;

  KernelRecords& records_;
  Shard shard_;
  std::vector<Kernel> kernels_; ///< Longest first.
  std::set<std::pair<std::string, Answers>> pending_;
  std::deque<Tuning> retries_;
  std::set<Tuning> failedOnce_;
};

} // namespace wherry::tune
