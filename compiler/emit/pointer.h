// The address of an element in generated code.
#pragma once

#include "compiler/emit/vector.h"

namespace wherry {

/// The first `count` of `width` lanes. Memory is never touched for the others.
struct Lanes {
  Lanes(int width) : width(width), count(width) {}
  Lanes(int width, Index count) : width(width), count(count) {}

  /// The lanes of the vector number `at` in a row of `total` elements.
  static Lanes part(int width, int at, Index total) {
    return {width, max(min(total - at * width, width), 0)};
  }
  bool all() const { return count.is(width); }

  int width;
  Index count;
};

class Pointer {
public:
  Pointer() = default;
  /// Nothing writes to what a `constant` pointer reaches, which lets LLVM share and hoist loads.
  Pointer(Emitter& emitter, mlir::Value address, DType type, bool constant = false)
      : emitter_(&emitter), base_(address), type_(type), constant_(constant) {}

  DType type() const { return type_; }
  mlir::Value address() const;
  Pointer as(DType type) const { return {*emitter_, address(), type, constant_}; }
  Pointer operator+(Index elements) const;

  /// Elements `stride` apart, in their compute type. The lanes beyond the count hold anything.
  Vector load(Lanes lanes = 1, Index stride = 1) const;
  void store(Vector value, Lanes lanes, Index stride = 1) const;
  void store(Vector value) const { store(value, value.lanes()); }
  /// Asks for a line that will be read some time later. The address need not be valid.
  void prefetch() const;

  friend Pointer select(Condition condition, const Pointer& a, const Pointer& b);

private:
  DType storedType() const;
  Vector loadStored(int lanes) const;
  Vector loadContiguous(Lanes lanes) const;
  Vector loadStrided(Lanes lanes, Index stride) const;
  void storeStored(Vector value) const;

  Emitter* emitter_ = nullptr;
  mlir::Value base_;
  int64_t offset_ = 0;
  DType type_ = DType::F32;
  bool constant_ = false;
};

} // namespace wherry
