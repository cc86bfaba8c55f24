// Machine-word integers and truth values of generated code. Whatever is known while compiling is
// worked out then, so one schedule serves static and symbolic shapes and costs the first nothing.
#pragma once

#include <mlir/IR/Value.h>

#include <optional>

namespace wherry {

class Emitter;

class Condition {
public:
  Condition(bool known) : known_(known) {}
  Condition(Emitter& emitter, mlir::Value value) : emitter_(&emitter), value_(value) {}

  std::optional<bool> known() const { return value_ ? std::nullopt : std::optional(known_); }
  mlir::Value value(Emitter& emitter) const;
  Emitter& emitter() const { return *emitter_; }

  friend Condition operator&(Condition a, Condition b);
  friend Condition operator|(Condition a, Condition b) { return !(!a & !b); }
  friend Condition operator!(Condition a);

private:
  Emitter* emitter_ = nullptr;
  mlir::Value value_;
  bool known_ = false;
};

/// A run-time part plus a constant. Keeping them apart turns `(row + 3) * stride` into one shared
/// product and an immediate offset.
class Index {
public:
  Index(int64_t constant = 0) : constant_(constant) {}
  Index(Emitter& emitter, mlir::Value variable, int64_t constant = 0)
      : emitter_(&emitter), variable_(variable), constant_(constant) {}

  std::optional<int64_t> known() const {
    return variable_ ? std::nullopt : std::optional(constant_);
  }
  bool is(int64_t value) const { return known() == value; }
  mlir::Value variable() const { return variable_; }
  int64_t constant() const { return constant_; }
  mlir::Value value(Emitter& emitter) const;
  Emitter* emitter() const { return emitter_; }

private:
  Emitter* emitter_ = nullptr;
  mlir::Value variable_;
  int64_t constant_;
};

Index operator+(Index a, Index b);
Index operator-(Index a, Index b);
Index operator*(Index a, Index b);
/// Neither operand may be negative, nor the divisor 0.
Index operator/(Index a, Index b);
Index operator%(Index a, Index b);
inline Index ceilDiv(Index a, Index b) { return (a + b - 1) / b; }
Index min(Index a, Index b);
Index max(Index a, Index b);
Index select(Condition condition, Index a, Index b);

Condition operator<(Index a, Index b);
Condition equal(Index a, Index b);
/// 0 <= at < size
Condition isBelow(Index at, Index size);

} // namespace wherry
