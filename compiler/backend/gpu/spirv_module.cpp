#include "compiler/backend/gpu/spirv_module.h"

#include <llvm/ADT/STLExtras.h>
#include <mlir/Dialect/SPIRV/IR/SPIRVEnums.h>
#include <wherry/abi.h>

#include <cstring>

namespace wherry::gpu::spirv {
namespace {

Words textOf(const char* text) {
  Words words(std::strlen(text) / 4 + 1);
  std::memcpy(words.data(), text, std::strlen(text));
  return words;
}

} // namespace

// Debian's spirv.hpp is older than the extension, and MLIR's list is not.
const Matrices kMatrices = {
    .type = spv::Op(mlir::spirv::Opcode::OpTypeCooperativeMatrixKHR),
    .load = spv::Op(mlir::spirv::Opcode::OpCooperativeMatrixLoadKHR),
    .store = spv::Op(mlir::spirv::Opcode::OpCooperativeMatrixStoreKHR),
    .multiplyAdd = spv::Op(mlir::spirv::Opcode::OpCooperativeMatrixMulAddKHR),
    .capability = spv::Capability(mlir::spirv::Capability::CooperativeMatrixKHR),
    .left = uint32_t(mlir::spirv::CooperativeMatrixUseKHR::MatrixA),
    .right = uint32_t(mlir::spirv::CooperativeMatrixUseKHR::MatrixB),
    .sums = uint32_t(mlir::spirv::CooperativeMatrixUseKHR::MatrixAcc),
    .rowMajor = uint32_t(mlir::spirv::CooperativeMatrixLayoutKHR::RowMajor)};

Words operator+(Words first, const Words& second) {
  llvm::append_range(first, second);
  return first;
}

void append(Words& section, spv::Op op, const Words& operands) {
  section.push_back((operands.size() + 1) << spv::WordCountShift | op);
  llvm::append_range(section, operands);
}

Words Module::preamble(Id main) {
  bool halves = shader_.uses(Scalar::F16), matrices = features_ & WHERRY_GPU_MATRICES;
  const struct {
    bool needed;
    std::vector<spv::Capability> capabilities;
    std::vector<const char*> extensions;
  } needs[] = {
      {halves,
       {spv::CapabilityRoundingModeRTE, spv::CapabilitySignedZeroInfNanPreserve},
       {"SPV_KHR_float_controls"}},
      {shader_.uses(Op::Dot),
       {spv::CapabilityDotProduct, spv::CapabilityDotProductInput4x8BitPacked},
       {"SPV_KHR_integer_dot_product"}},
      {shader_.uses(Op::Exchange), {spv::CapabilityGroupNonUniformShuffle}},
      {bool(features_ & WHERRY_GPU_SUBGROUPS), {spv::CapabilityGroupNonUniform}},
      {matrices,
       {kMatrices.capability, spv::CapabilityVulkanMemoryModel},
       {"SPV_KHR_cooperative_matrix", "SPV_KHR_vulkan_memory_model"}},
  };
  Words words, extensions;
  for (const auto& need : needs) {
    if (!need.needed)
      continue;
    capabilities_.insert(need.capabilities.begin(), need.capabilities.end());
    for (const char* extension : need.extensions)
      append(extensions, spv::OpExtension, textOf(extension));
  }
  for (spv::Capability capability : capabilities_)
    append(words, spv::OpCapability, {capability});
  words = words + extensions;
  append(words, spv::OpExtInstImport, Words{kGlsl} + textOf("GLSL.std.450"));
  append(
      words, spv::OpMemoryModel,
      {spv::AddressingModelLogical, matrices ? spv::MemoryModelVulkan : spv::MemoryModelGLSL450});
  append(words, spv::OpEntryPoint,
         Words{spv::ExecutionModelGLCompute, main} + textOf("main") + inputs_);
  append(words, spv::OpExecutionMode,
         {main, spv::ExecutionModeLocalSize, static_cast<uint32_t>(shader_.groupSize), 1, 1});
  // Rounding toward zero would bias a sum of float16, and hide its overflow.
  if (halves)
    for (auto mode :
         {spv::ExecutionModeRoundingModeRTE, spv::ExecutionModeSignedZeroInfNanPreserve})
      append(words, spv::OpExecutionMode, {main, mode, 16});
  return words;
}

bool Module::isVersion13() const { return features_ & ~WHERRY_GPU_IMAGES; }

Words Module::finish() {
  Id main = next_++, nothing = typeOf({});
  Id signature = declareType(spv::OpTypeFunction, {nothing});
  uint32_t version = isVersion13() ? 0x10300 : 0x10000;
  Words module =
      Words{spv::MagicNumber, version, 0, next_ + 1, 0} + preamble(main) + decorations_ + globals_;
  append(module, spv::OpFunction, {nothing, main, spv::FunctionControlMaskNone, signature});
  append(module, spv::OpLabel, {next_});
  module = module + locals_ + body_;
  append(module, spv::OpReturn, {});
  append(module, spv::OpFunctionEnd, {});
  return module;
}

Id Module::newType(spv::Op op, const Words& operands) {
  append(globals_, op, Words{next_} + operands);
  return next_++;
}

Id Module::declareType(spv::Op op, const Words& operands) {
  return once(Words{op} + operands, [&] { return newType(op, operands); });
}

Id Module::typeOf(Type type) {
  if (type.lanes > 1)
    return declareType(spv::OpTypeVector, {typeOf({type.scalar}), uint32_t(type.lanes)});
  switch (type.scalar) {
  case Scalar::Void: return declareType(spv::OpTypeVoid, {});
  case Scalar::Bool: return declareType(spv::OpTypeBool, {});
  case Scalar::F32: return declareType(spv::OpTypeFloat, {32});
  case Scalar::F16:
    capabilities_.insert(spv::CapabilityFloat16);
    return declareType(spv::OpTypeFloat, {16});
  case Scalar::U64:
    capabilities_.insert(spv::CapabilityInt64);
    return declareType(spv::OpTypeInt, {64, 0});
  case Scalar::Matrix: return matrixOf(Scalar::F32, kMatrices.sums);
  default: return declareType(spv::OpTypeInt, {32, 0});
  }
}

Id Module::matrixOf(Scalar element, uint32_t use) {
  Id side = constant(shader_.gpu.matrix);
  return declareType(kMatrices.type,
                     {typeOf({element}), constant(spv::ScopeSubgroup), side, side, constant(use)});
}

Id Module::pointerTo(Id type, spv::StorageClass storage) {
  return declareType(spv::OpTypePointer, {storage, type});
}

Id Module::declareConstant(spv::Op op, Id type, const Words& value) {
  return once(Words{op, type} + value, [&] {
    append(globals_, op, Words{type, next_} + value);
    return next_++;
  });
}

Id Module::constant(uint64_t bits, Scalar scalar) {
  spv::Op op = scalar != Scalar::Bool ? spv::OpConstant
               : bits                 ? spv::OpConstantTrue
                                      : spv::OpConstantFalse;
  Words value{uint32_t(bits), uint32_t(bits >> 32)};
  value.resize(scalar == Scalar::Bool ? 0 : scalar == Scalar::U64 ? 2 : 1);
  return declareConstant(op, typeOf({scalar}), value);
}

void Module::decorate(Id id, const Words& decoration) {
  append(decorations_, spv::OpDecorate, Words{id} + decoration);
}

Id Module::newVariable(Id type, spv::StorageClass storage) {
  Id pointer = pointerTo(type, storage);
  append(storage == spv::StorageClassFunction ? locals_ : globals_, spv::OpVariable,
         {pointer, next_, storage});
  return next_++;
}

Id Module::emit(spv::Op op, Id type, const Words& operands) {
  append(body_, op, Words{type, next_} + operands);
  return next_++;
}

} // namespace wherry::gpu::spirv
