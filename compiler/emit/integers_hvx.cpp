// HVX at 128 bytes, in the instructions of v66.
#include "compiler/emit/hvx.h"
#include "compiler/emit/integer_instructions.h"

namespace wherry {
namespace {

Vector dot(Vector sums, Vector a, Vector b) {
  if (sums.lanes() != 32 || a.lanes() != kHvxBytes || b.type() != DType::I8)
    return {};
  return hvx(a.type() == DType::U8 ? "vrmpybusv.acc" : "vrmpybv.acc", DType::I32, 1, {sums, a, b});
}

/// The multiplier's low half gives bits 16 up of its product, and the high half adds its own.
Vector mulHigh(Vector x, Vector multiplier, int shift) {
  if (x.lanes() != 32 || shift != 31)
    return {};
  return hvx("vmpyowh.sacc", DType::I32, 1,
             {hvx("vmpyewuh", DType::I32, 1, {x, multiplier}), x, multiplier});
}

Vector interleave(ArrayRef<Vector> rows) {
  if (rows[0].lanes() != kHvxBytes)
    return {};
  auto row = [&](size_t at) { return rows[std::min(at, rows.size() - 1)]; };
  Vector low = zipHvx(row(0), row(1), 1), high = zipHvx(row(2), row(3), 1);
  auto half = [&](int first) {
    return zipHvx(someLanes(low, first, kHvxBytes), someLanes(high, first, kHvxBytes), 2);
  };
  Vector first = half(0);
  return concatenate({first, half(kHvxBytes)});
}

/// An instruction serves the lanes that number one eighth of the table. It wants entries 64 apart
/// to be neighbours.
Vector lookup(Vector x, const Pointer& table) {
  if (x.lanes() != kHvxBytes)
    return {};
  Vector found = x.like(0), entries;
  for (int eighth = 0; eighth < 8; ++eighth) {
    if (eighth % 4 == 0)
      entries = hvx("vshuffb", DType::U8, 1, (table + 32 * eighth).load(kHvxBytes));
    found = hvx("vlutvvb.oracc", DType::U8, 1, {found, x, entries, hvxWord(x.emitter(), eighth)});
  }
  return found;
}

} // namespace

Vector hvx(llvm::StringRef name, DType type, int registers, ArrayRef<Vector> operands) {
  auto words = llvm::map_to_vector(operands, [](const Vector& x) {
    return x.type() == DType::Bool ? x : reinterpret(x, DType::I32);
  });
  std::string whole = ("hexagon.V6." + name + ".128B").str();
  if (type == DType::Bool)
    return intrinsic(whole, type, kHvxBytes, words);
  return reinterpret(intrinsic(whole, DType::I32, 32 * registers, words), type);
}

Vector zipHvx(Vector a, Vector b, int bytes) {
  return hvx("vshuffvdd", a.type(), 2, {b, a, hvxWord(a.emitter(), -bytes)});
}

const IntegerInstructions kHvxIntegers = {
    .dot = dot, .mulHigh = mulHigh, .interleave = interleave, .lookup = lookup};

} // namespace wherry
