// SPIR-V 1.0, with no extension and no capability but Shader and, if it is used, Int64.
//
// A binding is seen as an array of one, two or four 32-bit words, through a variable for each.
// Elements narrower than a word are shifted out of it, and stored with atomic operations, since
// other invocations own the rest. No float operation may be contracted or reordered, which the
// polynomials for exp and log rely on.
#include "compiler/backend/gpu/shader.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/Support/ErrorHandling.h>
#include <spirv/unified1/GLSL.std.450.h>
#include <spirv/unified1/spirv.hpp>

#include <bit>
#include <cstring>
#include <map>

namespace wherry::gpu {
namespace {

using Id = uint32_t;
using Words = std::vector<uint32_t>;

constexpr Type kWord{Scalar::U32};

Words operator+(Words first, const Words& second) {
  llvm::append_range(first, second);
  return first;
}

Words textOf(const char* text) {
  Words words(std::strlen(text) / 4 + 1);
  std::memcpy(words.data(), text, std::strlen(text));
  return words;
}

void append(Words& section, spv::Op op, const Words& operands) {
  section.push_back((operands.size() + 1) << spv::WordCountShift | op);
  llvm::append_range(section, operands);
}

spv::Op opcodeOf(Op op, bool logical) {
  switch (op) {
  case Op::Get: return spv::OpLoad;
  case Op::Compose: return spv::OpCompositeConstruct;
  case Op::Bitcast: return spv::OpBitcast;
  case Op::Resize: return spv::OpUConvert;
  case Op::SignedToFloat: return spv::OpConvertSToF;
  case Op::UnsignedToFloat: return spv::OpConvertUToF;
  case Op::FloatToSigned: return spv::OpConvertFToS;
  case Op::FloatToUnsigned: return spv::OpConvertFToU;
  case Op::Add: return spv::OpIAdd;
  case Op::Sub: return spv::OpISub;
  case Op::Mul: return spv::OpIMul;
  case Op::SignedDiv: return spv::OpSDiv;
  case Op::Div: return spv::OpUDiv;
  case Op::Rem: return spv::OpUMod;
  case Op::And: return logical ? spv::OpLogicalAnd : spv::OpBitwiseAnd;
  case Op::Or: return logical ? spv::OpLogicalOr : spv::OpBitwiseOr;
  case Op::Xor: return logical ? spv::OpLogicalNotEqual : spv::OpBitwiseXor;
  case Op::ShiftLeft: return spv::OpShiftLeftLogical;
  case Op::ShiftRight: return spv::OpShiftRightLogical;
  case Op::SignedShiftRight: return spv::OpShiftRightArithmetic;
  case Op::Equal: return spv::OpIEqual;
  case Op::Less: return spv::OpULessThan;
  case Op::SignedLess: return spv::OpSLessThan;
  case Op::FloatAdd: return spv::OpFAdd;
  case Op::FloatSub: return spv::OpFSub;
  case Op::FloatMul: return spv::OpFMul;
  case Op::FloatDiv: return spv::OpFDiv;
  case Op::Negate: return spv::OpFNegate;
  default: llvm_unreachable("the instruction is not one opcode");
  }
}

class Writer {
public:
  explicit Writer(const Shader& shader) : shader_(shader) {}

