#include "quantize/moments.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace wherry::quantize {
namespace {

/// Longer blocks make up for a little more, at a cost in time and memory that grows with them.
/// The first layers of a convolutional network are small and gain most, so each is one block.
constexpr int64_t kBlock = 128, kMostBlock = 160, kMostWhole = 256, kMostWholeWindow = 640;
constexpr int64_t kPatchesAtOnce = 4;
/// Of the mean of the diagonal. It keeps errors out of the directions that the samples lack.
constexpr double kDamping = 0.001;

int64_t blockOf(const Layout& layout) {
  if (layout.depth <= (layout.taps > 1 ? kMostWholeWindow : kMostWhole))
    return layout.depth;
  return layout.taps > 1 && layout.taps <= kMostBlock ? kMostBlock / layout.taps * layout.taps
                                                      : kBlock;
}

void factorize(float* lower, int64_t size, int64_t stride, int64_t seen) {
  double mean = 0;
  for (int64_t k = 0; k < size; ++k) {
    for (int64_t j = 0; j <= k; ++j)
      lower[k * stride + j] /= std::max<int64_t>(seen, 1);
    mean += lower[k * stride + k] / size;
  }
  // Fewer rows than columns show correlations that are not there.
  double shrinkage = 1 + 0.5 * std::pow(size / std::max<double>(seen, 1), 2);
  for (int64_t k = 0; k < size; ++k) {
    for (int64_t j = 0; j < k; ++j)
      lower[k * stride + j] /= shrinkage;
    lower[k * stride + k] += kDamping * mean;
  }
  for (int64_t k = size; k-- > 0;) {
    float* row = lower + k * stride;
    float inverse = row[k] > 1e-30F ? 1 / row[k] : 0;
    for (int64_t i = 0; i < k; ++i) {
      float share = row[i] * inverse;
      for (int64_t j = 0; j <= i; ++j)
        lower[i * stride + j] -= share * row[j];
    }
    for (int64_t j = 0; j < k; ++j)
      row[j] *= inverse;
  }
}

} // namespace

Moments::Moments(const Layout& layout, Window window)
    : layout_(layout), window_(std::move(window)), block_(blockOf(layout)),
      sums_(layout.groups * layout.depth), products_(sums_.size() * block_) {}

void Moments::gather(const Tensor& input, const Dims& places, int64_t place, float* patch) const {
  const float* x = input.data<float>();
  if (window_.kernel.empty()) {
    std::copy_n(x + place * layout_.depth, layout_.depth, patch);
    return;
  }
  Around around(input.dims(), 1);
  for (int64_t tap = 0; tap < layout_.taps; ++tap) {
    int64_t restOfTap = tap, restOfPlace = place, offset = 0, stride = 1;
    bool inside = true;
    for (size_t axis = places.size(); axis-- > 0;) {
      int64_t size = input.dims()[axis + 2];
      int64_t at = restOfPlace % places[axis] * window_.strides[axis] - window_.pads[axis] +
                   restOfTap % window_.kernel[axis] * window_.dilations[axis];
      inside &= at >= 0 && at < size;
      offset += at * stride;
      stride *= size;
      restOfPlace /= places[axis];
      restOfTap /= window_.kernel[axis];
    }
    offset += restOfPlace * around.size * around.inner;
    for (int64_t channel = 0; channel < around.size; ++channel)
      patch[channel * layout_.taps + tap] = inside ? x[offset + channel * around.inner] : 0;
  }
}

void Moments::accumulate(const float* patches) {
  int64_t length = std::ssize(sums_);
  const float *a = patches, *b = a + length, *c = b + length, *d = c + length;
  for (int64_t at = 0; at < length; ++at) {
    float ofA = a[at], ofB = b[at], ofC = c[at], ofD = d[at];
    sums_[at] += ofA + ofB + ofC + ofD;
    int64_t first = at - at % layout_.depth % block_;
    float* __restrict row = &products_[at * block_];
    for (int64_t j = first; j <= at; ++j)
      row[j - first] += ofA * a[j] + ofB * b[j] + ofC * c[j] + ofD * d[j];
  }
}

void Moments::add(const Tensor& input, int64_t most) {
  size_t axes = window_.kernel.size();
  int64_t count = axes == 0 ? input.count() / layout_.depth : input.dims()[0];
  Dims places;
  for (size_t axis = 0; axis < axes; ++axis) {
    int64_t room = input.dims()[axis + 2] + window_.pads[axis] + window_.pads[axes + axis] -
                   (window_.kernel[axis] - 1) * window_.dilations[axis];
    count *= places.emplace_back((std::max<int64_t>(room, 1) - 1) / window_.strides[axis] + 1);
  }
  if (count == 0)
    return;
  // Steps of the golden ratio spread over the rows and columns of a picture alike.
  auto step = int64_t(0.618 * count) + 1;
  while (std::gcd(step, count) != 1)
    ++step;
  int64_t taken = std::min(count, most), length = std::ssize(sums_);
  std::vector<float> patches(kPatchesAtOnce * length);
  for (int64_t first = 0; first < taken; first += kPatchesAtOnce) {
    std::ranges::fill(patches, 0);
    for (int64_t at = 0; at < std::min(kPatchesAtOnce, taken - first); ++at)
      gather(input, places, seen_++ * step % count, &patches[at * length]);
    accumulate(patches.data());
  }
}

void Moments::finish() {
  for (int64_t group = 0; group < layout_.groups; ++group)
    for (int64_t first = 0; first < layout_.depth; first += block_)
      factorize(&products_[(group * layout_.depth + first) * block_],
                std::min(block_, layout_.depth - first), block_, seen_);
}

} // namespace wherry::quantize
