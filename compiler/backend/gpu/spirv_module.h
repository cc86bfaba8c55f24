// The sections of a SPIR-V module with one compute shader. Types and constants are declared once.
#pragma once

#include "compiler/backend/gpu/shader.h"

#include <spirv/unified1/GLSL.std.450.h>
#include <spirv/unified1/spirv.hpp>

#include <map>
#include <set>

namespace wherry::gpu::spirv {

using Id = uint32_t;
using Words = std::vector<uint32_t>;

constexpr Type kWord{Scalar::U32};

Words operator+(Words first, const Words& second);
void append(Words& section, spv::Op op, const Words& operands);

/// The operations of SPV_KHR_cooperative_matrix, and its other numbers.
struct Matrices {
  spv::Op type, load, store, multiplyAdd;
  spv::Capability capability;
  uint32_t left, right, sums, rowMajor;
};
extern const Matrices kMatrices;

class Module {
protected:
  explicit Module(const Shader& shader) : shader_(shader), features_(shader.features()) {}

  bool isVersion13() const;
  /// Wraps `body_` in the entry point.
  Words finish();

  /// Gives the id that `make` gave for this key before, if it has.
  template <typename Make>
  Id once(const Words& key, Make make) {
    auto found = made_.find(key);
    return found != made_.end() ? found->second : made_.emplace(key, make()).first->second;
  }

  Id newType(spv::Op op, const Words& operands);
  Id declareType(spv::Op op, const Words& operands);
  Id typeOf(Type type);
  Id matrixOf(Scalar element, uint32_t use);
  Id pointerTo(Id type, spv::StorageClass storage);
  Id declareConstant(spv::Op op, Id type, const Words& value);
  Id constant(uint64_t bits, Scalar scalar = Scalar::U32);
  void decorate(Id id, const Words& decoration);
  Id newVariable(Id type, spv::StorageClass storage);

  Id emit(spv::Op op, Id type, const Words& operands);
  Id emit(spv::Op op, Type type, const Words& operands) { return emit(op, typeOf(type), operands); }
  Id word(spv::Op op, Id a, Id b) { return emit(op, kWord, {a, b}); }
  Id glsl(GLSLstd450 function, Type type, const Words& operands) {
    return emit(spv::OpExtInst, type, Words{kGlsl, function} + operands);
  }

  static constexpr Id kGlsl = 1;

  const Shader& shader_;
  const uint32_t features_;
  Id next_ = kGlsl + 1;
  Words decorations_, body_, inputs_;
  std::set<spv::Capability> capabilities_{spv::CapabilityShader};

private:
  Words preamble(Id main);

  Words globals_, locals_;
  std::map<Words, Id> made_;
};

} // namespace wherry::gpu::spirv
