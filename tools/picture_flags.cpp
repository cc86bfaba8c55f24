#include "tools/picture_flags.h"

#include "base/error.h"

#include <algorithm>

namespace wherry {
namespace {

constexpr std::pair<std::string_view, Resize> kResizeRules[] = {{"crop", Resize::Crop},
                                                                {"stretch", Resize::Stretch},
                                                                {"pad", Resize::Pad},
                                                                {"none", Resize::None}};

} // namespace

void requireUnitScale(const std::vector<double>& mean, const std::vector<double>& deviation,
                      std::string_view meanFlag, std::string_view deviationFlag) {
  if (std::ranges::any_of(mean, [](double x) { return x < 0 || x > 1; }) ||
      std::ranges::any_of(deviation, [](double x) { return x <= 0 || x > 1; }))
    throw UsageError(format("{0} and {1} are from 0 to 1, as the pixels are, and {1} is not 0",
                            meanFlag, deviationFlag),
                     "divide figures that are meant for pixels of 0 to 255 by 255");
}

void PictureFlags::declare(CommandLine& line) {
  line.option("--mean", "M[,M,M]", mean_, "Subtract this from a picture's pixels of 0 to 1");
  line.option("--std", "S[,S,S]", deviation_, "Then divide by this");
  line.option("--resize", "RULE", resize_,
              "crop (the default), crop=FRACTION, stretch, pad or none");
  line.flag("--bgr", bgr_, "Give a picture's channels as blue, green, red");
}

PictureOptions PictureFlags::options() const {
  PictureOptions options{parseNumbers<double>(mean_, "--mean"),
                         parseNumbers<double>(deviation_, "--std")};
  options.bgr = bgr_;
  requireUnitScale(options.mean, options.deviation, "--mean", "--std");

  if (resize_.starts_with("crop=")) {
    options.cropFraction = parseNumber<double>(resize_.substr(5), "--resize crop=");
    requireWithin(options.cropFraction, 0.01, 1, "--resize crop=");
  } else if (!resize_.empty()) {
    auto rule = std::ranges::find(kResizeRules, resize_, [](auto row) { return row.first; });
    if (rule == std::end(kResizeRules))
      throw UsageError(format("{} is not a rule for --resize", quote(resize_)),
                       "use crop, crop=FRACTION, stretch, pad or none");
    options.resize = rule->second;
  }
  return options;
}

} // namespace wherry
