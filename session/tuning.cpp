#include "session/tuning.h"

#include "base/error.h"
#include "driver/progress.h"
#include "tune/search.h"

#include <fmt/format.h>

#include <algorithm>

namespace wherry::session {

std::optional<Tuning> readTuning(const std::vector<std::string>& files, const std::string& target,
                                 int threads) {
  if (files.empty())
    return std::nullopt;
  tune::Records records;
  for (const std::string& file : files)
    tune::readRecords(file, records);

  const tune::KernelRecords* found = nullptr;
  bool exact = false;
  size_t stale = 0;
  std::set<std::string> others;
  for (const auto& [setting, kernels] : records) {
    if (setting.target != target) {
      others.insert("\n  some are for -t " + quote(setting.target));
    } else if (setting.schedules != tune::kSchedules) {
      stale += kernels.size();
    } else if (!exact) {
      found = &kernels;
      exact = setting.threads == threads;
    }
  }
  if (stale > 0)
    warn(format("ignoring {} stale tuning records, measured on another release's kernels; run "
                "`wherry tune` again",
                stale));
  if (!found && stale == 0)
    warn(format("none of the tuning records is for {}{}", quote(target), fmt::join(others, "")));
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
    warn(format("ignoring stale answers in {} tuning records, which name choices that their "
                "kernels do not have; run `wherry tune` again",
                stale.size()));
  else if (known.empty())
    warn("the tuning records change none of this model's kernels; they hold only for the shapes "
         "and flags that were tuned");
}

} // namespace wherry::session
