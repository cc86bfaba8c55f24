#include "quantize/prices.h"

#include <algorithm>

namespace wherry::quantize {
namespace {

// The figures only rank the forms, so they are rough.
constexpr Prices kAnyCpu{.narrow = 0.65,
                         .int16 = 1.9,
                         .real = 2.6,
                         .weightByte = 4,
                         .activationByte = 6,
                         .wideResult = 0.3};
constexpr Prices kAvx2{
    .narrow = 0.65, .int16 = 1.3, .real = 1.8, .weightByte = 4, .activationByte = 4};
constexpr Prices kDotProducts{.int16 = 2.5, .real = 3.7, .weightByte = 8, .activationByte = 8};
constexpr Prices kOtherCpu{.int16 = 1.1, .real = 1.3, .weightByte = 2, .activationByte = 2};
constexpr Prices kHexagon{
    .int16 = 2.3, .activationByte = 16, .floats = false, .integersThroughout = true};
constexpr Prices kHelium{.int16 = 1.7, .real = 6, .activationByte = 4, .integersThroughout = true};
/// A byte of activations costs little time here, but much of the RAM.
constexpr Prices kScalar{.int16 = 1.2, .real = 4, .activationByte = 8, .integersThroughout = true};

Prices pricesOf(const TargetInfo& target) {
  auto has = [&](std::string_view part) {
    return std::ranges::any_of(target.features, [&](const std::string& feature) {
      return feature.find(part) != std::string::npos;
    });
  };
  if (target.arch == "hexagon")
    return kHexagon;
  if (target.system == "none") {
    Prices prices = has("mve") ? kHelium : kScalar;
    prices.floats = has("vfp") || std::ranges::count(target.features, "f") > 0;
    return prices;
  }
  if (has("vnni") || has("dotprod"))
    return kDotProducts;
  return target.arch == "x86-64" ? kAvx2 : kOtherCpu;
}

} // namespace

Prices pricesFor(const Options& options) {
  Prices prices = options.target ? pricesOf(*options.target) : kAnyCpu;
  // Integer ends are asked for so that a device needs no floats.
  if (options.integerIo) {
    prices.integersThroughout = true;
    prices.floats &= options.target.has_value();
    prices.narrow = 1;
  }
  return prices;
}

} // namespace wherry::quantize
