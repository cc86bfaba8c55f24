// An aligned access takes one slot, and ignores the low bits of its address. So part of a vector is
// read from the one or two aligned blocks that hold it, which lie in pages that are known to exist,
// and is written to them under a mask.
#include "compiler/emit/hvx.h"

#include "compiler/emit/alignment.h"

namespace wherry {
namespace {

namespace arith = mlir::arith;
namespace LLVM = mlir::LLVM;

void callForEffect(Emitter& k, llvm::StringRef name, mlir::ValueRange operands) {
  LLVM::CallIntrinsicOp::create(k.builder(), k.builder().getStringAttr("llvm.hexagon." + name),
                                operands);
}

Vector bitsOf(Emitter& k, Value address) {
  return {k, LLVM::PtrToIntOp::create(k.builder(), k.wordType(), address), DType::I32};
}

/// Whether `bytes` from an address of this alignment are sure to lie in one aligned block.
bool inOneBlock(int64_t alignment, Index bytes) {
  return bytes.known().value_or(kHvxBytes) <= alignment;
}

/// From 1 to 128 bytes.
Vector loadRegister(Emitter& k, const Pointer& from, bool constant, Index bytes) {
  auto load = [&](Value address, int64_t alignment) {
    auto op = LLVM::LoadOp::create(k.builder(), vectorType(k, DType::I32, 32), address, alignment);
    op.setInvariant(constant);
    return Vector(k, op, DType::I32);
  };
  auto loadBlock = [&](Value address) {
    Vector block = bitsOf(k, address) & hvxWord(k, -kHvxBytes);
    return load(LLVM::IntToPtrOp::create(k.builder(), k.pointerType(), block.value()), kHvxBytes);
  };
  Value first = from.address();
  int64_t alignment = alignmentOf(first);
  if (bytes.is(kHvxBytes) || alignment == kHvxBytes)
    return load(first, alignment);
  Vector low = loadBlock(first);
  Vector high = inOneBlock(alignment, bytes) ? low : loadBlock((from + (bytes - 1)).address());
  return hvx("valignb", DType::I32, 1, {high, low, bitsOf(k, first)});
}

void storeRegister(const Pointer& to, Vector value, Index bytes) {
  Emitter& k = value.emitter();
  Value first = to.address();
  int64_t alignment = alignmentOf(first);
  if (bytes.is(kHvxBytes)) {
    LLVM::StoreOp::create(k.builder(), value.value(), first, alignment);
    return;
  }
  Vector wanted = hvx("pred.scalar2v2", DType::Bool, 1, Vector::of(k, DType::I32, bytes));
  auto store = [&](Vector mask, Value address) {
    callForEffect(k, "V6.vS32b.qpred.ai.128B", {mask.value(), address, value.value()});
  };
  if (alignment == kHvxBytes) {
    store(wanted, first);
    return;
  }
  Vector all = hvxWord(k, -1), flags = hvx("vandqrt", DType::I32, 1, {wanted, all});
  auto moved = [&](Vector x, Vector below) {
    return hvx("vlalignb", DType::I32, 1, {x, below, bitsOf(k, first)});
  };
  auto maskOf = [&](Vector x) { return hvx("vandvrt", DType::Bool, 1, {x, all}); };
  value = moved(value, value);
  store(maskOf(moved(flags, flags.like(0))), first);
  if (!inOneBlock(alignment, bytes))
    store(maskOf(moved(flags.like(0), flags)), (to + (bytes - 1)).address());
}

} // namespace

bool isHvxType(DType type) { return !isFloat(type) && type != DType::Bool && byteWidth(type) <= 4; }

bool fillsHvx(const Emitter& k, DType type, int lanes) {
  return hasHvx(k) && isHvxType(type) && lanes * byteWidth(type) % kHvxBytes == 0;
}

Vector loadHvx(Emitter& k, const Pointer& from, bool constant, Lanes lanes, Index stride) {
  if (!stride.is(1)) {
    Vector gathered;
    withStack(k, from.type(), lanes.width, [&](const Pointer& room) {
      k.loop(lanes.count, [&](Index at) { (room + at).store((from + at * stride).load()); });
      gathered = room.load(lanes.width);
    });
    return gathered;
  }
  int width = byteWidth(from.type());
  Vectors registers;
  for (int at = 0; at * kHvxBytes < lanes.width * width; ++at) {
    Index bytes = Lanes::part(kHvxBytes, at, lanes.count * width).count;
    auto load = [&] {
      return Vectors{loadRegister(k, from.as(DType::U8) + at * kHvxBytes, constant, bytes)};
    };
    registers.push_back(k.choose(0 < bytes, load, {Vector::constant(k, DType::I32, 32, 0)})[0]);
  }
  return reinterpret(concatenate(registers), from.type());
}

void storeHvx(const Pointer& to, Vector value, Lanes lanes, Index stride) {
  Emitter& k = value.emitter();
  if (!stride.is(1)) {
    withStack(k, to.type(), lanes.width, [&](const Pointer& room) {
      room.store(value);
      k.loop(lanes.count, [&](Index at) { (to + at * stride).store((room + at).load()); });
    });
    return;
  }
  Vector words = reinterpret(value, DType::I32);
  for (int at = 0; at * 32 < words.lanes(); ++at) {
    Index bytes = Lanes::part(kHvxBytes, at, lanes.count * byteWidth(to.type())).count;
    k.when(0 < bytes, [&] {
      storeRegister(to.as(DType::U8) + at * kHvxBytes, someLanes(words, at * 32, 32), bytes);
    });
  }
}

void withStack(Emitter& k, DType type, int lanes, function_ref<void(const Pointer&)> use) {
  auto top =
      mlir::ImplicitLocOpBuilder::atBlockBegin(k.builder().getLoc(), k.call().getParentBlock());
  Value bytes = arith::ConstantIntOp::create(top, k.wordType(), lanes * byteWidth(type));
  Value room = LLVM::AllocaOp::create(top, k.pointerType(), top.getI8Type(), bytes, kHvxBytes);
  LLVM::LifetimeStartOp::create(k.builder(), room);
  use({k, aligned(k, room, kHvxBytes), type});
  LLVM::LifetimeEndOp::create(k.builder(), room);
}

void fetchIntoL2(Emitter& k, const Pointer& from, Index bytes) {
  // The fields are a box's stride, width and height, in 16 bits each.
  Vector height = Vector::of(k, DType::I64, min(bytes, k.processor().l2Bytes / 4) / kHvxBytes);
  Vector box = height | height.likeInteger((int64_t{kHvxBytes} << 32) | (kHvxBytes << 16));
  // A height of 0 would cancel the fetches that are under way.
  k.when(kHvxBytes - 1 < bytes,
         [&] { callForEffect(k, "Y5.l2fetch", {from.address(), box.value()}); });
}

} // namespace wherry
