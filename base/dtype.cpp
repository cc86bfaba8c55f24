#include "base/dtype.h"

#include <wherry/abi.h>

#include <algorithm>

namespace wherry {
namespace {

enum class Kind { Unsigned, Signed, Float };

struct Traits {
  DType type;
  std::string_view name;
  int bytes;
  Kind kind;
};

constexpr Traits kTraits[] = {
    {DType::F32, "float32", 4, Kind::Float},   {DType::I64, "int64", 8, Kind::Signed},
    {DType::Bool, "bool", 1, Kind::Unsigned},  {DType::I8, "int8", 1, Kind::Signed},
    {DType::I16, "int16", 2, Kind::Signed},    {DType::I32, "int32", 4, Kind::Signed},
    {DType::U8, "uint8", 1, Kind::Unsigned},   {DType::U16, "uint16", 2, Kind::Unsigned},
    {DType::U32, "uint32", 4, Kind::Unsigned}, {DType::U64, "uint64", 8, Kind::Unsigned},
    {DType::F16, "float16", 2, Kind::Float},   {DType::BF16, "bfloat16", 2, Kind::Float},
    {DType::F64, "float64", 8, Kind::Float},
};

constexpr bool is(DType type, int number) { return static_cast<int>(type) == number; }
static_assert(is(DType::Bool, WHERRY_BOOL) && is(DType::I8, WHERRY_I8) &&
              is(DType::I16, WHERRY_I16) && is(DType::I32, WHERRY_I32) &&
              is(DType::I64, WHERRY_I64) && is(DType::U8, WHERRY_U8) &&
              is(DType::U16, WHERRY_U16) && is(DType::U32, WHERRY_U32) &&
              is(DType::U64, WHERRY_U64) && is(DType::F16, WHERRY_F16) &&
              is(DType::BF16, WHERRY_BF16) && is(DType::F32, WHERRY_F32) &&
              is(DType::F64, WHERRY_F64));

const Traits& traitsOf(DType type) {
  return *std::find_if(std::begin(kTraits), std::end(kTraits),
                       [&](const Traits& traits) { return traits.type == type; });
}

} // namespace

int byteWidth(DType type) { return traitsOf(type).bytes; }
bool isFloat(DType type) { return traitsOf(type).kind == Kind::Float; }
bool isSignedInteger(DType type) { return traitsOf(type).kind == Kind::Signed; }
std::string_view nameOf(DType type) { return traitsOf(type).name; }

std::optional<DType> dtypeNamed(std::string_view name) {
  for (const Traits& traits : kTraits)
    if (traits.name == name)
      return traits.type;
  return std::nullopt;
}

std::optional<DType> dtypeNumbered(int64_t number) {
  for (const Traits& traits : kTraits)
    if (static_cast<int64_t>(traits.type) == number)
      return traits.type;
  return std::nullopt;
}

} // namespace wherry