  Words write() {
    Id main = next_++, nothing = typeOf({});
    Id signature = declareType(spv::OpTypeFunction, {nothing});
    for (const Instruction& instruction : shader_.code)
      ids_.push_back(translate(instruction));

    Words module{spv::MagicNumber, 0x10000, 0, next_ + 1, 0};
    append(module, spv::OpCapability, {spv::CapabilityShader});
    if (shader_.uses(Scalar::U64))
      append(module, spv::OpCapability, {spv::CapabilityInt64});
    append(module, spv::OpExtInstImport, Words{kGlsl} + textOf("GLSL.std.450"));
    append(module, spv::OpMemoryModel, {spv::AddressingModelLogical, spv::MemoryModelGLSL450});
    append(module, spv::OpEntryPoint,
           Words{spv::ExecutionModelGLCompute, main} + textOf("main") + inputs_);
    append(module, spv::OpExecutionMode,
           {main, spv::ExecutionModeLocalSize, static_cast<uint32_t>(shader_.groupSize), 1, 1});
    module = module + decorations_ + globals_;
    append(module, spv::OpFunction, {nothing, main, spv::FunctionControlMaskNone, signature});
    append(module, spv::OpLabel, {next_});
    module = module + locals_ + body_;
    append(module, spv::OpReturn, {});
    append(module, spv::OpFunctionEnd, {});
    return module;
  }

private:
  static constexpr Id kGlsl = 1;

  // ---- Types, constants and global variables, each made once.

  /// Gives the id that `make` gave for this key before, if it has.
  template <typename Make>
  Id once(const Words& key, Make make) {
    auto found = made_.find(key);
    return found != made_.end() ? found->second : made_.emplace(key, make()).first->second;
  }

  Id newType(spv::Op op, const Words& operands) {
    append(globals_, op, Words{next_} + operands);
    return next_++;
  }
  Id declareType(spv::Op op, const Words& operands) {
    return once(Words{op} + operands, [&] { return newType(op, operands); });
  }

  Id typeOf(Type type) {
    if (type.lanes > 1)
      return declareType(spv::OpTypeVector, {typeOf({type.scalar}), uint32_t(type.lanes)});
    switch (type.scalar) {
    case Scalar::Void: return declareType(spv::OpTypeVoid, {});
    case Scalar::Bool: return declareType(spv::OpTypeBool, {});
    case Scalar::F32: return declareType(spv::OpTypeFloat, {32});
    default: return declareType(spv::OpTypeInt, {type.scalar == Scalar::U64 ? 64U : 32U, 0});
    }
  }
  Id pointerTo(Id type, spv::StorageClass storage) {
    return declareType(spv::OpTypePointer, {storage, type});
  }

  Id constant(uint64_t bits, Scalar scalar = Scalar::U32) {
    spv::Op op = scalar != Scalar::Bool ? spv::OpConstant
                 : bits                 ? spv::OpConstantTrue
                                        : spv::OpConstantFalse;
    Words value{uint32_t(bits), uint32_t(bits >> 32)};
    value.resize(scalar == Scalar::Bool ? 0 : scalar == Scalar::U64 ? 2 : 1);
    Id type = typeOf({scalar});
    return once(Words{op, type} + value, [&] {
      append(globals_, op, Words{type, next_} + value);
      return next_++;
    });
  }

  void decorate(Id id, const Words& decoration) {
    append(decorations_, spv::OpDecorate, Words{id} + decoration);
  }

  Id newVariable(Id type, spv::StorageClass storage) {
    Id pointer = pointerTo(type, storage);
    append(storage == spv::StorageClassFunction ? locals_ : globals_, spv::OpVariable,
           {pointer, next_, storage});
    return next_++;
  }

  Id bindingAs(uint32_t binding, int words) {
    return once({spv::OpVariable, spv::StorageClassUniform, binding, uint32_t(words)}, [&] {
      Id block = once({spv::OpTypeStruct, uint32_t(words)}, [&] {
        Id array = newType(spv::OpTypeRuntimeArray, {typeOf({Scalar::U32, words})});
        Id made = newType(spv::OpTypeStruct, {array});
        decorate(array, {spv::DecorationArrayStride, uint32_t(4 * words)});
        decorate(made, {spv::DecorationBufferBlock});
        append(decorations_, spv::OpMemberDecorate, {made, 0, spv::DecorationOffset, 0});
        return made;
      });
      Id variable = newVariable(block, spv::StorageClassUniform);
      decorate(variable, {spv::DecorationDescriptorSet, 0});
      decorate(variable, {spv::DecorationBinding, binding});
      if (!shader_.writes(static_cast<int>(binding)))
        decorate(variable, {spv::DecorationNonWritable});
      return variable;
    });
  }

