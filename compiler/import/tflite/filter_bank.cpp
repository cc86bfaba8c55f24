// TFLite Micro's Signal operators that turn a spectrum into features. A model was trained on just
// these bits, so each rounds and wraps as the original does.
#include "compiler/import/tflite/integer.h"
#include "compiler/import/tflite/operators.h"
#include "compiler/import/tflite/settings.h"

#include <cmath>
#include <numbers>

namespace wherry::tflite_import {
namespace {

Expr channelsOf(const Node& node, size_t at, DType type = DType::U32) {
  node.ranked(at, 1);
  return node.typed(at, type);
}

Expr wide(const Expr& x) { return x.to(DType::U64); }

/// The spectrum is cut into bands. A channel is one band by its "unweights", and the next by its
/// weights.
Value importFilterBank(Node& node) {
  Builder& g = node.g;
  Expr x = channelsOf(node, 0);
  int64_t channels = Settings(node.op).count("num_channels");
  int64_t bins = knownSizes("the number of bins", {x.count()})[0];
  Dims weights[] = {node.knownIntegers(2), node.knownIntegers(1)};
  Dims firstBins = node.knownIntegers(3), firstWeights = node.knownIntegers(4),
       widths = node.knownIntegers(5);
  for (const Dims* list : {&firstBins, &firstWeights, &widths})
    checkLength("its list of bands", list->size(), channels + 1);
  Dims sources, factors, targets;
  int64_t room = kMaxExtent;
  for (int64_t channel = 0; channel < channels; ++channel) {
    for (int side : {0, 1}) {
      int64_t band = channel + side, width = bounded("band's width", widths[band], 0, room);
      int64_t first =
          bounded("band's first weight", firstWeights[band], 0, std::ssize(weights[side]) - width);
      room -= width;
      for (int64_t at = 0; at < width; ++at) {
        // Bands are filled up with zero weights, which may lie past the last bin.
        if (weights[side][first + at] == 0)
          continue;
        sources.push_back(
            bounded("bin", bounded("bin", firstBins[band], 0, bins) + at, 0, bins - 1));
        factors.push_back(weights[side][first + at]);
        targets.push_back(channel);
      }
    }
  }
  Expr terms = x.take(constantVector(g, sources, DType::I32), 0).to(DType::I64) *
               constantVector(g, factors, DType::I64);
  return wide(terms.filled({channels}, 0)
                  .scatter(constantVector(g, targets, DType::I32), terms, 0, Fn::Add));
}

/// To the nearest, unless that would need a 17th or a 33rd bit.
Value importSquareRoot(Node& node) {
  Expr x = channelsOf(node, 0, DType::U64), root = squareRoot(x, 32);
  Expr up = (x - root * root > root) & ~equal(root, UINT16_MAX) & ~equal(root, UINT32_MAX);
  return select(up, root + 1, root).to(DType::U32) >> node.indices(1).reshape({}).to(DType::U32);
}

/// Takes away a running mean of each channel, which is also the second result.
Results importSpectralSubtraction(Node& node) {
  Settings settings(node.op);
  node.shaped(0, node.kept(0).shape());
  Expr x = channelsOf(node, 0);
  int64_t extra = settings.integer("smoothing_bits", 0, 31);
  int64_t point = settings.integer("spectral_subtraction_bits", 0, 63);
  auto fraction = [&](const std::string& name) {
    return wide(x.like(settings.integer(name.c_str(), 0, UINT32_MAX)));
  };
  Expr isEven = equal(iota(node.g, x.count()) % 2, 0);
  auto alternating = [&](const std::string& name) {
    return select(isEven, fraction(name), fraction("alternate_" + name));
  };
  Expr fine = x << extra;
  Expr noise = ((wide(fine) * alternating("smoothing") +
                 wide(node.kept(0)) * alternating("one_minus_smoothing")) >>
                point)
                   .to(DType::U32);
  Expr taken = min(noise, fine);
  if (settings.number("clamping") != 0)
    noise = taken;
  node.keep(0, noise);
  Expr least = ((wide(x) * fraction("min_signal_remaining")) >> point).to(DType::U32);
  return Values{max((fine - taken) >> extra, least), noise};
}

/// The bits of a uint32 after its leading one, as a fraction with `bits` bits.
Expr mantissaOf(const Expr& x, const Expr& length, int bits) {
  return (((x << (32 - length)) >> (31 - bits)) & ((1 << bits) - 1)).to(DType::I32);
}

/// The gain for a level of noise: the table has a parabola for each power of two.
Expr gainFor(const Expr& noise, const Expr& table) {
  Expr length = bitLength(noise), t = mantissaOf(noise, length, 10);
  Expr at = select(noise <= 2, noise, length * 4 - 6).to(DType::I32);
  auto entry = [&](int next) { return table.take(at + next, 0).to(DType::I32); };
  Expr curve = ((((entry(2) * t) >> 5) + entry(1) * 32) * t + (1 << 14)) >> 15;
  return select(noise <= 2, entry(0), entry(0) + curve).to(DType::I16);
}

/// Per-channel amplitude normalisation.
Value importPcan(Node& node) {
  Expr x = channelsOf(node, 0), table = channelsOf(node, 2, DType::I16);
  node.shaped(1, x.shape());
  node.g.requireAtLeast(table.count(), 4 * 32 - 3, "its table of gains needs 125 entries");
  Expr gain = gainFor(channelsOf(node, 1), table).to(DType::I32).to(DType::U32);
  Expr ratio =
      ((wide(x) * wide(gain)) >> Settings(node.op).integer("snr_shift", 0, 63)).to(DType::U32);
  // The ratio has 12 bits after its point and the result 6. That is x^2 / 4 below 2, and then x
  // - 1.
  return select(ratio < (2 << 12), (ratio * ratio) >> 20, (ratio >> 6) - 64);
}

/// With 16 bits after the point. The logarithm of 1 + f is f, and a correction from a table.
Expr binaryLogarithm(const Expr& x) {
  constexpr int kSegments = 128;
  Dims corrections;
  for (int at = 0; at <= kSegments; ++at) {
    double f = double(at) / kSegments;
    corrections.push_back(std::llround((std::log2(1 + f) - f) * 0x1p16));
  }
  Expr length = bitLength(x), f = mantissaOf(x, length, 16);
  Expr table = constantVector(x.g(), corrections, DType::I16);
  Expr low = table.take(f >> 9, 0).to(DType::I32),
       high = table.take((f >> 9) + 1, 0).to(DType::I32);
  return ((length - 1) << 16) + (f + low + (((high - low) * (f & 511)) >> 16)).to(DType::U32);
}

Value importLog(Node& node) {
  Settings settings(node.op);
  Expr x = channelsOf(node, 0) << settings.integer("input_correction_bits", 0, 31);
  Expr natural = (wide(binaryLogarithm(x)) * std::round(std::numbers::ln2 * 0x1p16) + 0x1p15) >> 16;
  Expr y = (natural.to(DType::U32) * settings.integer("output_scale", 0, INT32_MAX) + 0x1p15) >> 16;
  return select(x > 1, min(y, INT16_MAX), 0).to(DType::I16);
}

} // namespace

Operators filterBankOperators() {
  return custom({
      {"SignalFilterBank", importFilterBank},
      {"SignalFilterBankLog", importLog},
      {"SignalFilterBankSpectralSubtraction", importSpectralSubtraction},
      {"SignalFilterBankSquareRoot", importSquareRoot},
      {"SignalPCAN", importPcan},
  });
}

} // namespace wherry::tflite_import
