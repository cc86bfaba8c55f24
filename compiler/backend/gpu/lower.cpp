// From MLIR to a shader's instructions. Equal instructions are made once and unused ones dropped,
// since a phone's driver takes time over each.
//
// Code that is shared with the CPU counts on IEEE 754 in two ways that no GPU promises, and both
// are made good here: comparisons see NaN, and adding 1.5 * 2^23 rounds to the nearest integer.
#include "compiler/backend/gpu/shader.h"

#include <llvm/ADT/StringSwitch.h>
#include <llvm/ADT/TypeSwitch.h>
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/Dialect/Vector/IR/VectorOps.h>
#include <mlir/IR/Matchers.h>

#include <map>

namespace wherry::gpu {
namespace {

namespace arith = mlir::arith;
namespace scf = mlir::scf;
namespace vector = mlir::vector;
using mlir::Value;
using Ids = llvm::SmallVector<int, 4>;

int bitsOf(Value value) {
  return static_cast<int>(mlir::getElementTypeOrSelf(value).getIntOrFloatBitWidth());
}

Type typeOf(Value value) {
  auto shaped = llvm::dyn_cast<mlir::VectorType>(value.getType());
  if (shaped && shaped.getRank() == 2)
    return {Scalar::Matrix};
  int lanes = shaped ? static_cast<int>(shaped.getNumElements()) : 1, bits = bitsOf(value);
  bool isFloat = llvm::isa<mlir::FloatType>(mlir::getElementTypeOrSelf(value));
  if (isFloat && bits == 64)
    throw Unsupported{"needs float64"};
  if (bits == 64 && lanes > 1)
    throw Unsupported{"needs vectors of int64"};
  return {isFloat      ? (bits == 16 ? Scalar::F16 : Scalar::F32)
          : bits == 1  ? Scalar::Bool
          : bits == 64 ? Scalar::U64
                       : Scalar::U32,
          lanes};
}

/// The bits of a float that is the same constant in every lane.
std::optional<uint32_t> constantBitsOf(Value value) {
  llvm::APFloat number(0.0F);
  if (!mlir::matchPattern(value, mlir::m_ConstantFloat(&number)))
    return std::nullopt;
  return number.bitcastToAPInt().getZExtValue();
}

/// Whether it is 1.5 * 2^23, perhaps plus an exponent's bias. A sum with that has no fraction.
bool isRounder(Value value) { return constantBitsOf(value).value_or(0) >> 8 == 0x4b4000; }

/// An operation that is one instruction.
struct Plain {
  Op op;
  bool isSigned = false; ///< Its narrow operands need their sign extended.
};

std::optional<Plain> plainOf(llvm::StringRef name) {
  return llvm::StringSwitch<std::optional<Plain>>(name)
      .Case("arith.addi", Plain{Op::Add})
      .Case("arith.subi", Plain{Op::Sub})
      .Case("arith.muli", Plain{Op::Mul})
      .Case("arith.divsi", Plain{Op::SignedDiv, true})
      .Case("arith.divui", Plain{Op::Div})
      .Case("arith.remui", Plain{Op::Rem})
      .Case("arith.andi", Plain{Op::And})
      .Case("arith.ori", Plain{Op::Or})
      .Case("arith.xori", Plain{Op::Xor})
      .Case("arith.shli", Plain{Op::ShiftLeft})
      .Case("arith.shrui", Plain{Op::ShiftRight})
      .Case("arith.shrsi", Plain{Op::SignedShiftRight, true})
      .Case("arith.select", Plain{Op::Select})
      .Case("arith.bitcast", Plain{Op::Bitcast})
      .Case("arith.fptosi", Plain{Op::FloatToSigned})
      .Case("arith.fptoui", Plain{Op::FloatToUnsigned})
      .Case("arith.sitofp", Plain{Op::SignedToFloat, true})
      .Case("arith.extf", Plain{Op::FloatResize})
      .Case("arith.truncf", Plain{Op::FloatResize})
      .Case("arith.addf", Plain{Op::FloatAdd})
      .Case("arith.subf", Plain{Op::FloatSub})
      .Case("arith.mulf", Plain{Op::FloatMul})
      .Case("arith.divf", Plain{Op::FloatDiv})
      .Case("arith.negf", Plain{Op::Negate})
      .Case("llvm.intr.fmuladd", Plain{Op::MultiplyAdd})
      .Case("math.absf", Plain{Op::Abs})
      .Case("math.sqrt", Plain{Op::Sqrt})
      .Case("math.floor", Plain{Op::Floor})
      .Case("math.ceil", Plain{Op::Ceil})
      .Case("math.roundeven", Plain{Op::RoundEven})
      .Default(std::nullopt);
}

std::vector<Instruction> withoutUnused(std::vector<Instruction> code) {
  std::vector<bool> used(code.size());
  for (size_t at = code.size(); at-- > 0;)
    if (used[at] || hasEffect(code[at].op)) {
      used[at] = true;
      for (int operand : code[at].operands)
        used[operand] = true;
    }
  std::vector<Instruction> kept;
  std::vector<int> moved(code.size());
  for (size_t at = 0; at < code.size(); ++at) {
    if (!used[at])
      continue;
    for (int& operand : code[at].operands)
      operand = moved[operand];
    moved[at] = static_cast<int>(kept.size());
    kept.push_back(std::move(code[at]));
  }
  return kept;
}

class Lowering {
public:
  std::vector<Instruction> run(mlir::func::FuncOp function) {
    lowerBlock(function.front());
    return withoutUnused(std::move(code_));
  }

private:
  int emit(Op op, Type type = {}, const Ids& operands = {}, uint64_t literal = 0, int width = 0) {
    if (op == Op::Extract && code_[operands[0]].op == Op::Compose)
      return code_[operands[0]].operands[literal];
    Key key{op, type, {operands.begin(), operands.end()}, literal, width};
    if (isPure(op))
      for (const auto& scope : scopes_)
        if (auto found = scope.find(key); found != scope.end())
          return found->second;
    if (op == Op::EndLoop || op == Op::Else || op == Op::EndIf)
      scopes_.pop_back();
    if (op == Op::Loop || op == Op::If || op == Op::Else)
      scopes_.emplace_back();
    code_.push_back({op, type, operands, literal, width});
    int id = static_cast<int>(code_.size()) - 1;
    return isPure(op) ? scopes_.back()[key] = id : id;
  }

