// --self-test: what each layer should give, as tables among the weights.
#pragma once

#include "compiler/program.h"

namespace wherry {

/// The function of self_test/judge.cpp.
constexpr const char* kJudgeSymbol = "wherry_judge";

/// Adds a self_test::Layer for each layer to the weights, and returns the offset of the first.
int64_t addSelfTestTables(Program& program, const SelfTest& test);

/// Adds a tensor after the last of the weights, and returns its offset.
int64_t appendWeight(Program& program, Tensor tensor);

} // namespace wherry
