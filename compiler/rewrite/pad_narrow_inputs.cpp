// conv(x) over few channels becomes conv(pad(x, 0)) with a window that stays inside its input.
#include "compiler/rewrite/builder/builder.h"
#include "compiler/rewrite/rewrites.h"

namespace wherry::graph {

void padNarrowInputs(Graph graph, const Processor& processor) {
  for (ConvOp conv : operationsOf<ConvOp>(graph)) {
    Value x = conv.getInput();
    Window window = windowOf(conv);
    if (isDepthwise(conv) || !Size(kNarrowChannels - 1).isAtLeast(sizeOf(x, 1)) ||
        window.staysInside(shapeOf(x), shapeOf(conv)))
      continue;
    Shape after{0, 0};
    for (size_t axis = 0; axis < window.rank(); ++axis)
      after.push_back(max(window.overhang(axis, sizeOf(x, axis + 2), sizeOf(conv, axis + 2)), 0));
    if (dtypeOf(x) != dtypeOf(conv)) {
      // On a microcontroller, a second copy of a picture could be the peak of RAM.
      if (processor.small && 2 * countOf(x).estimate() > countOf(conv).estimate())
        continue;
      // A dot product reads whole groups of taps.
      after.back() += roundUp(window.taps.back(), int64_t{4}) - window.taps.back();
    }
    Builder g(conv);
    conv.getInputMutable().assign(
        g.pad(x, g.scalar(dtypeOf(x), conv.getFill()), join({0, 0}, window.before), after));
    conv.setBeforeAttr(SizesAttr::get(conv.getContext(), Shape(window.rank(), 0)));
  }
}

} // namespace wherry::graph
