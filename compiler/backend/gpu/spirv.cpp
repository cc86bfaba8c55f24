// A shader's instructions in SPIR-V. One that uses no feature has no extension, and no capability
// but Shader and perhaps Int64.
//
// A binding is seen as an array of one, two or four 32-bit words, through a variable for each.
// Elements narrower than a word are shifted out of it. Other invocations own the rest, so they are
// stored with atomic operations, unless the device can store 16 bits. No float operation may be
// contracted or reordered, which the polynomials for exp and log rely on.
#include "compiler/backend/gpu/spirv_module.h"

#include <llvm/Support/ErrorHandling.h>
#include <wherry/abi.h>

#include <bit>
#include <map>
#include <set>

namespace wherry::gpu {
namespace {

using namespace spirv;

spv::Op opcodeOf(Op op, bool logical) {
  switch (op) {
  case Op::Get: return spv::OpLoad;
  case Op::Compose: return spv::OpCompositeConstruct;
  case Op::Bitcast: return spv::OpBitcast;
  case Op::Resize: return spv::OpUConvert;
  case Op::FloatResize: return spv::OpFConvert;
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

class Writer : Module {
public:
  explicit Writer(const Shader& shader) : Module(shader) {}

  Words write() {
    // The offsets are read before any loop.
    while (offsets_.size() < shader_.bindingOf.size())
      offsets_.push_back(parameter(Shader::kFirstOffset + offsets_.size()));
    for (const Instruction& instruction : shader_.code)
      ids_.push_back(translate(instruction));
    return finish();
  }

private:
  Id newResource(Id type, spv::StorageClass storage, uint32_t binding) {
    Id variable = newVariable(type, storage);
    decorate(variable, {spv::DecorationDescriptorSet, 0});
    decorate(variable, {spv::DecorationBinding, binding});
    return variable;
  }

  /// SPIR-V 1.3 gave buffers a class of their own, and deprecated the old spelling.
  spv::StorageClass buffers() const {
    return isVersion13() ? spv::StorageClassStorageBuffer : spv::StorageClassUniform;
  }

  Id bindingAs(uint32_t binding, Id item, uint32_t bytes) {
    return once({spv::OpVariable, spv::StorageClassUniform, binding, item}, [&] {
      Id block = once({spv::OpTypeStruct, item}, [&] {
        Id array = newType(spv::OpTypeRuntimeArray, {item});
        Id made = newType(spv::OpTypeStruct, {array});
        decorate(array, {spv::DecorationArrayStride, bytes});
        decorate(made, {isVersion13() ? spv::DecorationBlock : spv::DecorationBufferBlock});
        append(decorations_, spv::OpMemberDecorate, {made, 0, spv::DecorationOffset, 0});
        return made;
      });
      Id variable = newResource(block, buffers(), binding);
      if (!shader_.writes(static_cast<int>(binding)))
        decorate(variable, {spv::DecorationNonWritable});
      if (readsBack(binding))
        decorate(variable, {spv::DecorationAliased});
      return variable;
    });
  }

  /// Whether an operand is both loaded and stored, perhaps through two of a binding's variables. A
  /// driver may reorder those accesses unless it is told that they overlap.
  bool readsBack(uint32_t binding) const {
    std::map<uint64_t, std::set<Op>> uses;
    for (const Instruction& it : shader_.code)
      if ((it.op == Op::Load || it.op == Op::Store) && shader_.bindingOf[it.literal] == binding)
        uses[it.literal].insert(it.op);
    return llvm::any_of(uses, [](const auto& use) { return use.second.size() > 1; });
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

  /// Of one with three lanes, the first.
  Id builtIn(spv::BuiltIn which, int lanes) {
    Id variable = once({spv::OpVariable, spv::StorageClassInput, which}, [&] {
      inputs_.push_back(newVariable(typeOf({Scalar::U32, lanes}), spv::StorageClassInput));
      decorate(inputs_.back(), {spv::DecorationBuiltIn, which});
      return inputs_.back();
    });
    return emit(
        spv::OpLoad, kWord,
        {lanes == 1 ? variable : element(variable, spv::StorageClassInput, kWord, {constant(0)})});
  }

  /// Vulkan does not say which invocations make a subgroup, so they are numbered by that.
  Id localId() {
    if (!(features_ & WHERRY_GPU_SUBGROUPS))
      return builtIn(spv::BuiltInLocalInvocationId, 3);
    Id first =
        word(spv::OpIMul, builtIn(spv::BuiltInSubgroupId, 1), constant(shader_.gpu.subgroup));
    return word(spv::OpIAdd, first, builtIn(spv::BuiltInSubgroupLocalInvocationId, 1));
  }

  /// Cooperative matrices need the Vulkan memory model, in which a barrier orders only the accesses
  /// that say so.
  Words sharing(spv::MemoryAccessMask publishes) {
    if (!(features_ & WHERRY_GPU_MATRICES))
      return {};
    return {publishes | spv::MemoryAccessNonPrivatePointerMask, constant(spv::ScopeWorkgroup)};
  }
  Words reading() { return sharing(spv::MemoryAccessMakePointerVisibleMask); }
  Words writing() { return sharing(spv::MemoryAccessMakePointerAvailableMask); }
  Words atomically(Id pointer) {
    bool vulkanModel = features_ & WHERRY_GPU_MATRICES;
    return {pointer, constant(vulkanModel ? spv::ScopeQueueFamily : spv::ScopeDevice), constant(0)};
  }

  Words matrixLayout(const Instruction& instruction) {
    return {constant(kMatrices.rowMajor), constant(instruction.width)};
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

  /// In bytes, from the start of the binding.
  Id offsetOf(const Instruction& instruction) {
    Id offset = word(spv::OpIMul, ids_[instruction.operands[0]], constant(instruction.width));
    return word(spv::OpIAdd, offset, offsets_[instruction.literal]);
  }
  /// Which item of so many bytes holds an element. A constant is added last, so that neighbouring
  /// accesses share a register, and differ only in the instruction's own offset.
  Id indexOf(const Instruction& instruction, unsigned bytes) {
    auto divided = [&](spv::Op shift, Id x, unsigned by) {
      return by == 1 ? x : word(shift, x, constant(std::countr_zero(by)));
    };
    bool loads = instruction.op == Op::Load;
    int lanes = (loads ? instruction : shader_.code[instruction.operands[1]]).type.lanes;
    if (lanes * instruction.width < bytes)
      return divided(spv::OpShiftRightLogical, offsetOf(instruction), bytes);
    int variable = instruction.operands[0];
    int32_t added = 0;
    if (const Instruction& sum = shader_.code[variable]; sum.op == Op::Add) {
      const Instruction& term = shader_.code[sum.operands[1]];
      if (term.op == Op::Constant && term.literal % lanes == 0) {
        variable = sum.operands[0];
        added = static_cast<int32_t>(term.literal) / lanes;
      }
    }
    Id index = word(spv::OpIAdd, divided(spv::OpShiftRightArithmetic, ids_[variable], lanes),
                    divided(spv::OpShiftRightLogical, offsets_[instruction.literal], bytes));
    return added ? word(spv::OpIAdd, index, constant(static_cast<uint32_t>(added))) : index;
  }

  Id itemAt(const Instruction& instruction, Id item, uint32_t bytes) {
    Id variable = bindingAs(shader_.bindingOf[instruction.literal], item, bytes);
    return emit(spv::OpAccessChain, pointerTo(item, buffers()),
                {variable, constant(0), indexOf(instruction, bytes)});
  }

  Access locate(const Instruction& instruction, Type type) {
    int bytes = instruction.width * type.lanes;
    Type words{Scalar::U32, std::max(bytes / 4, 1)};
    Access access{words, itemAt(instruction, typeOf(words), 4 * words.lanes)};
    if (bytes < 4) {
      access.shift = word(spv::OpIMul, word(spv::OpBitwiseAnd, offsetOf(instruction), constant(3)),
                          constant(8));
      access.mask = constant((1U << 8 * bytes) - 1);
    }
    return access;
  }

  Id fetch(const Instruction& instruction, uint32_t binding) {
    capabilities_.insert(spv::CapabilitySampledBuffer);
    bool halves = binding == WHERRY_GPU_IMAGE_F16;
    Type texel{halves ? Scalar::F32 : Scalar::U32, 4};
    Id type = declareType(spv::OpTypeImage, {typeOf({texel.scalar}), spv::DimBuffer, /*depth=*/0,
                                             /*arrayed=*/0, /*multisampled=*/0, /*sampled=*/1,
                                             spv::ImageFormatUnknown});
    Id variable = once({spv::OpVariable, spv::StorageClassUniformConstant, binding}, [&] {
      return newResource(type, spv::StorageClassUniformConstant, binding);
    });
    Id index = indexOf(instruction, texelBytesOf(static_cast<int>(binding)));
    Id value = emit(spv::OpImageFetch, texel, {emit(spv::OpLoad, type, {variable}), index});
    if (texel == instruction.type)
      return value;
    // This lets the texture unit hand over float16 as it is.
    if (halves)
      decorate(value, {spv::DecorationRelaxedPrecision});
    return emit(halves ? spv::OpFConvert : spv::OpBitcast, instruction.type, {value});
  }

  Id load(const Instruction& instruction) {
    if (int binding = shader_.bindingOf[instruction.literal]; texelBytesOf(binding))
      return fetch(instruction, binding);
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
    if (instruction.width != 2 || instruction.type.scalar == Scalar::F16)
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
    Id value = ids_[instruction.operands[1]];
    if (instruction.width == 2 && type.lanes == 1 && features_ & WHERRY_GPU_FLOAT16) {
      capabilities_.insert(spv::CapabilityStorageBuffer16BitAccess);
      Id half = declareType(spv::OpTypeInt, {16, 0});
      return append(body_, spv::OpStore,
                    {itemAt(instruction, half, 2), emit(spv::OpUConvert, half, {value})});
    }
    Access access = locate(instruction, type);
    if (access.mask) {
      Words where = atomically(access.pointer);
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
      append(body_, spv::OpLoopMerge,
             {merge, second,
              shader_.unrolls ? spv::LoopControlMaskNone : spv::LoopControlDontUnrollMask});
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
    case Op::StoreMax:
      emit(spv::OpAtomicUMax, kWord,
           atomically(locate(instruction, kWord).pointer) + Words{operands[1]});
      return;
    case Op::StoreShared:
      return append(body_, spv::OpStore,
                    Words{sharedElement(instruction), operands[1]} + writing());
    case Op::StoreMatrix:
      return append(body_, kMatrices.store,
                    Words{sharedElement(instruction), operands[1]} + matrixLayout(instruction) +
                        writing());
    case Op::Barrier:
      return append(body_, spv::OpControlBarrier,
                    {constant(spv::ScopeWorkgroup), constant(spv::ScopeWorkgroup),
                     constant(spv::MemorySemanticsAcquireReleaseMask |
                              spv::MemorySemanticsWorkgroupMemoryMask)});
    default: control(instruction.op, operands);
    }
  }

  Id translate(const Instruction& instruction) {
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
    case Op::LoadShared:
      return emit(spv::OpLoad, type, Words{sharedElement(instruction)} + reading());
    case Op::Exchange:
      return emit(spv::OpGroupNonUniformShuffleXor, type,
                  {constant(spv::ScopeSubgroup), operands[0], constant(instruction.literal)});
    case Op::LoadLeftMatrix:
    case Op::LoadRightMatrix: {
      uint32_t use = instruction.op == Op::LoadLeftMatrix ? kMatrices.left : kMatrices.right;
      return emit(kMatrices.load, matrixOf(Scalar::F16, use),
                  Words{sharedElement(instruction)} + matrixLayout(instruction) + reading());
    }
    case Op::MultiplyMatrices: return emit(kMatrices.multiplyAdd, type, operands);
    case Op::ZeroMatrix:
      return declareConstant(spv::OpConstantComposite, typeOf(type), {constant(0, Scalar::F32)});
    case Op::Dot:
      return emit(spv::OpSDot, type,
                  operands + Words{spv::PackedVectorFormatPackedVectorFormat4x8Bit});
    case Op::Load: return load(instruction);
    case Op::Constant: return constant(instruction.literal, type.scalar);
    case Op::Parameter: return parameter(instruction.literal);
    case Op::Size: return parameter(shader_.firstSize() + instruction.literal);
    case Op::GroupId: return builtIn(spv::BuiltInWorkgroupId, 3);
    case Op::LocalId: return localId();
    case Op::Extract:
      return emit(spv::OpCompositeExtract, type, {operands[0], uint32_t(instruction.literal)});
    case Op::Select:
      // Or a driver chooses each half on its own, and then packs them again.
      if (type == Type{Scalar::F16, 4} && shader_.code[instruction.operands[0]].type.lanes == 1) {
        Type words{Scalar::U32, 2};
        Id both = emit(spv::OpCompositeConstruct, Type{Scalar::Bool, 2}, Words(2, operands[0]));
        Id chosen = emit(spv::OpSelect, words,
                         {both, emit(spv::OpBitcast, words, {operands[1]}),
                          emit(spv::OpBitcast, words, {operands[2]})});
        return emit(spv::OpBitcast, type, {chosen});
      }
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

  /// Of each instruction, and of each operand's offset.
  Words ids_, offsets_;
  std::vector<Construct> constructs_;
};

} // namespace

std::vector<uint32_t> emitSpirv(const Shader& shader) { return Writer(shader).write(); }

} // namespace wherry::gpu
