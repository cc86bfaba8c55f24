// What tuning has measured, as text: one JSON object a line, so that files merge by concatenation.
// docs/tuning.md describes the format.
#pragma once

#include "base/module/choice.h"
#include "base/os/file.h"

#include <optional>

namespace wherry::tune {

/// Goes up whenever the schedules change so much that what was measured of them no longer holds.
constexpr int kSchedules = 1;

/// What a measurement holds for, apart from the kernel.
struct Setting {
  std::string target;
  int threads = 1;
  int schedules = kSchedules;

  auto operator<=>(const Setting&) const = default;
};

struct Record {
  /// The best answers, and their time over that of the default.
  Answers use;
  double ratio = 1;
  /// The ratio of all that were tried, by `spell`. One that failed or was wrong has none.
  std::map<std::string, std::optional<double>> trials;
};

/// By LayerInfo::kernel.
using KernelRecords = std::map<std::string, Record>;
using Records = std::map<Setting, KernelRecords>;

/// "block=96 tile=6x64"
std::string spell(const Answers& answers);

/// Adds the file's records. Two for one kernel pool their trials, and the faster answers win.
void readRecords(const Path& file, Records& records);
void writeRecords(const Path& file, const Records& records);

Tuning tuningOf(const KernelRecords& records);

} // namespace wherry::tune
