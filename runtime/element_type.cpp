#include "runtime/element_type.h"

#include <wherry/abi.h>

namespace wherry::runtime {

DLDataType toDlpack(uint32_t type) {
  switch (type) {
  case WHERRY_F16: return {kDLFloat, 16, 1};
  case WHERRY_F32: return {kDLFloat, 32, 1};
  case WHERRY_F64: return {kDLFloat, 64, 1};
  case WHERRY_BF16: return {kDLBfloat, 16, 1};
  case WHERRY_I8: return {kDLInt, 8, 1};
  case WHERRY_I16: return {kDLInt, 16, 1};
  case WHERRY_I32: return {kDLInt, 32, 1};
  case WHERRY_I64: return {kDLInt, 64, 1};
  case WHERRY_U8: return {kDLUInt, 8, 1};
  case WHERRY_U16: return {kDLUInt, 16, 1};
  case WHERRY_U32: return {kDLUInt, 32, 1};
  case WHERRY_U64: return {kDLUInt, 64, 1};
  case WHERRY_BOOL: return {WHERRY_DL_BOOL, 8, 1};
  default: return {};
  }
}

bool sameType(DLDataType left, DLDataType right) {
  return left.code == right.code && left.bits == right.bits && left.lanes == right.lanes;
}

void addTypeName(Text& text, DLDataType type) {
  constexpr const char* kKinds[] = {"int", "uint", "float", "handle", "bfloat", "complex", "bool"};
  text.add(type.code <= WHERRY_DL_BOOL ? kKinds[type.code] : "unknown");
  if (type.code != WHERRY_DL_BOOL || type.bits != 8)
    text.add(type.bits);
  if (type.lanes != 1)
    text.add(" in ", type.lanes, " lanes");
}

} // namespace wherry::runtime
