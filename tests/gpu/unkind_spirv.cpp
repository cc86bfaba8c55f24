#include "tests/gpu/unkind.h"

#define SPV_ENABLE_UTILITY_CODE
#include <spirv/unified1/GLSL.std.450.h>
#include <spirv/unified1/spirv.hpp>

#include <map>
#include <set>

namespace {

using Id = uint32_t;
using Words = std::vector<uint32_t>;

constexpr uint32_t kSign = 0x80000000, kExponent = 0x7f800000, kOne = 0x3f800000;
/// The bits of the least normal float32 and float16, as float32.
constexpr uint32_t kLeastSingle = 0x00800000, kLeastHalf = 0x38800000;
constexpr size_t kHeaderWords = 5, kBound = 3;

void append(Words& section, spv::Op op, const Words& operands) {
  section.push_back((operands.size() + 1) << spv::WordCountShift | op);
  section.insert(section.end(), operands.begin(), operands.end());
}

class Rewriter {
public:
  Words rewrite(std::span<const uint32_t> module) {
    Words head(module.begin(), module.begin() + kHeaderWords);
    next_ = head[kBound];
    for (size_t at = kHeaderWords; at < module.size(); at += module[at] >> spv::WordCountShift) {
      auto op = static_cast<spv::Op>(module[at] & spv::OpCodeMask);
      auto rest = module.subspan(at + 1, (module[at] >> spv::WordCountShift) - 1);
      Words operands(rest.begin(), rest.end());
      bool declares = op >= spv::OpTypeVoid && op <= spv::OpTypeFunction;
      learn(op, operands);
      if (op == spv::OpFunction || !body_.empty())
        translate(op, operands);
      else if (op != spv::OpDecorate || operands[1] != spv::DecorationNoContraction)
        append(declares || !globals_.empty() ? globals_ : head, op, operands);
    }
    head[kBound] = next_;
    for (const Words* section : {&decorations_, &globals_, &body_})
      head.insert(head.end(), section->begin(), section->end());
    return head;
  }

private:
  void learn(spv::Op op, const Words& operands) {
    if (op == spv::OpExtInstImport)
      glsl_ = operands[0];
    if (op < spv::OpTypeBool || op > spv::OpTypeVector)
      return;
    lanesOf_[operands[0]] = op == spv::OpTypeVector ? operands[2] : 1;
    if ((op == spv::OpTypeFloat && operands[1] == 16) ||
        (op == spv::OpTypeVector && halves_.contains(operands[1])))
      halves_.insert(operands[0]);
    Words key = operands;
    key[0] = op;
    declared_[key] = operands[0];
  }

  Id declare(spv::Op op, Words operands, int resultAt = 0) {
    Words key = operands;
    key.insert(key.begin(), op);
    auto [found, isNew] = declared_.try_emplace(key, next_);
    if (isNew) {
      operands.insert(operands.begin() + resultAt, next_++);
      append(globals_, op, operands);
    }
    return found->second;
  }

  // Types and constants have the lanes of the instruction that is being rewritten.
  Id widened(Id scalar) {
    return lanes_ == 1 ? scalar : declare(spv::OpTypeVector, {scalar, lanes_});
  }
  Id reals() { return widened(declare(spv::OpTypeFloat, {32})); }
  Id words() { return widened(declare(spv::OpTypeInt, {32, 0})); }
  Id truths() { return widened(declare(spv::OpTypeBool, {})); }
  Id constant(uint32_t bits) {
    Id scalar = declare(spv::OpConstant, {declare(spv::OpTypeInt, {32, 0}), bits}, 1);
    Words operands(lanes_ + 1, scalar);
    operands[0] = words();
    return lanes_ == 1 ? scalar : declare(spv::OpConstantComposite, operands, 1);
  }

  Id emit(spv::Op op, Id type, Words operands) {
    operands.insert(operands.begin(), {type, next_});
    append(body_, op, operands);
    return next_++;
  }
  Id real(spv::Op op, const Words& operands) {
    Id result = emit(op, reals(), operands);
    append(decorations_, spv::OpDecorate, {result, spv::DecorationNoContraction});
    return result;
  }
  Id bitsOf(Id x) { return emit(spv::OpBitcast, words(), {x}); }
  Id fromBits(Id bits) { return emit(spv::OpBitcast, reals(), {bits}); }
  Id masked(Id x, uint32_t mask) {
    return emit(spv::OpBitwiseAnd, words(), {bitsOf(x), constant(mask)});
  }

  Id flushBelow(Id x, uint32_t least) {
    Id tiny = emit(spv::OpULessThan, truths(), {masked(x, kExponent), constant(least)});
    return emit(spv::OpSelect, reals(), {tiny, fromBits(masked(x, kSign)), x});
  }
  Id flush(Id x) { return flushed_.contains(x) ? x : flushBelow(x, kLeastSingle); }
  Id multiply(Id a, Id b) { return flush(real(spv::OpFMul, {a, b})); }
  Id reciprocal(Id x) { return flush(real(spv::OpFDiv, {fromBits(constant(kOne)), x})); }

