// Element types.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace wherry {

/// Numbered as in abi.h.
enum class DType : uint8_t {
  Bool = 9,
  I8 = 3,
  I16 = 5,
  I32 = 6,
  I64 = 7,
  U8 = 2,
  U16 = 4,
  U32 = 12,
  U64 = 13,
  F16 = 10,
  BF16 = 16,
  F32 = 1,
  F64 = 11,
};

int byteWidth(DType type);
bool isFloat(DType type);
bool isSignedInteger(DType type);

/// NumPy's name for the type: "float32", "int64", "bool".
std::string_view nameOf(DType type);
std::optional<DType> dtypeNamed(std::string_view name);

/// The type with this number in abi.h, which is also ONNX's.
std::optional<DType> dtypeNumbered(int64_t number);

} // namespace wherry
