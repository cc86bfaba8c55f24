#include "compiler/reference/evaluate.h"

#include "base/error.h"
#include "compiler/reference/attention.h"
#include "compiler/reference/primitives.h"

#include <llvm/ADT/TypeSwitch.h>

namespace wherry::reference {

using namespace graph;

namespace {

Window boundWindow(Operation* op, const Bindings& bindings) {
  Window window = windowOf(op);
  for (Size& size : window.before)
    size = size.evaluate(bindings);
  return window;
}

} // namespace

Tensor evaluate(Operation* op, ArrayRef<Tensor> in, const Bindings& bindings) {
  DType type = dtypeOf(op->getResult(0));
  auto bound = [&](const Shape& sizes) { return wherry::evaluate(sizes, bindings); };
  Dims dims = bound(shapeOf(op->getResult(0)));
  return llvm::TypeSwitch<Operation*, Tensor>(op)
      .Case([&](ConstantOp op) { return *constantOf(op); })
      .Case([&](SizesOp op) { return Tensor::fromIntegers(type, dims, bound(op.getValues())); })
      .Case([&](IotaOp) { return Tensor::fromIntegers(type, dims, axesBetween(0, dims[0])); })
      .Case([&](ReshapeOp) { return in[0].reshaped(dims); })
      .Case([&](TransposeOp op) { return in[0].transposed(op.getOrder()); })
      .Case([&](SliceOp op) { return slice(in[0], bound(op.getStarts()), op.getSteps(), dims); })
      .Case([&](BroadcastOp) { return broadcast(in[0], dims); })
      .Case([&](ConcatOp op) { return concat(in, op.getAxis(), dims); })
      .Case([&](PadOp op) { return pad(in[0], in[1], bound(op.getBefore()), dims); })
      .Case([&](GatherOp op) { return gather(in[0], in[1], op.getAxis(), dims); })
      .Case([&](ScatterOp op) { return scatter(op.getFn(), in[0], in[1], in[2], op.getAxis()); })
      .Case([&](TopOp op) { return top(in[0], op.getAxis(), op.getLargest(), dims); })
      .Case([&](AccumulateOp op) { return accumulate(op.getFn(), in[0], op.getAxis()); })
      .Case([&](MapOp op) {
        return op.getTable() ? lookup(in[0], *op.getTable(), type)
                             : map(op.getFn(), in, type, dims);
      })
      .Case([&](ScaledMatMulOp op) {
        return scaledMatmul(
            in[0], std::bind_front(&BlockMatrix::decodeRow, BlockMatrix::of(op, in)), dims);
      })
      .Case([&](ScaledRowsOp op) { return scaledRows(in[0], BlockMatrix::of(op, in), dims); })
      .Case([&](ReduceOp op) { return reduce(op.getFn(), in[0], dims); })
      .Case([&](SoftmaxOp op) { return softmax(in[0], op.getAxis()); })
      .Case([&](NormalizeOp op) {
        return normalize(in[0], op.getAxis(), op.getEpsilon().convertToDouble());
      })
      .Case([&](AttentionOp op) { return attention(op, in); })
      .Case([&](MatMulOp) { return matmul(in[0], in[1], dims); })
      .Case([&](ConvOp op) {
        return conv(in[0], in[1], boundWindow(op, bindings), op.getGroups(), dims);
      })
      .Case([&](ConvTransposeOp op) {
        return convTranspose(in[0], in[1], boundWindow(op, bindings), op.getGroups(), dims);
      })
      .Case([&](PoolOp op) { return pool(op.getFn(), in[0], boundWindow(op, bindings), dims); })
      .Case([](CustomOp op) -> Tensor {
        throw Error(format("node {} calls a function of yours, which the reference cannot",
                           quote(nodeNameOf(op))),
                    "check the parts before and after it, with --outputs and --inputs");
      })
      .Default([](Operation* op) -> Tensor {
        throw Error(format("{} is not a primitive", op->getName().getStringRef().str()));
      });
}

} // namespace wherry::reference
