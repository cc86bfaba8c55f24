// A register's worth of elements in generated code. With one lane it is a plain scalar, so the same
// schedule gives scalar code.
#pragma once

#include "base/dtype.h"
#include "compiler/emit/index.h"

#include <vector>

namespace wherry {

/// The type that elements are computed in: 16-bit floats are only a way to store float32.
DType computeType(DType type);

class Vector {
public:
  Vector() = default;
  Vector(Emitter& emitter, mlir::Value value, DType type)
      : emitter_(&emitter), value_(value), type_(type) {}

  static Vector constant(Emitter& emitter, DType type, int lanes, double value);
  static Vector integers(Emitter& emitter, DType type, llvm::ArrayRef<int64_t> values);
  static Vector of(Emitter& emitter, DType type, Index index);
  /// The vector of these scalars.
  static Vector assemble(llvm::ArrayRef<Vector> scalars);

  explicit operator bool() const { return bool(value_); }
  Emitter& emitter() const { return *emitter_; }
  mlir::Value value() const { return value_; }
  DType type() const { return type_; }
  int lanes() const;

  /// A constant of this type and width.
  Vector like(double value) const { return constant(*emitter_, type_, lanes(), value); }
  Vector likeInteger(int64_t value) const;
  /// This scalar in every lane.
  Vector broadcast(int lanes) const;
  Vector lane(int at) const;
  /// This integer scalar, which must fit in a machine word.
  Index toIndex() const;
  Condition toCondition() const { return {*emitter_, value_}; }

  Vector bitcast(DType type) const;
  /// As Tensor::converted; a 16-bit float comes back rounded, in its compute type.
  Vector convert(DType type) const;

private:
  Emitter* emitter_ = nullptr;
  mlir::Value value_;
  DType type_ = DType::F32;
};

using Vectors = std::vector<Vector>;

mlir::Type vectorType(Emitter& emitter, DType type, int lanes);

Vector operator+(Vector a, Vector b);
Vector operator-(Vector a, Vector b);
Vector operator*(Vector a, Vector b);
/// An integer divisor must not be 0, nor the quotient overflow.
Vector operator/(Vector a, Vector b);
Vector operator%(Vector a, Vector b);
Vector operator-(Vector a);
inline Vector operator+(Vector a, double b) { return a + a.like(b); }
inline Vector operator-(Vector a, double b) { return a - a.like(b); }
inline Vector operator*(Vector a, double b) { return a * a.like(b); }
/// a * b + c, in one instruction where there is one.
Vector fma(Vector a, Vector b, Vector c);
inline Vector fma(Vector a, double b, Vector c) { return fma(a, a.like(b), c); }

Vector operator&(Vector a, Vector b);
Vector operator|(Vector a, Vector b);
Vector operator^(Vector a, Vector b);
Vector operator<<(Vector a, int bits);
Vector operator>>(Vector a, int bits);
/// Each amount must be below the type's width.
Vector operator<<(Vector a, Vector bits);
Vector operator>>(Vector a, Vector bits);

/// Comparisons give bool vectors, which are false where either side is NaN.
Vector operator<(Vector a, Vector b);
Vector operator<=(Vector a, Vector b);
Vector equal(Vector a, Vector b);
Vector isNan(Vector a);
Vector select(Vector condition, Vector a, Vector b);
Vector select(Condition condition, Vector a, Vector b);

/// Both keep NaN. They are cheapest with a constant, and as `atLeast` and `atMost`, which keep only
/// a NaN in `x`.
Vector max(Vector a, Vector b);
Vector min(Vector a, Vector b);
Vector atLeast(Vector x, Vector low);
Vector atMost(Vector x, Vector high);
inline Vector clamp(Vector x, double low, double high) {
  return atMost(atLeast(x, x.like(low)), x.like(high));
}

Vector abs(Vector x);
Vector sqrt(Vector x);
Vector floor(Vector x);
Vector ceil(Vector x);
Vector roundEven(Vector x);
Vector copySign(Vector size, Vector sign);

/// Lane i of the result is lane `picks[i]` of `a` followed by `b`.
Vector pickLanes(Vector a, Vector b, llvm::ArrayRef<int64_t> picks);
/// Transposes a square of as many vectors as they have lanes.
Vectors transpose(Vectors rows);
/// Which of `lanes` lanes lie below `count`.
Vector firstLanes(Emitter& emitter, int lanes, Index count);

/// Between float32 and the bits of a float16 or bfloat16, with integer operations that any CPU has.
Vector widenFloat(Vector bits, DType type);
Vector narrowFloat(Vector x, DType type);

} // namespace wherry
