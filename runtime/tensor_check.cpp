#include "runtime/tensor_check.h"

#include "runtime/element_type.h"

#include <wherry/abi.h>

namespace wherry::runtime {
namespace {

bool fitsShape(DimList given, const wherry_tensor_info& wanted) {
  if (given.rank != static_cast<size_t>(wanted.ndim))
    return false;
  for (size_t axis = 0; axis < given.rank; ++axis)
    if (wanted.shape[axis] >= 0 && given.dims[axis] != wanted.shape[axis])
      return false;
  return true;
}

/// The stride of an axis of size 1 is never used, and frameworks set it as they please.
bool isDense(const DLTensor& tensor) {
  int64_t expected = 1;
  for (int axis = tensor.ndim - 1; tensor.strides && axis >= 0; --axis) {
    if (tensor.shape[axis] != 1 && tensor.strides[axis] != expected)
      return false;
    expected *= tensor.shape[axis];
  }
  return true;
}

/// What is wrong with where the elements lie, or null.
const char* placementFault(const DLTensor& tensor) {
  if (tensor.device.device_type != kDLCPU && !onGpu(tensor))
    return "is not in the CPU's memory";
  if (!tensor.data)
    return "has no data";
  if (!isDense(tensor))
    return "is not dense and row-major; pass a contiguous copy";
  if (onGpu(tensor) && tensor.byte_offset % WHERRY_ARENA_ALIGN)
    return "starts at an offset in its buffer that is not a multiple of 64";
  if ((reinterpret_cast<uintptr_t>(tensor.data) + tensor.byte_offset) & (tensor.dtype.bits / 8 - 1))
    return "is not aligned to the size of its elements";
  return nullptr;
}

} // namespace

bool tensorBytes(DLDataType type, DimList shape, size_t& bytes) {
  bool empty = false, overflow = false;
  bytes = type.bits / 8;
  for (size_t axis = 0; axis < shape.rank; ++axis) {
    int64_t dim = shape.dims[axis];
    if (dim < 0 || dim > PTRDIFF_MAX)
      return false;
    empty |= dim == 0;
    overflow |= __builtin_mul_overflow(bytes, static_cast<size_t>(dim), &bytes);
  }
  return empty || (!overflow && bytes <= PTRDIFF_MAX);
}

wherry_status checkTensor(const DLTensor& given, const wherry_tensor_info& wanted, const char* role,
                          size_t& bytes, Report& report) {
  auto subject = [&]() -> Text& { return report.message.add(role, " ", Quoted{wanted.name}, " "); };
  if (!sameType(given.dtype, wanted.dtype)) {
    addTypeName(subject().add("must be "), wanted.dtype);
    addTypeName(report.message.add(", not "), given.dtype);
    return WHERRY_ERROR_ARGUMENT;
  }
  if (given.ndim < 0 || given.ndim > WHERRY_MAX_RANK || (given.ndim && !given.shape)) {
    subject().add("must have shape ", wanted.shape_text, ", but has no valid shape");
    return WHERRY_ERROR_SHAPE;
  }
  DimList shape = {given.shape, static_cast<size_t>(given.ndim)};
  if (!fitsShape(shape, wanted)) {
    subject().add("must have shape ", wanted.shape_text, ", not ", shape);
    return WHERRY_ERROR_SHAPE;
  }
  if (!tensorBytes(given.dtype, shape, bytes)) {
    subject().add("has the impossible shape ", shape);
    return WHERRY_ERROR_SHAPE;
  }
  if (const char* fault = bytes ? placementFault(given) : nullptr) {
    subject().add(fault);
    return WHERRY_ERROR_ARGUMENT;
  }
  return WHERRY_OK;
}

} // namespace wherry::runtime
