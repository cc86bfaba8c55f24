#include "compiler/memory/footprint.h"

#include "compiler/memory/place.h"

namespace wherry {

using namespace graph;

Size movedBytesOf(LayerOp layer) {
  llvm::SmallVector<Value> values = layer.getInputs();
  values.push_back(layer.getResult());
  Size total;
  for (Value value : values) {
    Size bytes = byteWidth(dtypeOf(value));
    Place place = placeOf(value);
    for (auto [size, stride] : llvm::zip(shapeOf(value), place.strides))
      bytes *= stride == 0 ? 1 : size;
    total += bytes.isLate() ? 0 : bytes;
  }
  for (auto loop = layer->getParentOfType<LoopOp>(); loop; loop = loop->getParentOfType<LoopOp>())
    total *= loop.getConditional() ? loop.getRound() : loop.getTrips()[0];
  return total.isLate() ? 0 : total;
}

} // namespace wherry
