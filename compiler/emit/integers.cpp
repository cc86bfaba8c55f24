// The portable form of each operation, and the choice of an instruction set's own.
#include "compiler/emit/integers.h"

#include "compiler/emit/integer_instructions.h"

#include <llvm/Support/xxhash.h>
#include <mlir/IR/Matchers.h>

namespace wherry {
namespace {

namespace LLVM = mlir::LLVM;
using graph::Fn;

const IntegerInstructions& instructionsFor(const Vector& x) {
  static const IntegerInstructions none, riscV{.lookup = gatherBytes};
  const Processor& processor = x.emitter().processor();
  switch (processor.integers) {
  case Integers::X86:
  case Integers::X86Vnni: return kX86Integers;
  case Integers::Neon:
  case Integers::NeonDot:
  case Integers::NeonMatrix: return kNeonIntegers;
  case Integers::ArmDsp:
  case Integers::Helium: return kCortexMIntegers;
  case Integers::RiscV: return processor.vectorBytes ? riscV : none;
  case Integers::Hvx: return kHvxIntegers;
  case Integers::Plain: break;
  }
  return none;
}

/// Applies `each` to one register of the first operand at a time, and as much of the others.
Vector byRegister(ArrayRef<Vector> operands, function_ref<Vector(const Vectors&)> each) {
  int lanes = integerLanes(operands[0].emitter().processor());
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

Pointer tableAt(Emitter& k, ArrayRef<int8_t> table) {
  auto module = k.builder().getBlock()->getParentOp()->getParentOfType<mlir::ModuleOp>();
  llvm::StringRef bytes(reinterpret_cast<const char*>(table.data()), table.size());
  std::string name = "table" + llvm::utohexstr(llvm::xxh3_64bits(bytes));
  if (!module.lookupSymbol(name)) {
    mlir::OpBuilder top(module.getBodyRegion());
    LLVM::GlobalOp::create(
        top, module.getLoc(), LLVM::LLVMArrayType::get(top.getI8Type(), table.size()),
        /*isConstant=*/true, LLVM::Linkage::Private, name, top.getStringAttr(bytes));
  }
  return {k, LLVM::AddressOfOp::create(k.builder(), k.pointerType(), name), DType::U8, true};
}

} // namespace

int integerLanes(const Processor& processor) {
  return processor.integers == Integers::Hvx ? 32 : std::max(processor.vectorBytes / 4, 1);
}

Vector dot(Vector sums, Vector a, Vector b) {
  auto own = sums.type() == DType::I32 ? instructionsFor(sums).dot : nullptr;
  if (own && byteWidth(a.type()) < 4)
    if (Vector done =
            byRegister({sums, a, b}, [&](const Vectors& x) { return own(x[0], x[1], x[2]); }))
      return done;
  int group = a.lanes() / sums.lanes();
  if (group == 1)
    return fma(a.convert(sums.type()), b.convert(sums.type()), sums);
  Vector products = a.convert(sums.type()) * b.convert(sums.type());
  for (int member = 0; member < group; ++member) {
    Dims picks;
    for (int at = member; at < products.lanes(); at += group)
      picks.push_back(at);
    sums = sums + pickLanes(products, products, picks);
  }
  return sums;
}

Vector interleave(ArrayRef<Vector> rows) {
  if (auto own = instructionsFor(rows[0]).interleave)
    if (Vector done = own(rows))
      return done;
  auto word = [](Vector row) { return row.bitcast(DType::U8).convert(DType::U32); };
  Vector words = word(rows[0]);
  for (int at = 1; at < rows.size(); ++at)
    words = words | (word(rows[at]) << 8 * at);
  return reinterpret(words, rows[0].type());
}

Vector widenBytes(Vector bytes, int64_t added) {
  auto own = instructionsFor(bytes).widenBytes;
  return own && byteWidth(bytes.type()) == 1 ? own(bytes, added) : Vector();
}

Vector rescale(Fn fn, Vector x, Vector multiplier, Vector shift) {
  llvm::APInt known;
  auto own = fn == Fn::MulHigh ? instructionsFor(x).mulHigh : nullptr;
  if (own && mlir::matchPattern(shift.value(), mlir::m_ConstantInt(&known)))
    if (Vector done = byRegister({x, multiplier}, [&](const Vectors& parts) {
          return own(parts[0], parts[1], known.getSExtValue());
        }))
      return done;
  Vector product = x.convert(DType::I64) * multiplier.convert(DType::I64);
  Vector bits = shift.convert(DType::I64), one = bits.like(1);
  if (fn == Fn::RescaleTwice) {
    // The first rounding adds a half at bit 30, and a tie of the second goes down below zero.
    Vector nudge = select(product < one.like(0), one.like(-(1 << 30)), one.like(1 << 30));
    product = product + select(one.like(31) < bits, nudge, one.like(0));
  }
  if (fn != Fn::MulHigh)
    product = product + (one << (bits - one));
  return (product >> bits).convert(DType::I32);
}

Vector gatherBytes(Vector x, const Pointer& table) {
  Emitter& k = x.emitter();
  Value addresses = LLVM::GEPOp::create(
      k.builder(), mlir::VectorType::get(x.lanes(), k.pointerType()), k.builder().getI8Type(),
      table.address(), mlir::ValueRange(x.convert(DType::I32).value()));
  Value all = Vector::constant(k, DType::Bool, x.lanes(), 1).value();
  return {k,
          LLVM::masked_gather::create(k.builder(), x.value().getType(), addresses, all,
                                      mlir::ValueRange(), 1),
          DType::U8};
}

Vector lookup(Vector x, ArrayRef<int8_t> table) {
  Pointer start = tableAt(x.emitter(), table);
  x = x.bitcast(DType::U8);
  if (auto own = instructionsFor(x).lookup; own && x.lanes() > 1)
    if (Vector done = own(x, start))
      return done;
  Vectors found;
  for (int at = 0; at < x.lanes(); ++at)
    found.push_back((start + x.lane(at).toIndex()).load());
  return Vector::assemble(found);
}

} // namespace wherry