  /// Knuth's two-sum finds the rounding error. If that points toward zero, the sum takes a step.
  Id add(Id a, Id b) {
    Id sum = real(spv::OpFAdd, {a, b}), ofB = real(spv::OpFSub, {sum, a});
    Id error = real(spv::OpFAdd, {real(spv::OpFSub, {a, real(spv::OpFSub, {sum, ofB})}),
                                  real(spv::OpFSub, {b, ofB})});
    Id outward = fromBits(emit(spv::OpBitwiseXor, words(), {bitsOf(error), masked(sum, kSign)}));
    Id tooLarge = emit(spv::OpFOrdLessThan, truths(), {outward, fromBits(constant(0))});
    Id smaller = fromBits(emit(spv::OpISub, words(), {bitsOf(sum), constant(1)}));
    return flush(emit(spv::OpSelect, reals(), {tooLarge, smaller, sum}));
  }

  /// These give what stands for an instruction's result, or 0 if it stays as it is.
  Id extended(uint32_t function, const Words& x) {
    auto plain = [&](Id type, Id operand) {
      return emit(spv::OpExtInst, type, {glsl_, function, operand});
    };
    switch (function) {
    case GLSLstd450Fma: return add(multiply(flush(x[0]), flush(x[1])), flush(x[2]));
    case GLSLstd450Sqrt: return reciprocal(reciprocal(plain(reals(), flush(x[0]))));
    case GLSLstd450UnpackHalf2x16: return flushBelow(plain(reals(), x[0]), kLeastHalf);
    case GLSLstd450PackHalf2x16: {
      Id word = words();
      lanes_ = 2;
      return plain(word, flushBelow(fromBits(masked(x[0], 0xffffe000)), kLeastHalf));
    }
    default: return plain(reals(), flush(x.at(0)));
    }
  }

  Id core(spv::Op op, const Words& x) {
    auto compare = [&](spv::Op with) { return emit(with, truths(), {flush(x[0]), flush(x[1])}); };
    switch (op) {
    case spv::OpFAdd: return add(flush(x[0]), flush(x[1]));
    case spv::OpFSub: return add(flush(x[0]), real(spv::OpFNegate, {flush(x[1])}));
    case spv::OpFMul: return multiply(flush(x[0]), flush(x[1]));
    case spv::OpFDiv: return multiply(flush(x[0]), reciprocal(flush(x[1])));
    case spv::OpFNegate: return real(op, {flush(x[0])});
    case spv::OpFOrdEqual: return compare(spv::OpFUnordEqual);
    case spv::OpFOrdLessThan: return compare(spv::OpFUnordLessThan);
    case spv::OpFOrdLessThanEqual: return compare(spv::OpFUnordLessThanEqual);
    case spv::OpFOrdGreaterThan: return compare(spv::OpFUnordGreaterThan);
    case spv::OpFOrdGreaterThanEqual: return compare(spv::OpFUnordGreaterThanEqual);
    case spv::OpIsNan:
    case spv::OpIsInf: return declare(spv::OpConstantNull, {truths()}, 1);
    case spv::OpExtInst: return extended(x[1], {x.begin() + 2, x.end()});
    default: return 0;
    }
  }

  /// Float16 rounds to nearest, as the kernel demands, but twice in a multiply-add, and it flushes.
  Id inHalves(spv::Op op, Id type, const Words& x) {
    if (op != spv::OpExtInst)
      return 0;
    auto widened = [&](Id half) {
      return flushBelow(emit(spv::OpFConvert, reals(), {half}), kLeastHalf);
    };
    auto narrowed = [&](Id single) {
      return emit(spv::OpFConvert, type, {flushBelow(single, kLeastHalf)});
    };
    Id product = narrowed(real(spv::OpFMul, {widened(x.at(2)), widened(x.at(3))}));
    return narrowed(real(spv::OpFAdd, {widened(product), widened(x.at(4))}));
  }

  void translate(spv::Op op, const Words& operands) {
    bool hasResult = false, hasType = false;
    spv::HasResultAndType(op, &hasResult, &hasType);
    lanes_ = hasType ? lanesOf_[operands[0]] : 0;
    Id result = 0;
    if (lanes_) {
      Words rest(operands.begin() + 2, operands.end());
      result = halves_.contains(operands[0]) ? inHalves(op, operands[0], rest) : core(op, rest);
    }
    if (!result)
      return append(body_, op, operands);
    append(body_, spv::OpCopyObject, {operands[0], operands[1], result});
    flushed_.insert(operands[1]);
  }

  Id next_ = 0, glsl_ = 0;
  uint32_t lanes_ = 1;
  Words decorations_, globals_, body_;
  std::map<Words, Id> declared_;
  std::map<Id, uint32_t> lanesOf_;
  std::set<Id> flushed_, halves_;
};

} // namespace

std::vector<uint32_t> unkindSpirv(std::span<const uint32_t> module) {
  return Rewriter().rewrite(module);
}