  Type type(int id) const { return code_[id].type; }
  Type truth(int id) const { return {Scalar::Bool, type(id).lanes}; }
  int binary(Op op, int a, int b) { return emit(op, type(a), {a, b}); }
  int compose(const Ids& lanes) {
    Type whole{type(lanes[0]).scalar, static_cast<int>(lanes.size())};
    return lanes.size() == 1 ? lanes[0] : emit(Op::Compose, whole, lanes);
  }
  int constant(Type type, uint64_t bits) {
    return compose(Ids(type.lanes, emit(Op::Constant, {type.scalar}, {}, bits)));
  }
  int invert(int condition) { return binary(Op::Xor, condition, constant(type(condition), 1)); }
  int lane(int id, int64_t at) { return emit(Op::Extract, {type(id).scalar}, {id}, at); }

  /// Drops what lies above the width of `like`.
  int narrowed(int id, Value like) {
    int bits = bitsOf(like);
    bool isNarrow = type(id).scalar == Scalar::U32 && (bits == 8 || bits == 16);
    return isNarrow ? binary(Op::And, id, constant(type(id), (1U << bits) - 1)) : id;
  }

  /// An integer or a truth value as a number of 32 or 64 bits.
  int number(Value value, bool isSigned) {
    int id = ids_.at(value), bits = bitsOf(value);
    Type word{Scalar::U32, type(id).lanes};
    if (bits == 1)
      return emit(Op::Select, word, {id, constant(word, 1), constant(word, 0)});
    if (!isSigned || bits >= 32)
      return id;
    int spare = constant(word, 32 - bits);
    return binary(Op::SignedShiftRight, binary(Op::ShiftLeft, id, spare), spare);
  }

