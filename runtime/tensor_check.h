// Checks a caller's DLTensor against what the model says.
#pragma once

#include "runtime/report.h"

namespace wherry::runtime {

inline bool onGpu(const DLTensor& tensor) {
  return tensor.device.device_type == kDLVulkan || tensor.device.device_type == kDLOpenCL;
}

/// The bytes of a dense tensor. False if a size is negative or the total cannot be addressed.
bool tensorBytes(DLDataType type, DimList shape, size_t& bytes);

/// Type, static sizes, device, strides and alignment. `role` is "input" or "output".
wherry_status checkTensor(const DLTensor& given, const wherry_tensor_info& wanted, const char* role,
                          size_t& bytes, Report& report);

} // namespace wherry::runtime
