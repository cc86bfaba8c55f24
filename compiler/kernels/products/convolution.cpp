// Direct convolution as a contraction: a row is a pixel, and a column an output channel. A tap that
// falls outside the input reads a row of zeros, or of the convolution's fill, instead.
#include "compiler/kernels/any_device.h"
#include "compiler/kernels/products/across.h"
#include "compiler/kernels/products/contraction.h"
#include "compiler/kernels/products/winograd.h"
#include "compiler/kernels/schedules.h"
#include "compiler/rewrite/rewrites.h"
#include "compiler/rewrite/spans.h"

namespace wherry {

using namespace graph;

namespace {

/// A few channels make a poor depth for a dot product. The taps along a row are neighbours in
/// memory too, so they join the channels or, where each channel is a plane, take their place.
/// Returns whether the channels became the first of the taps.
bool deepenByRow(Contraction& c, const Layout& input, const Window& window, const Size& pixels) {
  size_t last = window.rank() - 1;
  int64_t channels = input.shape[2].constant(), taps = window.taps[last];
  Size step = input.strides.back();
  bool planar = step == 1 && channels > 1;
  if (channels >= kNarrowChannels || window.dilations[last] != 1 || taps < 2 ||
      !window.staysInside(last, input.shape.back(), pixels) ||
      (!planar && (step != channels || (channels > 1 && input.strides[2] != 1))))
    return false;
  c.taps.pop_back();
  c.leftStride = 1;
  c.depth = planar ? taps : taps * channels;
  Size spare = -window.overhang(last, input.shape.back(), pixels);
  c.slack = std::clamp<int64_t>(spare.range().low, 0, 16) * step.constant();
  if (planar) {
    int64_t rank = window.rank();
    c.taps.insert(c.taps.begin(), channels);
    c.rightLayout =
        c.rightLayout.permuted(join(join({0, rank + 1}, axesBetween(1, rank + 1)), {rank + 2}));
  }
  return planar;
}

/// `filter` is [group, taps..., input channel, output channel]. Without `line`, it makes all.
template <typename Op>
std::string scheduleDirect(Kernel& k, Op op, const Layout& filter, const Window& window,
                           const Epilogue& ungrouped, const Line* line = nullptr) {
  Value x = op.getInput(), weights = op.getFilter();
  int64_t groups = filter.shape[0].constant(), rank = window.rank();
  // From here on, tensors are [image, group, channel, spatial...].
  Epilogue out =
      ungrouped.rearranged([&](const Layout& layout) { return layout.split(1, groups); });
  View input = line ? line->input : k.view(x);
  input.layout = input.layout.split(1, groups);
  Contraction c{.batch = {1},
                .rows = line ? Axes{4} : join({0}, axesBetween(3, 3 + rank)),
                .column = 2,
                .taps = window.taps,
                .leftStride = input.stride(2),
                .leftType = dtypeOf(x),
                .sumType = dtypeOf(op),
                .depth = filter.shape.end()[-2],
                .right = weights,
                .span = spanOf(op),
                .rightLayout = filter};
  bool planar = c.leftType != c.sumType && !isFloat(c.sumType) && constantOf(weights) &&
                deepenByRow(c, input.layout, window, out.shape().back());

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
  std::vector<Index> outer;
  if (line) {
    outer = {line->image, line->row};
    corners = corners.at(0, line->image).at(3, line->row);
  }
  std::optional<Pointer> zeros;
  if (int64_t length = c.depth.constant() + c.slack; !unsafe.empty())
    zeros = k.constant(Tensor::fromIntegers(dtypeOf(x), {length}, Dims(length, op.getFill())));

  c.left = [&](Index group, Index pixel) -> Contraction::Row {
    Pointer corner = corners.at(1, group).at(c.rows, pixel).pointer();
    std::vector<Index> position = join(outer, unflatten(k, pick(out.shape(), c.rows), pixel));
    return [&, corner, position](ArrayRef<Index> tap) {
      Pointer start = planar ? corner + tap.consume_front() * input.stride(2) : corner;
      for (size_t axis = 0; axis < tap.size(); ++axis)
        start = start + tap[axis] * window.dilations[axis] * input.stride(3 + axis);
      Condition inside = true;
      for (int64_t axis : unsafe)
        inside = inside & isBelow(inputAt(k, window, axis, position[1 + axis], tap[axis]),
                                  k.size(input.layout.shape[3 + axis]));
      return zeros ? select(inside, start, *zeros) : start;
    };
  };
  return scheduleContraction(k, c, out);
}

/// The first and the count of each run of output columns that is scheduled by itself. Where few
/// channels of bytes have not been padded, only the columns inside can be deepened by their row.
std::vector<std::pair<Size, Size>> columnsOf(ConvOp op) {
  constexpr int64_t kLeastInside = 16;
  Window window = windowOf(op);
  Shape in = shapeOf(op.getInput());
  Size all = shapeOf(op).back();
  auto [first, end] = insidePixels(window, in.back(), all);
  if (isFloat(dtypeOf(op)) || !isStatic(Shape{in[1], first, end, all}) ||
      in[1].constant() >= kNarrowChannels || first.constant() < 0 ||
      (end - first).constant() < kLeastInside)
    return {{0, all}};
  std::vector<std::pair<Size, Size>> runs{{first, end - first}, {0, first}, {end, all - end}};
  std::erase_if(runs, [](const auto& run) { return run.second == 0; });
  return runs;
}

Layout filterOf(ConvOp op) {
  Layout filter = Kernel::layoutOf(op.getFilter()).split(0, op.getGroups());
  return filter.permuted(join(join({0}, axesBetween(3, rankOf(op) + 1)), {2, 1}));
}

} // namespace

std::string schedule(Kernel& k, ConvOp op, const Epilogue& out) {
  if (isDepthwise(op))
    return scheduleDepthwise(k, op, out);
  if (std::optional<std::string> winograd =
          isFloat(dtypeOf(op)) ? scheduleWinograd(k, op, out) : scheduleExactWinograd(k, op, out))
    return *winograd;
  if (std::optional<std::string> across = scheduleAcross(k, op, out))
    return *across;
  std::string chosen;
  for (auto [first, count] : columnsOf(op)) {
    Window window = windowOf(op);
    window.before.back() = window.before.back() - first * window.strides.back();
    Epilogue part = out.rearranged(
        [&](const Layout& layout) { return layout.every(rankOf(op) - 1, first, 1, count); });
    std::string tile = scheduleDirect(k, op, filterOf(op), window, part);
    chosen = chosen.empty() ? tile : chosen;
  }
  return "direct " + chosen;
}

std::string scheduleDenseLine(Kernel& k, ConvOp op, const Line& line, const Epilogue& out) {
  return "direct " + scheduleDirect(k, op, filterOf(op), windowOf(op), out, &line);
}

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
      int64_t stride = window.strides[axis], offset = offsets[axis].constant();
      Phase along = phaseOf(window, axis, offset);
      int64_t first = std::min(along.firstTap.constant(), window.taps[axis]);
      part.taps[axis] = ceilDiv(window.taps[axis] - first, along.tapStep);
      part.strides[axis] = 1;
      part.dilations[axis] = along.dilation;
      part.before[axis] = along.before.constant();
      filter = filter.every(1 + axis, first, along.tapStep, part.taps[axis]);
      pixels = pixels.rearranged([&](const Layout& layout) {
        return layout.every(2 + axis, offset, stride,
                            ceilDiv(layout.shape[2 + axis] - offset, stride));
      });
    }
    std::string tile = scheduleDirect(k, op, filter, part, pixels);
    chosen = phase == 0 ? tile : chosen;
  }
  return "phases " + chosen;
}

} // namespace wherry
