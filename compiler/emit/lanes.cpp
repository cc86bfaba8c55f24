#include "compiler/emit/lanes.h"

#include "compiler/graph/axes.h"

namespace wherry {

Vector reinterpret(Vector x, DType type) {
  Emitter& k = x.emitter();
  int lanes = x.lanes() * byteWidth(x.type()) / byteWidth(type);
  if (lanes == x.lanes())
    return x.bitcast(type);
  return {k, mlir::LLVM::BitcastOp::create(k.builder(), vectorType(k, type, lanes), x.value()),
          type};
}

Vector someLanes(Vector x, int first, int count) {
  return count == x.lanes() ? x : pickLanes(x, x, axesBetween(first, first + count));
}

Vector concatenate(ArrayRef<Vector> parts) {
  if (parts.size() == 1)
    return parts[0];
  if (parts[0].lanes() == 1)
    return Vector::assemble(parts);
  size_t half = std::bit_ceil(parts.size()) / 2;
  Vector low = concatenate(parts.take_front(half)), high = concatenate(parts.drop_front(half));
  int lanes = low.lanes() + high.lanes();
  if (high.lanes() < low.lanes()) {
    Dims picks = axesBetween(0, high.lanes());
    picks.resize(low.lanes(), -1);
    high = pickLanes(high, high, picks);
  }
  return pickLanes(low, high, axesBetween(0, lanes));
}

Vector repeated(Vector x, int times) {
  if (times == 1 || x.lanes() == 1)
    return x.broadcast(times);
  int bytes = x.lanes() * byteWidth(x.type());
  if (bytes == 4)
    return reinterpret(reinterpret(x, DType::I32).broadcast(times), x.type());
  return concatenate(Vectors(times, x));
}

Vector byRegister(int lanes, ArrayRef<Vector> operands, function_ref<Vector(const Vectors&)> each) {
  int registers = operands[0].lanes() % lanes == 0 ? operands[0].lanes() / lanes : 1;
  Vectors results;
  for (int at = 0; at < registers; ++at) {
    Vectors parts;
    for (const Vector& x : operands)
      parts.push_back(someLanes(x, at * x.lanes() / registers, x.lanes() / registers));
    if (!results.emplace_back(each(parts)))
      return {};
  }
  return concatenate(results);
}

Vector intrinsic(llvm::StringRef name, DType type, int lanes, ArrayRef<Vector> operands) {
  Emitter& k = operands[0].emitter();
  auto values = llvm::map_to_vector(operands, [](const Vector& x) { return x.value(); });
  auto call = mlir::LLVM::CallIntrinsicOp::create(
      k.builder(), vectorType(k, type, lanes), k.builder().getStringAttr("llvm." + name), values);
  return {k, call->getResult(0), type};
}

} // namespace wherry
