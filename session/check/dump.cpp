#include "io/inputs.h"
#include "session/check/check.h"

namespace wherry::session {
namespace {

Expectations expectedOutputs(const CheckRequest& request, const CompileOptions& options,
                             const ModuleInfo& info, Findings& findings) {
  bool hasInputs = !request.inputs.empty() || info.inputs.empty();
  if (!hasInputs && request.expect.empty())
    throw UsageError("--actual needs something to be compared with",
                     "give the inputs that it came of with -i, or the right outputs with --expect");
  Evidence evidence{.module = info, .tolerance = request.tolerance};
  if (!hasInputs || isCompiled(request.file)) {
    if (!request.inputs.empty())
      refuse(request.given, {"--input"}, "a module has no reference to give inputs to",
             "leave it out");
    refusePictureOptions(request.given, "no picture is read", "leave it out");
    return readExpected(request.expect, request.file, std::nullopt, evidence);
  }
  evidence.inputs = readInputs(request.inputs, info.inputs, request.pictures);
  return request.expect.empty() ? askReference(request.file, options, evidence, findings)
                                : readExpected(request.expect, request.file, options, evidence);
}

} // namespace

CheckResult checkDump(const CheckRequest& request) {
  const Path& file = request.file;
  refuse(request.given,
         {"--target", "--on", "--timeout", "--token-file", "--threads", "--gpu", "--validate",
          "--batch-length", "--gpu-if-faster", "--precision", "--max-arena", "--tuning", "--name",
          "--dump-ir"},
         "--actual compiles and runs nothing", "leave it out");
  CompileOptions options = resolveOptions(request);
  std::string method = pickedMethod(options);
  options.methods.clear();
  if (!method.empty()) {
    refuse(request.given, {"--signature"}, "--method picks the signature", "give one of the two");
    options.signature = method;
  }
  ModuleInfo info = isCompiled(file) ? ModuleInfo(methodOf(describeModule(file), method))
                                     : driver::describe(file, options);
  Findings findings;
  Expectations expected = expectedOutputs(request, options, info, findings);
  // A dump of bare elements takes its shape from these.
  for (size_t i = 0; i < expected.size(); ++i)
    if (const std::optional<Expected>& due = expected[i])
      info.outputs[i].shape = {due->value.dims().begin(), due->value.dims().end()};
  std::vector<std::optional<Tensor>> actual = readOutputs(request.actual, info.outputs);
  for (size_t i = 0; i < expected.size(); ++i) {
    std::optional<Tensor>& got = actual[i];
    if (const auto& due = expected[i];
        got && due && got->rank() == 1 && got->count() == due->value.count())
      got = got->reshaped(due->value.dims());
  }

  findings.outputs = compareOutputs(info.outputs, actual, expected, request.tolerance,
                                    request.expect.empty() ? "--actual" : "--actual or --expect");
  if (findings.outputs.empty())
    throw Error("--actual and --expect have no output in common", "give each the same outputs");
  return {findings,
          {},
          mismatchOf(findings, request.expect,
                     format("check that the device had this very input, and printed enough digits; "
                            "`compile --self-test` finds the layer; {}",
                            kAllowIt))};
}

} // namespace wherry::session
