// Element types.
#pragma once

#include <wherry/abi.h>

#include <cstdint>
#include <optional>
#include <string_view>

namespace wherry {

enum class DType : uint8_t {
  Bool = WHERRY_BOOL,
  I8 = WHERRY_I8,
  I16 = WHERRY_I16,
  I32 = WHERRY_I32,
  I64 = WHERRY_I64,
  U8 = WHERRY_U8,
  U16 = WHERRY_U16,
  U32 = WHERRY_U32,
  U64 = WHERRY_U64,
  F16 = WHERRY_F16,
  BF16 = WHERRY_BF16,
  F32 = WHERRY_F32,
  F64 = WHERRY_F64,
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