  int lowerConstant(arith::ConstantOp op) {
    auto scalar = [&](mlir::Attribute element) {
      auto real = llvm::dyn_cast<mlir::FloatAttr>(element);
      llvm::APInt bits = real ? real.getValue().bitcastToAPInt()
                              : llvm::cast<mlir::IntegerAttr>(element).getValue();
      return constant({typeOf(op).scalar}, bits.getZExtValue());
    };
    auto elements = llvm::dyn_cast<mlir::DenseElementsAttr>(op.getValue());
    return elements ? compose(llvm::map_to_vector<4>(elements.getValues<mlir::Attribute>(), scalar))
                    : scalar(op.getValue());
  }

  int lowerResize(mlir::Operation* op) {
    bool isSigned = llvm::isa<arith::ExtSIOp>(op);
    int id = number(op->getOperand(0), isSigned);
    Type to = typeOf(op->getResult(0));
    if (to.scalar == Scalar::Bool)
      throw Unsupported{"truncates to a bit"};
    if (to != type(id))
      id = emit(Op::Resize, to, {id});
    if (isSigned && to.scalar == Scalar::U64)
      id = binary(Op::SignedShiftRight, binary(Op::ShiftLeft, id, constant(to, 32)),
                  constant(to, 32));
    return narrowed(id, op->getResult(0));
  }

  int lowerComparison(arith::CmpIOp op) {
    using P = arith::CmpIPredicate;
    P predicate = op.getPredicate();
    bool isSigned = predicate == P::slt || predicate == P::sle;
    int a = number(op.getLhs(), isSigned), b = number(op.getRhs(), isSigned);
    Op less = isSigned ? Op::SignedLess : Op::Less;
    switch (predicate) {
    case P::eq: return emit(Op::Equal, truth(a), {a, b});
    case P::ne: return invert(emit(Op::Equal, truth(a), {a, b}));
    case P::slt:
    case P::ult: return emit(less, truth(a), {a, b});
    case P::sle:
    case P::ule: return invert(emit(less, truth(a), {b, a}));
    default: throw Unsupported{"has an unknown comparison"};
    }
  }

  /// A float's place in the order of all floats, from 0 for -infinity to kLastRank for infinity.
  /// Both zeros have the same, and every NaN has a higher one.
  int rank(Value value) {
    constexpr uint32_t kInfinity = 0x7f800000, kMinusInfinity = 0xff800000;
    Type word{Scalar::U32, typeOf(value).lanes};
    if (std::optional<uint32_t> bits = constantBitsOf(value))
      return constant(word, *bits >> 31 ? kMinusInfinity - *bits : kInfinity + *bits);
    int bits = emit(Op::Bitcast, word, {ids_.at(value)});
    return emit(Op::Select, word,
                {emit(Op::SignedLess, truth(bits), {bits, constant(word, 0)}),
                 binary(Op::Sub, constant(word, kMinusInfinity), bits),
                 binary(Op::Add, constant(word, kInfinity), bits)});
  }

  int lowerComparison(arith::CmpFOp op) {
    using P = arith::CmpFPredicate;
    constexpr uint32_t kLastRank = 0xff000000;
    int a = rank(op.getLhs()), b = rank(op.getRhs());
    auto less = [&](int low, int high) { return emit(Op::Less, truth(a), {low, high}); };
    int isNumber = less(b, constant(type(b), kLastRank + 1));
    if (op.getPredicate() == P::UNO && a == b)
      return invert(isNumber);
    switch (op.getPredicate()) {
    case P::OEQ: return binary(Op::And, isNumber, emit(Op::Equal, truth(a), {a, b}));
    case P::OLT: return binary(Op::And, isNumber, less(a, b));
    case P::OLE: return binary(Op::And, isNumber, invert(less(b, a)));
    default: throw Unsupported{"has an unknown comparison"};
    }
  }

