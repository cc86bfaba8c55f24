// What `wherry` and its child `wherry-compiler` say to each other: one request on the child's
// standard input, and one reply on its standard output. The two are installed together, so this
// format is private and may change.
#pragma once

#include "base/module/evidence.h"
#include "base/options/compile.h"

#include <optional>

namespace wherry {

enum class Action { ListTargets, DescribeTarget, DescribeInputs, Describe, Compile, Evaluate };

struct CompilerRequest {
  Action action = Action::ListTargets;
  Path model;
  CompileOptions options;
  std::string target;
  Form form = Form::Module;
  Path output;
  Evidence evidence;
};

struct CompilerReply {
  std::string error, hint; ///< Empty after success.
  ErrorKind kind = ErrorKind::Failure;
  std::string json; ///< A ModuleInfo, a TargetInfo, or a list of those.
  Verdict verdict;
  std::vector<std::string> neededInputs; ///< If the error is a NeedsValues.
};

std::string encode(const CompilerRequest& request);
std::string encode(const CompilerReply& reply);
CompilerRequest decodeRequest(std::string_view bytes);
CompilerReply decodeReply(std::string_view bytes);

} // namespace wherry
