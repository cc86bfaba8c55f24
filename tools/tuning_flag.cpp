#include "tools/tuning_flag.h"

#include "base/error.h"
#include "tune/search.h"

#include <algorithm>

namespace wherry {

void TuningFlag::declare(CommandLine& line) {
  line.option("--tuning", "RECORDS", files_, "Follow what `wherry tune` measured");
}

std::optional<Tuning> TuningFlag::read(const std::string& target,
                                       std::optional<int> threads) const {
  if (!given())
    return std::nullopt;
  tune::Records records;
  for (const std::string& file : files_)
    tune::readRecords(file, records);

  const tune::KernelRecords* found = nullptr;
  bool exact = false;
  size_t stale = 0;
  std::set<std::string> others;
  for (const auto& [setting, kernels] : records) {
    if (setting.target != target) {
      others.insert(setting.target);
    } else if (setting.schedules != tune::kSchedules) {
      stale += kernels.size();
    } else if (!exact) {
      found = &kernels;
      exact = setting.threads == threads;
    }
  }
  if (stale > 0)
    fmt::print(stderr,
               "warning: ignoring {} stale tuning records, measured on another release's "
               "kernels; run `wherry tune` again\n",
               stale);
  if (!found && stale == 0) {
    fmt::print(stderr, "warning: none of the tuning records is for {}\n", quote(target));
    for (const std::string& other : others)
      fmt::print(stderr, "  some are for -t {}\n", quote(other));
  }
  return found ? tune::tuningOf(*found) : Tuning();
}

void warnOfUnused(const std::optional<Tuning>& tuning, const ModuleInfo& info) {
  if (!tuning || tuning->empty() || !info.variants.empty())
    return;
  std::set<std::string> known, stale;
  for (const LayerInfo& layer : info.layers)
    if (auto answers = tuning->find(layer.kernel); answers != tuning->end())
      (tune::follows(layer.choices, answers->second) ? known : stale).insert(layer.kernel);
  if (!stale.empty())
    fmt::print(stderr,
               "warning: ignoring stale answers in {} tuning records, which name choices that "
               "their kernels do not have; run `wherry tune` again\n",
               stale.size());
  else if (known.empty())
    fmt::print(stderr, "warning: the tuning records change none of this model's kernels; they "
                       "hold only for the shapes and flags that were tuned\n");
}

} // namespace wherry