  // ---- The function's body.

  Id emit(spv::Op op, Id type, const Words& operands) {
    append(body_, op, Words{type, next_} + operands);
    return next_++;
  }
  Id emit(spv::Op op, Type type, const Words& operands) { return emit(op, typeOf(type), operands); }
  Id word(spv::Op op, Id a, Id b) { return emit(op, kWord, {a, b}); }
  Id glsl(GLSLstd450 function, Type type, const Words& operands) {
    return emit(spv::OpExtInst, type, Words{kGlsl, function} + operands);
  }
  Id element(Id variable, spv::StorageClass storage, Type type, const Words& path) {
    return emit(spv::OpAccessChain, pointerTo(typeOf(type), storage), Words{variable} + path);
  }
  Id exact(Id id) {
    decorate(id, {spv::DecorationNoContraction});
    return id;
  }

  Id parameter(uint64_t number) {
    Id variable = once({spv::OpVariable, spv::StorageClassPushConstant}, [&] {
      Id block = newType(spv::OpTypeStruct, Words(shader_.parameterCount(), typeOf(kWord)));
      decorate(block, {spv::DecorationBlock});
      for (uint32_t at = 0; at < shader_.parameterCount(); ++at)
        append(decorations_, spv::OpMemberDecorate, {block, at, spv::DecorationOffset, 4 * at});
      return newVariable(block, spv::StorageClassPushConstant);
    });
    return emit(spv::OpLoad, kWord,
                {element(variable, spv::StorageClassPushConstant, kWord, {constant(number)})});
  }

  Id builtIn(spv::BuiltIn which) {
    Id variable = once({spv::OpVariable, spv::StorageClassInput, which}, [&] {
      inputs_.push_back(newVariable(typeOf({Scalar::U32, 3}), spv::StorageClassInput));
      decorate(inputs_.back(), {spv::DecorationBuiltIn, which});
      return inputs_.back();
    });
    return emit(spv::OpLoad, kWord,
                {element(variable, spv::StorageClassInput, kWord, {constant(0)})});
  }

  Id sharedElement(const Instruction& instruction) {
    const SharedArray& array = shader_.shared[instruction.literal];
    Id variable =
        once({spv::OpVariable, spv::StorageClassWorkgroup, uint32_t(instruction.literal)}, [&] {
          Id type = declareType(spv::OpTypeArray, {typeOf(array.type), constant(array.count)});
          return newVariable(type, spv::StorageClassWorkgroup);
        });
    return element(variable, spv::StorageClassWorkgroup, array.type,
                   {ids_[instruction.operands[0]]});
  }

  /// The words that hold what a load or a store moves.
  struct Access {
    Type words;
    Id pointer;
    /// For less than a word, its first bit and its mask; or else 0.
    Id shift, mask;
  };

  Access locate(const Instruction& instruction, Type type) {
    int bytes = instruction.width * type.lanes;
    Type words{Scalar::U32, std::max(bytes / 4, 1)};
    Id offset = word(spv::OpIMul, ids_[instruction.operands[0]], constant(instruction.width));
    offset = word(spv::OpIAdd, offset, offsets_[instruction.literal]);
    Id index = word(spv::OpShiftRightLogical, offset,
                    constant(std::countr_zero(unsigned(4 * words.lanes))));
    Access access{words, element(bindingAs(shader_.bindingOf[instruction.literal], words.lanes),
                                 spv::StorageClassUniform, words, {constant(0), index})};
    if (bytes < 4) {
      access.shift = word(spv::OpIMul, word(spv::OpBitwiseAnd, offset, constant(3)), constant(8));
      access.mask = constant((1U << 8 * bytes) - 1);
    }
    return access;
  }

