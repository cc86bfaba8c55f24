// The inputs and due outputs of wayward_module.c, and a matcher for errors.
#pragma once

#include "base/error.h"
#include "remote/device.h"
#include "tests/remote/wayward_module.h"

#include <gmock/gmock.h>

namespace wherry {

/// x holds 0, 1, 2, ...
inline std::vector<Tensor> waywardInputs(int64_t rows, int32_t pick = 0) {
  Tensor x(DType::F32, {rows, 4}), picked(DType::I32, {1});
  for (int64_t i = 0; i < x.count(); ++i)
    x.data<float>()[i] = i;
  *picked.data<int32_t>() = pick;
  return {x, picked};
}

/// Whether `y` is what those inputs give with a `pick` of 0.
inline bool isWaywardAnswer(const Tensor& y, int64_t rows) {
  bool right = y.type() == DType::F32 && y.dims() == Dims{rows, 4};
  for (int64_t i = 0; right && i < y.count(); ++i)
    right = y.data<float>()[i] == 2 * i + i % 4 + 1;
  return right;
}

inline bool answersRight(Device& device, const DeviceModule& module, int64_t rows = 3) {
  return isWaywardAnswer(device.run(module, waywardInputs(rows)).at(0), rows);
}

/// What the user would be shown of the Error that `action` throws.
template <typename Action>
std::string errorOf(const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.report();
  }
  return "no error";
}

#define EXPECT_ERROR(statement, text)                                                              \
  EXPECT_THAT(errorOf([&] { statement; }), testing::HasSubstr(text))

} // namespace wherry
