#include "compiler/kernels/entry/offload.h"

#include "base/error.h"
#include "compiler/kernels/entry/entry_function.h"

#include <wherry/abi.h>

namespace wherry {

using namespace graph;

namespace {

namespace LLVM = mlir::LLVM;

/// The words of a wherry_gpu_services.
enum Service { kProgram, kWeights, kContext, kRequest, kWords };
static_assert(offsetof(wherry_gpu_services, words) == kWords * sizeof(void*));

Pointer service(EntryFunction& k, int64_t word) {
  constexpr int64_t kField = static_cast<int64_t>(CallField::Gpu);
  return k.loadPointer(Pointer(k, k.call(), k.wordDType()) + kField, k.wordDType()) + word;
}

void request(EntryFunction& k, int64_t what, int64_t layer, int64_t argument) {
  auto type = LLVM::LLVMFunctionType::get(
      k.builder().getI32Type(), {k.pointerType(), k.wordType(), k.wordType(), k.wordType()});
  llvm::SmallVector<Value> operands;
  for (Service word : {kRequest, kContext})
    operands.push_back(k.loadPointer(service(k, word), DType::U8).address());
  for (int64_t number : {what, layer, argument})
    operands.push_back(Index(number).value(k));
  k.returnUnlessOk({k, LLVM::CallOp::create(k.builder(), type, operands).getResult(), DType::I32});
}

void emitMove(EntryFunction& k, int64_t what, const Pointer& start, Index bytes, int64_t layer) {
  if (!k.entry().gpuProgram)
    return;
  k.storePointer(service(k, kWords), start);
  k.write(service(k, kWords + 1), bytes);
  request(k, what, layer, 0);
}

} // namespace

Extent extentOf(Value value) {
  Size before = 0, after = 0;
  for (auto [size, stride] : llvm::zip(shapeOf(value), placeOf(value).strides)) {
    if (stride.estimate() < 0)
      before += (1 - size) * stride;
    else
      after += (size - 1) * stride;
  }
  return {before, (before + after + 1) * min(countOf(value), 1) * byteWidth(dtypeOf(value))};
}

Span spanOf(Value value, WeightPool& weights) {
  Extent extent = extentOf(value);
  Address address = addressOf(value, weights);
  address.bytes += -extent.before * byteWidth(dtypeOf(value));
  return {address, extent.bytes};
}

void emitProgramAddress(EntryFunction& k) {
  if (std::optional<int64_t> offset = k.entry().gpuProgram) {
    k.storePointer(service(k, kProgram), k.resolve({Storage::Weight, 0, *offset}));
    k.storePointer(service(k, kWeights), k.resolve({Storage::Weight, 0, 0}));
  }
}

void emitLaunch(EntryFunction& k, const Launch& launch, int64_t layer, const std::string& name) {
  if (!launch.spareRounds.isAtLeast(0))
    k.refuseIf(k.sizeHere(launch.spareRounds) < 0,
               format("node {} would keep one invocation of the GPU busy for too long; give the "
                      "sizes with --shape or --dim, which moves such a layer to the CPU",
                      quote(name)),
               WHERRY_CALL_BAD_SHAPE);
  Pointer words = service(k, kWords);
  int64_t next = 0;
  auto pass = [&](const Size& size) { k.write(words + next++, k.sizeHere(size)); };
  pass(launch.groups);
  pass(launch.work);
  for (const Span& operand : launch.operands) {
    operand.address ? k.storePointer(words + next++, k.resolve(*operand.address)) : pass(0);
    pass(operand.bytes);
  }
  for (const Size& size : launch.sizes)
    pass(size);
  request(k, WHERRY_GPU_LAUNCH, layer, launch.kernel);
  for (const Launch& next : launch.later)
    emitLaunch(k, next, layer, name);
}

void emitFailure(EntryFunction& k) {
  if (k.entry().gpuProgram)
    request(k, WHERRY_GPU_FAIL, -1, 0);
}

void emitFetch(EntryFunction& k, Value value) {
  if (!k.entry().gpuProgram || placeOf(value).storage == Storage::Weight)
    return;
  Span span = spanOf(value, k.entry().weights);
  emitFetch(k, k.resolve(*span.address), k.sizeHere(span.bytes));
}

void emitFetch(EntryFunction& k, const Pointer& start, Index bytes) {
  emitMove(k, WHERRY_GPU_FETCH, start, bytes, -1);
}

void emitPublish(EntryFunction& k, const Pointer& start, Index bytes, int64_t layer) {
  emitMove(k, WHERRY_GPU_PUBLISH, start, bytes, layer);
}

} // namespace wherry
