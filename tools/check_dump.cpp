#include "io/inputs.h"
#include "tools/check.h"

namespace wherry {
namespace {

using Values = std::vector<std::optional<Tensor>>;

Values expectedOutputs(const CheckFlags& flags, const CompileOptions& options,
                       const ModuleInfo& info) {
  if (!flags.expect.empty())
    return readOutputs({flags.expect.string()}, info.outputs);
  if (flags.job.files().empty() && !info.inputs.empty())
    throw UsageError("--actual needs something to be compared with",
                     "give the inputs that it came of with -i, or the right outputs with --expect");
  std::vector<Tensor> inputs =
      readInputs(flags.job.files(), info.inputs, flags.job.pictures.options());
  std::vector<Tensor> outputs =
      driver::evaluateReference(flags.job.file, options, inputs, {}).outputs;
  return {outputs.begin(), outputs.end()};
}

} // namespace

void checkDump(const CheckFlags& flags) {
  const Path& file = flags.job.file;
  CompileOptions options = flags.job.options();
  ModuleInfo info = isCompiled(file) ? describeModule(file) : driver::describe(file, options);
  Values expected = expectedOutputs(flags, options, info);
  // A dump of bare elements takes its shape from these.
  for (size_t i = 0; i < expected.size(); ++i)
    if (const std::optional<Tensor>& due = expected[i])
      info.outputs[i].shape = {due->dims().begin(), due->dims().end()};
  Values actual = readOutputs(flags.actual, info.outputs);
  for (size_t i = 0; i < expected.size(); ++i)
    if (auto &got = actual[i], &due = expected[i];
        got && due && got->rank() == 1 && got->count() == due->count())
      got = got->reshaped(due->dims());

  Findings findings{.outputs =
                        compareOutputs(info.outputs, actual, expected, flags.tolerance,
                                       flags.expect.empty() ? "--actual" : "--actual or --expect")};
  if (findings.outputs.empty())
    throw Error("--actual and --expect have no output in common", "give each the same outputs");
  print(findings, flags.json);
  if (const Finding* output = firstDifference(findings.outputs))
    throw Error(format("the output {} differs from {}\n  {}", quote(output->name),
                       flags.expect.empty() ? "the reference" : quote(flags.expect.string()),
                       output->comparison.difference),
                format("check that the device had this very input, and printed enough digits; "
                       "`compile --self-test` finds the layer; {}",
                       kAllowIt));
}

} // namespace wherry