  Id load(const Instruction& instruction) {
    Access access = locate(instruction, instruction.type);
    Id words = emit(spv::OpLoad, access.words, {access.pointer});
    if (access.mask)
      return word(spv::OpBitwiseAnd, word(spv::OpShiftRightLogical, words, access.shift),
                  access.mask);
    if (instruction.width < 4 && instruction.type.scalar == Scalar::U32) {
      uint32_t bits = 8 * instruction.width;
      Words lanes;
      for (uint32_t at = 0; at < 4 * bits; at += bits) {
        Id whole = bits == 8 ? words : word(spv::OpCompositeExtract, words, at / 32);
        lanes.push_back(word(spv::OpBitwiseAnd,
                             word(spv::OpShiftRightLogical, whole, constant(at % 32)),
                             constant((1U << bits) - 1)));
      }
      return emit(spv::OpCompositeConstruct, instruction.type, lanes);
    }
    if (instruction.width != 2)
      return access.words == instruction.type ? words
                                              : emit(spv::OpBitcast, instruction.type, {words});
    Words pairs;
    for (uint32_t at = 0; at < 2; ++at)
      pairs.push_back(glsl(GLSLstd450UnpackHalf2x16, {Scalar::F32, 2},
                           {word(spv::OpCompositeExtract, words, at)}));
    return emit(spv::OpCompositeConstruct, instruction.type, pairs);
  }

  void store(const Instruction& instruction) {
    Type type = shader_.code[instruction.operands[1]].type;
    Access access = locate(instruction, type);
    Id value = ids_[instruction.operands[1]];
    if (access.mask) {
      Words where{access.pointer, constant(spv::ScopeDevice), constant(0)};
      Id others =
          emit(spv::OpNot, kWord, {word(spv::OpShiftLeftLogical, access.mask, access.shift)});
      emit(spv::OpAtomicAnd, kWord, where + Words{others});
      emit(spv::OpAtomicOr, kWord,
           where + Words{word(spv::OpShiftLeftLogical, value, access.shift)});
      return;
    }
    if (instruction.width < 4) {
      uint32_t bits = 8 * instruction.width;
      Words words;
      for (uint32_t at = 0; at < 4 * bits; at += bits) {
        Id lane = word(spv::OpCompositeExtract, value, at / bits);
        if (at % 32 == 0)
          words.push_back(lane);
        else
          words.back() = word(spv::OpBitwiseOr, words.back(),
                              word(spv::OpShiftLeftLogical, lane, constant(at % 32)));
      }
      value = bits == 8 ? words[0] : emit(spv::OpCompositeConstruct, access.words, words);
    } else if (type != access.words) {
      value = emit(spv::OpBitcast, access.words, {value});
    }
    append(body_, spv::OpStore, {access.pointer, value});
  }

  /// Ends a block with a branch to `target`, and starts the one labelled `label`.
  void branch(Id target, Id label) {
    append(body_, spv::OpBranch, {target});
    append(body_, spv::OpLabel, {label});
  }

  void branchOn(Id condition, Id otherwise) {
    append(body_, spv::OpBranchConditional, {condition, next_, otherwise});
    append(body_, spv::OpLabel, {next_++});
  }

  void control(Op op, const Words& operands) {
    if (op == Op::Loop || op == Op::If) {
      constructs_.push_back({next_, next_ + 1, next_ + 2});
      next_ += 3;
    }
    auto [header, second, merge] = constructs_.back();
    switch (op) {
    case Op::Loop:
      branch(header, header);
      append(body_, spv::OpLoopMerge, {merge, second, spv::LoopControlMaskNone});
      branch(next_, next_);
      ++next_;
      return;
    case Op::BreakUnless: return branchOn(operands[0], merge);
    case Op::If:
      append(body_, spv::OpSelectionMerge, {merge, spv::SelectionControlMaskNone});
      return branchOn(operands[0], second);
    case Op::Else: return branch(merge, second);
    case Op::EndLoop:
      branch(second, second);
      branch(header, merge);
      break;
    default: branch(merge, merge);
    }
    constructs_.pop_back();
  }

