// --self-test: what each layer should give, as tables among the weights.
#pragma once

#include "compiler/program.h"

namespace wherry {

/// The function of self_test/judge.cpp.
constexpr const char* kJudgeSymbol = "wherry_judge";

/// Adds a self_test::Layer for each of a method's layers to the weights, and returns the offset of
/// the first. The method's own weights begin at `start`.
int64_t addSelfTestTables(Program& program, const ModuleInfo& method, const SelfTest& test,
                          uint32_t start);

/// Adds a tensor after the last of the weights, and returns its offset.
int64_t appendWeight(Program& program, Tensor tensor);

} // namespace wherry
