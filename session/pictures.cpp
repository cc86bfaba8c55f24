#include "session/pictures.h"

#include "base/options/table.h"

#include <algorithm>

namespace wherry::session {
namespace {

constexpr std::pair<std::string_view, Resize> kResizeRules[] = {{"crop", Resize::Crop},
                                                                {"stretch", Resize::Stretch},
                                                                {"pad", Resize::Pad},
                                                                {"none", Resize::None}};

void readResize(PictureOptions& pictures, const Argument& argument) {
  std::string word = argument.text();
  auto rule = std::ranges::find(kResizeRules, word, [](auto row) { return row.first; });
  if (word.starts_with("crop="))
    pictures.cropFraction =
        Argument{argument.option + " crop=", word.substr(5)}.number<double>(0.01, 1);
  else if (rule != std::end(kResizeRules))
    pictures.resize = rule->second;
  else
    throw UsageError(format("{} is not a rule for {}", quote(word), argument.option),
                     "use crop, crop=FRACTION, stretch, pad or none");
}

Parser<std::vector<double>> figures(bool isDivisor) {
  return {Arity::One, "float | Sequence[float]",
          [=](std::vector<double>& to, const Argument& a) { to = pixelFigures(a, isDivisor); }};
}

} // namespace

Options optionsOf(PictureOptions& pictures) {
  Options options;
  options.add("--mean M[,M,M]", pictures.mean, figures(false),
              "Subtract this from a picture's pixels of 0 to 1");
  options.add("--std S[,S,S]", pictures.deviation, figures(true), "Then divide by this");
  options.add("--resize RULE", pictures, {Arity::One, "str", readResize},
              "crop (the default), crop=FRACTION, stretch, pad or none");
  options.add("--bgr", pictures.bgr, parse::flag(),
              "Give a picture's channels as blue, green, red");
  return options;
}

void refusePictureOptions(const Given& given, std::string_view cause, const std::string& hint) {
  PictureOptions unused;
  for (const Option& option : optionsOf(unused).rows)
    refuse(given, {option.flag()}, cause, hint);
}

} // namespace wherry::session
