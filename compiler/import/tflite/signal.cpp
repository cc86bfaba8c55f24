// TFLite Micro's Signal operators that lead from a frame of sound to its spectrum, and back.
#include "compiler/import/tflite/fixed_fourier.h"
#include "compiler/import/tflite/integer.h"
#include "compiler/import/tflite/operators.h"
#include "compiler/import/tflite/settings.h"

namespace wherry::tflite_import {
namespace {

Value importWindow(Node& node) {
  Expr x = node.typed(0, DType::I16), weights = node.typed(1, DType::I16).flat();
  Expr rows = x.reshape({divide(node.g, x.count(), weights.count(), "samples"), weights.count()});
  Expr y =
      (rows.to(DType::I32) * weights.to(DType::I32)) >> Settings(node.op).integer("shift", 0, 31);
  return saturate(y, DType::I16).to(DType::I16).reshape(x.shape());
}

/// The largest magnitude, as TFLite Micro finds it. That of -32768 wraps there, so the search
/// forgets what came before it, and overlooks the negative samples that rise from it.
Expr peakOf(const Expr& samples) {
  Size count = samples.count();
  Expr x = samples.to(DType::I32), at = iota(x.g(), count, DType::I32);
  Expr lost = select(equal(x, INT16_MIN), at, -1).total(Fn::Max);
  Expr before = samples.pad(0, 1, 0).slice(0, 0, count);
  Expr found = select((at > lost) & ((x >= 0) | (samples <= before)), at, count).total(Fn::Min);
  return select(at >= found, abs(x), 0).total(Fn::Max);
}

Results importAutoScale(Node& node) {
  node.ranked(0, 1);
  Expr x = node.typed(0, DType::I16), peak = peakOf(x);
  Expr bits = select(equal(peak, 0), 0, 15 - bitLength(peak));
  return Values{(x.to(DType::I32) << bits).to(DType::I16), bits};
}

/// Input 0 as rows.
Expr framesOf(const Node& node) {
  Expr x = node.input(0);
  if (x.type() != DType::F32 && x.type() != DType::I16 && x.type() != DType::I32)
    throw Error(format("it cannot transform {} samples", nameOf(x.type())));
  Size length = x.size(normalizeAxis(-1, x.rank()));
  return x.reshape({product(x.shape(0, -1)), length});
}

int64_t lengthOf(const Node& node) {
  int64_t length = Settings(node.op).integer("fft_length", 4, 1 << 16);
  divide(node.g, length, 2, "samples");
  return length;
}

/// The parts of each bin lie side by side.
Value importRfft(Node& node) {
  int64_t length = lengthOf(node);
  Expr x = framesOf(node);
  node.g.requireAtLeast(length, x.size(1), "its frames are longer than its transform");
  x = x.fitted(1, length);
  Complex y = isFloat(x.type()) ? transform({x, {}}, length / 2 + 1, -1) : fixedSpectrum(x);
  return stack({y.real, y.imaginary}, -1).reshape(join(node.input(0).shape(0, -1), {length + 2}));
}

Value importIrfft(Node& node) {
  int64_t length = lengthOf(node);
  Expr x = framesOf(node);
  Complex z = partsOf(x.reshape({x.size(0), length / 2 + 1, 2}));
  Expr y =
      isFloat(x.type()) ? transform(mirrored(z, length), length, 1).real / length : fixedSignal(z);
  return y.reshape(join(node.input(0).shape(0, -1), {length}));
}

/// Bins outside its range are 0, where TFLite Micro leaves them unwritten.
Value importEnergy(Node& node) {
  Settings settings(node.op);
  node.typed(0, DType::I16);
  Size bins = divide(node.g, node.ranked(0, 1).count(), 2, "parts");
  int64_t end = settings.integer("end_index", 0, knownSizes("the number of bins", {bins})[0]);
  int64_t first = settings.integer("start_index", 0, end);
  Complex z = partsOf(node.input(0).reshape({bins, 2}).slice(0, first, end - first));
  auto square = [](const Expr& x) { return (x.to(DType::I32) * x.to(DType::I32)).to(DType::U32); };
  return (square(z.real) + square(z.imaginary)).pad(0, first, bins - end);
}

} // namespace

Operators signalOperators() {
  return custom({
      {"SignalEnergy", importEnergy},
      {"SignalFftAutoScale", importAutoScale},
      {"SignalIrfft", importIrfft},
      {"SignalRfft", importRfft},
      {"SignalWindow", importWindow},
  });
}

} // namespace wherry::tflite_import