  int lowerPlain(mlir::Operation* op) {
    std::optional<Plain> plain = plainOf(op->getName().getStringRef());
    Type result = plain ? typeOf(op->getResult(0)) : Type();
    if (!plain || (result.scalar == Scalar::Bool &&
                   !llvm::is_contained({Op::And, Op::Or, Op::Xor, Op::Select}, plain->op)))
      throw Unsupported{"needs " + op->getName().getStringRef().str()};
    Ids operands;
    for (Value operand : op->getOperands())
      operands.push_back(plain->isSigned ? number(operand, true) : ids_.at(operand));
    if ((plain->op == Op::FloatAdd || plain->op == Op::MultiplyAdd) &&
        isRounder(op->getOperands().back())) {
      int term =
          plain->op == Op::FloatAdd ? operands[0] : binary(Op::FloatMul, operands[0], operands[1]);
      return binary(Op::FloatAdd, emit(Op::RoundEven, result, {term}), operands.back());
    }
    return narrowed(emit(plain->op, result, operands), op->getResult(0));
  }

  int lowerValue(mlir::Operation* op) {
    return llvm::TypeSwitch<mlir::Operation*, int>(op)
        .Case([&](arith::ConstantOp constant) { return lowerConstant(constant); })
        .Case<arith::ExtSIOp, arith::ExtUIOp, arith::TruncIOp>(
            [&](auto) { return lowerResize(op); })
        .Case<arith::CmpIOp, arith::CmpFOp>([&](auto compare) { return lowerComparison(compare); })
        .Case([&](arith::UIToFPOp convert) {
          return emit(Op::UnsignedToFloat, typeOf(convert), {number(convert.getIn(), false)});
        })
        .Case([&](arith::RemSIOp rem) {
          // Vulkan leaves its own remainder undefined below zero.
          int a = number(rem.getLhs(), true), b = number(rem.getRhs(), true);
          return narrowed(binary(Op::Sub, a, binary(Op::Mul, binary(Op::SignedDiv, a, b), b)), rem);
        })
        .Case<arith::MinSIOp, arith::MaxSIOp>([&](auto pick) {
          int a = number(pick.getLhs(), true), b = number(pick.getRhs(), true);
          int less = emit(Op::SignedLess, truth(a), {a, b});
          Ids choice = llvm::isa<arith::MinSIOp>(op) ? Ids{less, a, b} : Ids{less, b, a};
          return narrowed(emit(Op::Select, type(a), choice), pick);
        })
        .Case([&](mlir::math::CopySignOp copy) {
          Type word{Scalar::U32, typeOf(copy).lanes};
          auto part = [&](Value x, uint32_t mask) {
            return binary(Op::And, emit(Op::Bitcast, word, {ids_.at(x)}), constant(word, mask));
          };
          int size = part(copy.getLhs(), 0x7fffffff), sign = part(copy.getRhs(), 0x80000000);
          return emit(Op::Bitcast, typeOf(copy), {binary(Op::Or, size, sign)});
        })
        .Case([&](vector::BroadcastOp splat) {
          return compose(Ids(typeOf(splat).lanes, ids_.at(splat.getSource())));
        })
        .Case([&](vector::ExtractOp extract) {
          return lane(ids_.at(extract.getSource()), extract.getStaticPosition()[0]);
        })
        .Case([&](vector::InsertOp insert) {
          Ids lanes;
          for (int at = 0; at < typeOf(insert).lanes; ++at)
            lanes.push_back(at == insert.getStaticPosition()[0]
                                ? ids_.at(insert.getValueToStore())
                                : lane(ids_.at(insert.getDest()), at));
          return compose(lanes);
        })
        .Case([&](vector::ShuffleOp shuffle) {
          int a = ids_.at(shuffle.getV1()), b = ids_.at(shuffle.getV2()), first = type(a).lanes;
          Ids lanes;
          for (int64_t at : shuffle.getMask())
            lanes.push_back(at < first ? lane(a, at) : lane(b, at - first));
          return compose(lanes);
        })
        .Default([&](mlir::Operation*) { return lowerPlain(op); });
  }

