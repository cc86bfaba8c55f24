#include "session/check/check.h"

#include "tools/command_line.h"
#include "tools/table.h"

#include <algorithm>

namespace wherry {
namespace {

void print(const session::Findings& findings) {
  Table table("<>><", {"output", "error", "allowed"});
  for (const auto& [name, detail, comparison, position] : findings.outputs)
    table.add({name, format("{:.3g}", comparison.error), format("{:.3g}", comparison.allowed),
               comparison.agrees() ? "ok" : "differs"});
  table.print();
  if (findings.layersNotCompared)
    fmt::print(
        "{} of {} layers match the reference, and {} more could not be compared\n",
        std::ranges::count_if(findings.layers, [](auto& f) { return f.comparison.agrees(); }),
        findings.layers.size(), *findings.layersNotCompared);
}

void print(const session::DataSet& set) {
  Table table("<>>>><", {"output", "agree", "same top class", "worst error", "allowed", "in"});
  for (const session::Tally& tally : set.outputs)
    table.add({tally.name, format("{} of {}", tally.agreeing, tally.compared),
               tally.ranked ? format("{} of {}", tally.sameTop, tally.ranked) : "",
               format("{:.3g}", tally.worst.error), format("{:.3g}", tally.worst.allowed),
               tally.worstSample.string()});
  table.print();
  fmt::print("{} of {} samples agree\n", set.samples - set.differing.size(), set.samples);
}

} // namespace

void checkCommand(CommandLine& line) {
  session::CheckRequest request;
  line.addFile("FILE", request.file, "A model, or a compiled module");
  line.parse(request);
  session::CheckResult result = attend(session::check, request);
  line.show(result,
            [](auto& found) { found.dataSet ? print(*found.dataSet) : print(found.findings); });
  if (result.mismatch)
    throw Error(*result.mismatch);
}

} // namespace wherry