  void effect(const Instruction& instruction, const Words& operands) {
    switch (instruction.op) {
    case Op::Set: return append(body_, spv::OpStore, operands);
    case Op::Store: return store(instruction);
    case Op::StoreShared:
      return append(body_, spv::OpStore, {sharedElement(instruction), operands[1]});
    case Op::Barrier:
      return append(body_, spv::OpControlBarrier,
                    {constant(spv::ScopeWorkgroup), constant(spv::ScopeWorkgroup),
                     constant(spv::MemorySemanticsAcquireReleaseMask |
                              spv::MemorySemanticsWorkgroupMemoryMask)});
    default: control(instruction.op, operands);
    }
  }

  Id translate(const Instruction& instruction) {
    // The offsets are read before any loop.
    while (offsets_.size() < shader_.bindingOf.size())
      offsets_.push_back(parameter(Shader::kFirstOffset + offsets_.size()));
    Words operands;
    for (int operand : instruction.operands)
      operands.push_back(ids_[operand]);
    if (hasEffect(instruction.op)) {
      effect(instruction, operands);
      return 0;
    }
    Type type = instruction.type;
    switch (instruction.op) {
    case Op::Variable: return newVariable(typeOf(type), spv::StorageClassFunction);
    case Op::LoadShared: return emit(spv::OpLoad, type, {sharedElement(instruction)});
    case Op::Load: return load(instruction);
    case Op::Constant: return constant(instruction.literal, type.scalar);
    case Op::Parameter: return parameter(instruction.literal);
    case Op::Size: return parameter(shader_.firstSize() + instruction.literal);
    case Op::GroupId: return builtIn(spv::BuiltInWorkgroupId);
    case Op::LocalId: return builtIn(spv::BuiltInLocalInvocationId);
    case Op::Extract:
      return emit(spv::OpCompositeExtract, type, {operands[0], uint32_t(instruction.literal)});
    case Op::Select:
      if (shader_.code[instruction.operands[0]].type.lanes != type.lanes)
        operands[0] = emit(spv::OpCompositeConstruct, Type{Scalar::Bool, type.lanes},
                           Words(type.lanes, operands[0]));
      return emit(spv::OpSelect, type, operands);
    case Op::MulHigh: {
      Id halves = declareType(spv::OpTypeStruct, {typeOf(type), typeOf(type)});
      return emit(spv::OpCompositeExtract, type, {emit(spv::OpSMulExtended, halves, operands), 1});
    }
    case Op::MultiplyAdd: return exact(glsl(GLSLstd450Fma, type, operands));
    case Op::Abs: return glsl(GLSLstd450FAbs, type, operands);
    case Op::Sqrt: return glsl(GLSLstd450Sqrt, type, operands);
    case Op::Floor: return glsl(GLSLstd450Floor, type, operands);
    case Op::Ceil: return glsl(GLSLstd450Ceil, type, operands);
    case Op::RoundEven: return glsl(GLSLstd450RoundEven, type, operands);
    default: break;
    }
    Id id = emit(opcodeOf(instruction.op, type.scalar == Scalar::Bool), type, operands);
    return instruction.op >= Op::FloatAdd && instruction.op <= Op::FloatDiv ? exact(id) : id;
  }

  /// The labels of a loop's header, continue block and end, or of a branch's second arm and end.
  struct Construct {
    Id header, second, merge;
  };

  const Shader& shader_;
  Id next_ = kGlsl + 1;
  Words decorations_, globals_, locals_, body_, inputs_;
  std::map<Words, Id> made_;
  /// Of each instruction, and of each operand's offset.
  Words ids_, offsets_;
  std::vector<Construct> constructs_;
};

} // namespace

std::vector<uint32_t> emitSpirv(const Shader& shader) { return Writer(shader).write(); }

} // namespace wherry::gpu
