#include "io/inputs.h"
#include "session/check/check.h"

namespace wherry::session {
namespace {

using Values = std::vector<std::optional<Tensor>>;

Values expectedOutputs(const CheckRequest& request, const CompileOptions& options,
                       const ModuleInfo& info) {
  if (!request.expect.empty())
    return readOutputs({request.expect.string()}, info.outputs);
  if (request.inputs.empty() && !info.inputs.empty())
    throw UsageError("--actual needs something to be compared with",
                     "give the inputs that it came of with -i, or the right outputs with --expect");
  std::vector<Tensor> inputs = readInputs(request.inputs, info.inputs, request.pictures);
  std::vector<Tensor> outputs =
      driver::evaluateReference(request.file, options, inputs, {}).outputs;
  return {outputs.begin(), outputs.end()};
}

} // namespace

CheckResult checkDump(const CheckRequest& request) {
  const Path& file = request.file;
  refuse(request.given,
         {"--target", "--on", "--timeout", "--token-file", "--threads", "--gpu", "--validate",
          "--batch-length", "--precision", "--max-arena", "--tuning", "--name", "--dump-ir"},
         "--actual compiles and runs nothing", "leave it out");
  CompileOptions options = resolveOptions(request);
  ModuleInfo info = isCompiled(file) ? describeModule(file) : driver::describe(file, options);
  Values expected = expectedOutputs(request, options, info);
  // A dump of bare elements takes its shape from these.
  for (size_t i = 0; i < expected.size(); ++i)
    if (const std::optional<Tensor>& due = expected[i])
      info.outputs[i].shape = {due->dims().begin(), due->dims().end()};
  Values actual = readOutputs(request.actual, info.outputs);
  for (size_t i = 0; i < expected.size(); ++i)
    if (auto &got = actual[i], &due = expected[i];
        got && due && got->rank() == 1 && got->count() == due->count())
      got = got->reshaped(due->dims());

  Findings findings{
      .outputs = compareOutputs(info.outputs, actual, expected, request.tolerance,
                                request.expect.empty() ? "--actual" : "--actual or --expect")};
  if (findings.outputs.empty())
    throw Error("--actual and --expect have no output in common", "give each the same outputs");
  if (const Finding* output = firstDifference(findings.outputs))
    return {findings,
            {},
            Error(ErrorKind::Mismatch,
                  format("the output {} differs from {}\n  {}", quote(output->name),
                         request.expect.empty() ? "the reference" : quote(request.expect.string()),
                         output->comparison.difference),
                  format("check that the device had this very input, and printed enough digits; "
                         "`compile --self-test` finds the layer; {}",
                         kAllowIt))};
  return {findings};
}

} // namespace wherry::session
