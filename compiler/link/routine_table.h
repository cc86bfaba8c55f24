// The names under which LLVM's code generators call for help, and what answers each.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace wherry {

struct Routine {
  /// A function of routines/routines.cpp.
  std::string function;
  /// The result's type, then each argument's: h f16, b bf16, f f32, d f64, s i16, i i32, l i64,
  /// q i128, z a signed integer as wide as a pointer, p a pointer. A result of I or L is a quotient
  /// and its remainder, in two registers or four.
  std::string signature;
};

std::optional<Routine> findRoutine(std::string_view symbol);

} // namespace wherry
