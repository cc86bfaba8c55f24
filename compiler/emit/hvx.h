// HVX, Hexagon's vector unit. LLVM does well with whole registers and badly with anything less, so
// HVX code always works on 128 lanes of whatever width, and only loads and stores leave lanes out.
#pragma once

#include "compiler/emit/lanes.h"

namespace wherry {

constexpr int kHvxBytes = 128;

inline bool hasHvx(const Emitter& k) { return k.processor().integers == Integers::Hvx; }
/// Whether HVX computes in this type.
bool isHvxType(DType type);
/// Whether that many lanes are whole registers of such a type.
bool fillsHvx(const Emitter& k, DType type, int lanes);

/// Calls the 128-byte form of an instruction, which takes and gives vectors as words.
Vector hvx(llvm::StringRef name, DType type, int registers, ArrayRef<Vector> operands);
/// Two registers: `bytes` of `a`, then as many of `b`, and so on.
Vector zipHvx(Vector a, Vector b, int bytes);
/// A scalar operand.
inline Vector hvxWord(Emitter& k, int64_t value) { return Vector::integers(k, DType::I32, value); }

/// Pointer::load and Pointer::store, for vectors that fill HVX registers.
Vector loadHvx(Emitter& k, const Pointer& from, bool constant, Lanes lanes, Index stride);
void storeHvx(const Pointer& to, Vector value, Lanes lanes, Index stride);

/// Lends `use` room on the stack for `lanes` elements.
void withStack(Emitter& k, DType type, int lanes, function_ref<void(const Pointer&)> use);

/// Starts to bring bytes into the second-level cache, from which HVX loads. `from` must be valid.
void fetchIntoL2(Emitter& k, const Pointer& from, Index bytes);

} // namespace wherry