  Ids declare(mlir::ValueRange values) {
    return llvm::map_to_vector<4>(values, [&](Value x) { return emit(Op::Variable, typeOf(x)); });
  }
  void assign(const Ids& variables, mlir::ValueRange values) {
    for (auto [variable, value] : llvm::zip_equal(variables, values))
      emit(Op::Set, {}, {variable, ids_.at(value)});
  }
  void bind(mlir::ValueRange values, const Ids& variables) {
    for (auto [value, variable] : llvm::zip_equal(values, variables))
      ids_[value] = emit(Op::Get, type(variable), {variable});
  }
  void lowerBody(mlir::Block& block, const Ids& variables) {
    lowerBlock(block);
    assign(variables, block.getTerminator()->getOperands());
  }

  void lowerControl(scf::ForOp loop) {
    Ids counter = declare(loop.getLowerBound()), carried = declare(loop.getInitArgs());
    assign(counter, loop.getLowerBound());
    assign(carried, loop.getInitArgs());
    emit(Op::Loop);
    bind(loop.getInductionVar(), counter);
    int at = ids_.at(loop.getInductionVar());
    emit(Op::BreakUnless, {},
         {emit(Op::SignedLess, {Scalar::Bool}, {at, ids_.at(loop.getUpperBound())})});
    bind(loop.getRegionIterArgs(), carried);
    lowerBody(*loop.getBody(), carried);
    emit(Op::Set, {}, {counter[0], binary(Op::Add, at, ids_.at(loop.getStep()))});
    emit(Op::EndLoop);
    bind(loop.getResults(), carried);
  }

  /// Emitter::repeat passes the carried values through its test unchanged.
  void lowerControl(scf::WhileOp loop) {
    Ids carried = declare(loop.getInits());
    assign(carried, loop.getInits());
    emit(Op::Loop);
    bind(loop.getBeforeArguments(), carried);
    lowerBlock(*loop.getBeforeBody());
    emit(Op::BreakUnless, {}, {ids_.at(loop.getConditionOp().getCondition())});
    bind(loop.getAfterArguments(), carried);
    lowerBody(*loop.getAfterBody(), carried);
    emit(Op::EndLoop);
    bind(loop.getResults(), carried);
  }

  void lowerControl(scf::IfOp branch) {
    Ids results = declare(branch.getResults());
    emit(Op::If, {}, {ids_.at(branch.getCondition())});
    lowerBody(*branch.thenBlock(), results);
    emit(Op::Else);
    lowerBody(*branch.elseBlock(), results);
    emit(Op::EndIf);
    bind(branch.getResults(), results);
  }

  void lowerControl(mlir::func::CallOp call) {
    auto attribute = [&](const char* name) {
      return call->getAttrOfType<mlir::IntegerAttr>(name).getInt();
    };
    if (call.getCallee() != kIntrinsic)
      throw Unsupported{"calls a function"};
    int id = emit(static_cast<Op>(attribute("op")),
                  call.getNumResults() ? typeOf(call.getResult(0)) : Type(),
                  llvm::map_to_vector<4>(call.getOperands(), [&](Value x) { return ids_.at(x); }),
                  attribute("literal"), static_cast<int>(attribute("width")));
    if (call.getNumResults())
      ids_[call.getResult(0)] = id;
  }

  void lowerBlock(mlir::Block& block) {
    for (mlir::Operation& op : block.without_terminator())
      llvm::TypeSwitch<mlir::Operation*>(&op)
          .Case<scf::ForOp, scf::WhileOp, scf::IfOp, mlir::func::CallOp>(
              [&](auto control) { lowerControl(control); })
          .Default([&](mlir::Operation*) {
            int id = lowerValue(&op);
            ids_[op.getResult(0)] = id;
          });
  }

  using Key = std::tuple<Op, Type, std::vector<int>, uint64_t, int>;

  std::vector<Instruction> code_;
  llvm::DenseMap<Value, int> ids_;
  /// The pure instructions of each open block.
  std::vector<std::map<Key, int>> scopes_{1};
};

} // namespace

std::vector<Instruction> lower(mlir::func::FuncOp function) {
  // Each value's type is looked at first, so that the cause that is given is the plainest.
  function.walk([](mlir::Operation* op) {
    for (Value result : op->getResults())
      if (mlir::getElementTypeOrSelf(result).isIntOrFloat())
        typeOf(result);
  });
  return Lowering().run(function);
}

} // namespace wherry::gpu
