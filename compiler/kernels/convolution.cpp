// Direct convolution as a contraction: a row is a pixel, and a column an output channel. A tap that
// falls outside the input reads a row of zeros instead.
#include "compiler/kernels/contraction.h"
#include "compiler/kernels/schedules.h"

#include <numeric>

namespace wherry {

using namespace graph;

namespace {

/// `filter` is [group, taps..., input channel, output channel].
std::string scheduleDirect(Kernel& k, Value x, Value weights, const Layout& filter,
                           const Window& window, const Epilogue& ungrouped) {
  int64_t groups = filter.shape[0].constant(), rank = window.rank();
  // From here on, tensors are [image, group, channel, spatial...].
  Epilogue out =
      ungrouped.rearranged([&](const Layout& layout) { return layout.split(1, groups); });
  View input = k.view(x, Kernel::layoutOf(x).split(1, groups));
  Contraction c{.batch = {1},
                .rows = join({0}, axesBetween(3, 3 + rank)),
                .column = 2,
                .taps = window.taps,
                .leftStride = input.stride(2),
                .right = weights,
                .rightLayout = filter};

  // The input at each pixel's first tap.
  View corners = input;
  Axes unsafe;
  for (int64_t axis = 0; axis < rank; ++axis) {
    Size pixels = out.shape()[3 + axis];
    corners.layout =
        corners.layout.every(3 + axis, -window.before[axis], window.strides[axis], pixels);
    if (!window.staysInside(axis, input.layout.shape[3 + axis], pixels))
      unsafe.push_back(axis);
  }
  std::optional<Pointer> zeros;
  if (!unsafe.empty())
    zeros = k.constant(Tensor(dtypeOf(x), {input.layout.shape[2].constant()}));

  c.left = [&](Index group, Index pixel) -> Contraction::Row {
    Pointer corner = corners.at(1, group).at(c.rows, pixel).pointer();
    std::vector<Index> position = unflatten(k, pick(out.shape(), c.rows), pixel);
    return [&, corner, position](ArrayRef<Index> tap) {
      Pointer start = corner;
      for (int64_t axis = 0; axis < rank; ++axis)
        start = start + tap[axis] * window.dilations[axis] * input.stride(3 + axis);
      Condition inside = true;
      for (int64_t axis : unsafe) {
        Index at = position[1 + axis] * window.strides[axis] - k.size(window.before[axis]) +
                   tap[axis] * window.dilations[axis];
        inside = inside & isBelow(at, k.size(input.layout.shape[3 + axis]));
      }
      return zeros ? select(inside, start, *zeros) : start;
    };
  };
  return scheduleContraction(k, c, out);
}

} // namespace

std::string schedule(Kernel& k, ConvOp op, const Epilogue& out) {
  if (isDepthwise(op))
    return scheduleDepthwise(k, op, out);
  if (int tile = winogradTile(k, op))
    return scheduleWinograd(k, op, out, tile);
  Layout filter = Kernel::layoutOf(op.getFilter()).split(0, op.getGroups());
  filter = filter.permuted(join(join({0}, axesBetween(3, rankOf(op) + 1)), {2, 1}));
  return "direct " + scheduleDirect(k, op.getInput(), op.getFilter(), filter, windowOf(op), out);
}

// The outputs at one position modulo the stride, a phase, all use the same few taps, and are an
// ordinary convolution of the input with those. So no multiplication by an inserted zero is made.
std::string schedule(Kernel& k, ConvTransposeOp op, const Epilogue& out) {
  const Window window = windowOf(op);
  Shape strides(window.strides.begin(), window.strides.end());
  Layout whole = Kernel::layoutOf(op.getFilter()).split(0, op.getGroups());
  whole = whole.permuted(join(join({0}, axesBetween(3, rankOf(op) + 1)), {1, 2}));
  std::string chosen;
  for (int64_t phase = 0; phase < product(strides).constant(); ++phase) {
    std::vector<Index> offsets = unflatten(k, strides, phase);
    Window part = window;
    Layout filter = whole;
    Epilogue pixels = out;
    for (size_t axis = 0; axis < window.rank(); ++axis) {
      int64_t stride = window.strides[axis], dilation = window.dilations[axis],
              offset = offsets[axis].constant();
      int64_t shift = offset + window.before[axis].constant(), common = std::gcd(stride, dilation),
              first = 0;
      while (first < window.taps[axis] && (shift - first * dilation) % stride != 0)
        ++first;
      part.taps[axis] = ceilDiv(window.taps[axis] - first, stride / common);
      part.strides[axis] = 1;
      part.dilations[axis] = -dilation / common;
      part.before[axis] = (first * dilation - shift) / stride;
      filter = filter.every(1 + axis, first, stride / common, part.taps[axis]);
      pixels = pixels.rearranged([&](const Layout& layout) {
        return layout.every(2 + axis, offset, stride,
                            ceilDiv(layout.shape[2 + axis] - offset, stride));
      });
    }
    std::string tile = scheduleDirect(k, op.getInput(), op.getFilter(), filter, part, pixels);
    chosen = phase == 0 ? tile : chosen;
  }
  return "phases " + chosen;
}

} // namespace wherry
