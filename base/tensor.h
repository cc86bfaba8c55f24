// A dense, row-major array in host memory. Copies share their elements.
#pragma once

#include "base/dtype.h"

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace wherry {

using Dims = std::vector<int64_t>;

/// No tensor may be larger. Real models stay far below it, and damaged files far exceed it.
constexpr int64_t kMaxTensorBytes = int64_t{1} << 34;

/// The bytes in such a tensor. Throws if a size is negative or the total passes kMaxTensorBytes.
int64_t checkedByteSize(DType type, const Dims& dims);

/// The strides, in elements, of a dense row-major array.
Dims rowMajorStrides(const Dims& dims);

/// "[1, 3, 224, 224]"
std::string toString(const Dims& dims);

class Tensor {
public:
  Tensor() = default;

  /// Filled with zeros.
  Tensor(DType type, Dims dims);
  static Tensor fromBytes(DType type, Dims dims, std::span<const std::byte> bytes);
  static Tensor fromDoubles(DType type, Dims dims, std::span<const double> values);
  static Tensor fromIntegers(DType type, Dims dims, std::span<const int64_t> values);

  DType type() const { return type_; }
  const Dims& dims() const { return dims_; }
  int rank() const { return static_cast<int>(dims_.size()); }
  int64_t count() const { return count_; }

  std::span<std::byte> bytes() { return {data_.get(), byteSize()}; }
  std::span<const std::byte> bytes() const { return {data_.get(), byteSize()}; }
  template <typename T>
  T* data() {
    return reinterpret_cast<T*>(data_.get());
  }
  template <typename T>
  const T* data() const {
    return reinterpret_cast<const T*>(data_.get());
  }

  /// Elements by their row-major position. A float written to an integer type truncates and
  /// saturates, with NaN as 0; an integer written to a narrower one wraps. A uint64 travels through
  /// int64_t as its bits.
  double getDouble(int64_t at) const;
  int64_t getInteger(int64_t at) const;
  void setDouble(int64_t at, double value);
  void setInteger(int64_t at, int64_t value);
  std::vector<double> toDoubles() const;
  std::vector<int64_t> toIntegers() const;

  Tensor converted(DType type) const;

  /// To or from the type in which a layer keeps 8-bit values for the next one's instructions:
  /// int16, or the other sign with 128 added or taken away.
  Tensor recoded(DType type) const;

  /// The same elements under other dimensions of the same product.
  Tensor reshaped(Dims dims) const;

  /// A dense copy of the elements at `offset + index · strides`. Throws if any lies outside.
  Tensor strided(Dims dims, const Dims& strides, int64_t offset = 0) const;

  /// Axis i of the result is axis `order[i]` of this.
  Tensor transposed(std::span<const int64_t> order) const;

private:
  size_t byteSize() const { return count_ * byteWidth(type_); }

  DType type_ = DType::F32;
  Dims dims_ = {0};
  int64_t count_ = 0;
  std::shared_ptr<std::byte[]> data_;
};

struct NamedTensor {
  std::string name;
  Tensor value;
};

} // namespace wherry
