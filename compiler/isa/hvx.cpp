// HVX at 128 bytes, in the instructions of v66. LLVM does well with whole registers and badly with
// anything less, so it is a WideUnit.
#include "compiler/emit/alignment.h"
#include "compiler/emit/functions.h"
#include "compiler/isa/isa.h"

namespace wherry {
namespace {

using enum DType;

namespace LLVM = mlir::LLVM;

constexpr int kBytes = 128;

/// Calls the 128-byte form of an instruction, which takes and gives vectors as words.
Vector call(llvm::StringRef name, DType type, int registers, ArrayRef<Vector> operands) {
  auto words = llvm::map_to_vector(
      operands, [](const Vector& x) { return x.type() == Bool ? x : reinterpret(x, I32); });
  std::string whole = ("hexagon.V6." + name + ".128B").str();
  if (type == Bool)
    return intrinsic(whole, type, kBytes, words);
  return reinterpret(intrinsic(whole, I32, 32 * registers, words), type);
}

Vector scalar(Emitter& k, int64_t value) { return Vector::integers(k, I32, value); }

Vector zip(Vector a, Vector b, int bytes) {
  return call("vshuffvdd", a.type(), 2, {b, a, scalar(a.emitter(), -bytes)});
}

// An aligned access takes one slot, and ignores the low bits of its address. So part of a vector is
// read from the one or two aligned blocks that hold it, which lie in pages that are known to exist,
// and is written to them under a mask.

void callForEffect(Emitter& k, llvm::StringRef name, mlir::ValueRange operands) {
  LLVM::CallIntrinsicOp::create(k.builder(), k.builder().getStringAttr("llvm.hexagon." + name),
                                operands);
}

Vector bitsOf(Emitter& k, Value address) {
  return {k, LLVM::PtrToIntOp::create(k.builder(), k.wordType(), address), I32};
}

/// Whether `bytes` from an address of this alignment are sure to lie in one aligned block.
bool inOneBlock(int64_t alignment, Index bytes) {
  return bytes.known().value_or(kBytes) <= alignment;
}

Vector loadRegister(Emitter& k, const Pointer& from, bool constant, Index bytes) {
  auto load = [&](Value address, int64_t alignment) {
    auto op = LLVM::LoadOp::create(k.builder(), vectorType(k, I32, 32), address, alignment);
    op.setInvariant(constant);
    return Vector(k, op, I32);
  };
  auto loadBlock = [&](Value address) {
    Vector block = bitsOf(k, address) & scalar(k, -kBytes);
    return load(LLVM::IntToPtrOp::create(k.builder(), k.pointerType(), block.value()), kBytes);
  };
  Value first = from.address();
  int64_t alignment = alignmentOf(first);
  if (bytes.is(kBytes) || alignment == kBytes)
    return load(first, alignment);
  Vector low = loadBlock(first);
  Vector high = inOneBlock(alignment, bytes) ? low : loadBlock((from + (bytes - 1)).address());
  return call("valignb", I32, 1, {high, low, bitsOf(k, first)});
}

void storeRegister(const Pointer& to, Vector value, Index bytes) {
  Emitter& k = value.emitter();
  Value first = to.address();
  int64_t alignment = alignmentOf(first);
  if (bytes.is(kBytes)) {
    LLVM::StoreOp::create(k.builder(), value.value(), first, alignment);
    return;
  }
  Vector wanted = call("pred.scalar2v2", Bool, 1, Vector::of(k, I32, bytes));
  auto store = [&](Vector mask, Value address) {
    callForEffect(k, "V6.vS32b.qpred.ai.128B", {mask.value(), address, value.value()});
  };
  if (alignment == kBytes) {
    store(wanted, first);
    return;
  }
  Vector all = scalar(k, -1), flags = call("vandqrt", I32, 1, {wanted, all});
  auto moved = [&](Vector x, Vector below) {
    return call("vlalignb", I32, 1, {x, below, bitsOf(k, first)});
  };
  auto maskOf = [&](Vector x) { return call("vandvrt", Bool, 1, {x, all}); };
  value = moved(value, value);
  store(maskOf(moved(flags, flags.like(0))), first);
  if (!inOneBlock(alignment, bytes))
    store(maskOf(moved(flags.like(0), flags)), (to + (bytes - 1)).address());
}

Vector load(Emitter& k, const Pointer& from, bool constant, Lanes lanes, Index stride) {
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
  for (int at = 0; at * kBytes < lanes.width * width; ++at) {
    Index bytes = Lanes::part(kBytes, at, lanes.count * width).count;
    auto load = [&] {
      return Vectors{loadRegister(k, from.as(U8) + at * kBytes, constant, bytes)};
    };
    registers.push_back(k.choose(0 < bytes, load, {Vector::constant(k, I32, 32, 0)})[0]);
  }
  return reinterpret(concatenate(registers), from.type());
}

void store(const Pointer& to, Vector value, Lanes lanes, Index stride) {
  Emitter& k = value.emitter();
  if (!stride.is(1)) {
    withStack(k, to.type(), lanes.width, [&](const Pointer& room) {
      room.store(value);
      k.loop(lanes.count, [&](Index at) { (to + at * stride).store((room + at).load()); });
    });
    return;
  }
  Vector words = reinterpret(value, I32);
  for (int at = 0; at * 32 < words.lanes(); ++at) {
    Index bytes = Lanes::part(kBytes, at, lanes.count * byteWidth(to.type())).count;
    k.when(0 < bytes,
           [&] { storeRegister(to.as(U8) + at * kBytes, someLanes(words, at * 32, 32), bytes); });
  }
}

void fetchIntoL2(Emitter& k, const Pointer& from, Index bytes) {
  // The fields are a box's stride, width and height, in 16 bits each.
  Vector height = Vector::of(k, I64, min(bytes, k.processor().l2Bytes / 4) / kBytes);
  Vector box = height | height.likeInteger((int64_t{kBytes} << 32) | (kBytes << 16));
  // A height of 0 would cancel the fetches that are under way.
  k.when(kBytes - 1 < bytes,
         [&] { callForEffect(k, "Y5.l2fetch", {from.address(), box.value()}); });
}

bool computes(graph::MapOp map) {
  using namespace graph;
  switch (map.getFn()) {
  case Fn::MulHigh: return scalarOf(map.getOperand(2)) == 31.0;
  case Fn::ShiftLeft:
  case Fn::ShiftRight: return shiftsWithinWidth(map) && byteWidth(dtypeOf(map)) > 1;
  default:
    return llvm::is_contained({Fn::Add, Fn::Sub, Fn::Mul, Fn::Max, Fn::Min, Fn::Neg, Fn::Abs,
                               Fn::And, Fn::Or, Fn::Xor, Fn::Not, Fn::Cast, Fn::Bitcast,
                               Fn::Lookup},
                              map.getFn());
  }
}

/// The multiplier's low half gives bits 16 up of its product, and the high half adds its own.
Vector mulHigh(Vector x, Vector multiplier) {
  if (x.lanes() != 32)
    return {};
  return call("vmpyowh.sacc", I32, 1, {call("vmpyewuh", I32, 1, {x, multiplier}), x, multiplier});
}

Vector interleave(ArrayRef<Vector> rows) {
  if (rows[0].lanes() != kBytes)
    return {};
  auto row = [&](size_t at) { return rows[std::min(at, rows.size() - 1)]; };
  Vector low = zip(row(0), row(1), 1), high = zip(row(2), row(3), 1);
  auto half = [&](int first) {
    return zip(someLanes(low, first, kBytes), someLanes(high, first, kBytes), 2);
  };
  Vector first = half(0);
  return concatenate({first, half(kBytes)});
}

/// An instruction serves the lanes that number one eighth of the table. It wants entries 64 apart
/// to be neighbours.
Vector lookup(Vector x, const Pointer& table) {
  if (x.lanes() != kBytes)
    return {};
  Vector found = x.like(0), entries;
  for (int eighth = 0; eighth < 8; ++eighth) {
    if (eighth % 4 == 0)
      entries = call("vshuffb", U8, 1, (table + 32 * eighth).load(kBytes));
    found = call("vlutvvb.oracc", U8, 1, {found, x, entries, scalar(x.emitter(), eighth)});
  }
  return found;
}

// A packet has room for two products of a vector and a scalar word, but for only one of two
// vectors. So a group of the left operand stays in a scalar register. That form takes unsigned
// bytes in the vector.

/// A group as one word, which is signed if its members are.
template <int Group>
Vector loadGroup(const Pointer& from, int64_t readable) {
  DType type = isSignedInteger(from.type()) ? I32 : U32;
  if (readable >= Group && Group * byteWidth(from.type()) == 4)
    return reinterpret(from.load(Group), type);
  int bits = 32 / Group;
  Vector word;
  for (int at = 0; at < std::min<int64_t>(readable, Group); ++at) {
    Vector member = (from + at).load().convert(I32);
    member = (member & member.like((1 << bits) - 1)) << bits * at;
    word = word ? word | member : member;
  }
  return word.bitcast(type);
}

Vector vrmpy(Vector sums, Vector group, Vector weights) {
  return call(group.type() == U32 ? "vrmpyub.acc" : "vrmpybus.acc", I32, 1, {sums, weights, group});
}

/// The form that also adds would saturate, and sums may wrap on the way.
Vector vdmpy(Vector sums, Vector group, Vector weights) {
  return sums + call("vdmpyhsat", I32, 1, {weights, group});
}

Vector packPairs(ArrayRef<Vector> rows) {
  Vectors halves;
  for (int first : {0, 64})
    halves.push_back(zip(someLanes(rows[0], first, 64), someLanes(rows[1], first, 64), 2));
  return concatenate(halves);
}

/// For windows, where each lane has a group of its own.
Vector vrmpyOfVectors(Vector sums, Vector a, Vector b) {
  return call(a.type() == U8 ? "vrmpybusv.acc" : "vrmpybv.acc", I32, 1, {sums, a, b});
}

Vector vrmpyOfCodes(Vector sums, Vector group, Vector codes) {
  return sums ? vrmpy(sums, group, codes) : call("vrmpybus", I32, 1, {codes, group});
}

/// As in lookup(), the first entries are the even bytes.
Vector pickCodes(ArrayRef<int64_t> table, Vector numbers) {
  Dims entries(kBytes);
  for (auto [at, entry] : llvm::enumerate(table))
    entries[2 * at] = entry;
  Emitter& k = numbers.emitter();
  return call("vlutvvb", U8, 1, {numbers, Vector::integers(k, U8, entries), scalar(k, 0)});
}

constexpr WideUnit kUnit{kBytes, computes, load, store, zip, fetchIntoL2};

} // namespace

InstructionSet describeHvx() {
  InstructionSet set{{.sumLanes = 32,
                      .mulHigh = mulHigh,
                      .highShift = 31,
                      .interleave = interleave,
                      .lookup = lookup,
                      .alignment = kBytes,
                      .wide = &kUnit}};
  set.microKernels = {{.lefts = {U8, I8},
                       .group = 4,
                       .lanes = 32,
                       .wide = true,
                       .stored = U8,
                       .loadLeft = loadGroup<4>,
                       .pack = interleave,
                       .accumulate = vrmpy},
                      {.group = 2,
                       .lanes = 32,
                       .wide = true,
                       .stored = I16,
                       .loadLeft = loadGroup<2>,
                       .pack = packPairs,
                       .accumulate = vdmpy},
                      {.lefts = {U8, I8},
                       .rights = {I8},
                       .group = 4,
                       .lanes = 32,
                       .wide = true,
                       .accumulate = vrmpyOfVectors}};
  set.blockKernels = {{.rows = 4,
                       .vectors = 1,
                       .vectorsOfOneRow = 1,
                       .scalarLeft = true,
                       .accumulate = vrmpyOfCodes,
                       .pick = pickCodes}};
  set.scalarChannels = 4;
  return set;
}

} // namespace wherry
