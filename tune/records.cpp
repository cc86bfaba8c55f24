#include "tune/records.h"

#include "base/error.h"
#include "base/json.h"
#include "base/text.h"

#include <cmath>

namespace wherry::tune {
namespace {

constexpr int kFormat = 1;
constexpr size_t kMaxBytes = size_t{256} << 20;

double rounded(double ratio) { return std::max(std::round(ratio * 1000), 1.0) / 1000; }

Json parseLine(std::string_view line) {
  return Json::parse(line, [](int depth, Json::parse_event_t, Json&) {
    if (depth > 2)
      throw std::invalid_argument("nested too deeply");
    return true;
  });
}

void addRecord(const Json& json, Records& records) {
  Setting setting{json.at("target"), json.at("threads"), json.at("schedules")};
  double ratio = json.at("ratio");
  if (ratio <= 0 || !json.at("trials").is_object())
    throw std::invalid_argument("not a measurement");
  Record& record = records[setting][json.at("kernel")];
  if (auto use = json.at("use").get<Answers>(); ratio < record.ratio)
    std::tie(record.use, record.ratio) = std::pair(use, ratio);
  for (const auto& [answers, measured] : json.at("trials").items())
    record.trials.emplace(answers, measured.get<std::optional<double>>());
}

} // namespace

std::string spell(const Answers& answers) {
  std::string text;
  for (const auto& [choice, answer] : answers)
    text += format("{}{}={}", text.empty() ? "" : " ", choice, answer);
  return text;
}

void readRecords(const Path& file, Records& records) {
  FileContents contents(file);
  if (contents.text().size() > kMaxBytes)
    throw Error(format("{} is too large to be tuning records", quote(file.string())),
                format("give a file of up to {} MiB that `wherry tune` wrote", kMaxBytes >> 20));
  std::string text = decodeText(contents.text());
  int number = 0;
  for (std::string_view line : linesOf(text)) {
    ++number;
    if (trimmed(line).empty())
      continue;
    try {
      Json json = parseLine(line);
      if (json.at("format").get<int>() > kFormat)
        throw Error(
            format("line {} of {} is from a later release of Wherry", number, quote(file.string())),
            "upgrade Wherry, or tune again into a new file");
      addRecord(json, records);
    } catch (const Error&) {
      throw;
    } catch (const std::exception&) {
      throw Error(format("line {} of {} is not a tuning record", number, quote(file.string())),
                  "give a UTF-8 file that `wherry tune` wrote; after a merge conflict, keep the "
                  "lines of both sides and remove the markers");
    }
  }
}

void writeRecords(const Path& file, const Records& records) {
  std::string text;
  for (const auto& [setting, kernels] : records) {
    for (const auto& [kernel, record] : kernels) {
      Json trials = Json::object();
      for (const auto& [answers, ratio] : record.trials)
        trials[answers] = ratio ? Json(rounded(*ratio)) : Json();
      Json json = {{"format", kFormat},
                   {"schedules", setting.schedules},
                   {"target", setting.target},
                   {"threads", setting.threads},
                   {"kernel", kernel},
                   {"use", record.use},
                   {"ratio", rounded(record.ratio)},
                   {"trials", trials}};
      text += json.dump() + "\n";
    }
  }
  writeFileAtomically(file, text);
}

Tuning tuningOf(const KernelRecords& records) {
  Tuning tuning;
  for (const auto& [kernel, record] : records)
    if (!record.use.empty())
      tuning[kernel] = record.use;
  return tuning;
}

} // namespace wherry::tune
