#include "driver/module_file.h"
#include "tools/tuner.h"

namespace wherry {
namespace {

tune::Shard parseShard(const std::string& text) {
  std::vector<int> numbers = parseNumbers<int>(text, "--shard", "/");
  if (numbers.size() != 2 || numbers[0] < 1 || numbers[0] > numbers[1])
    throw UsageError(format("{} is not a shard", quote(text)), "write it as --shard 1/4");
  return {numbers[0], numbers[1]};
}

} // namespace

int tuneCommand(CommandLine& line) {
  JobFlags flags;
  Path file;
  std::optional<double> budget;
  std::string shardText = "1/1";
  bool json = false;
  flags.declare(line);
  line.required("-o,--output", "RECORDS", file, "The records to go on from, and to add to");
  line.option("--budget", "SECONDS", budget, "How long to search (300)");
  line.option("--shard", "K/N", shardText, "Try only this part of the candidates, on one device");
  line.flag("--json", json, "Print JSON");
  line.parse();
  requireWithin(budget, 0, 1e6, "--budget");
  tune::Shard shard = parseShard(shardText);
  if (isCompiled(flags.file))
    throw Error(format("{} is compiled code, not a model", quote(flags.file.string())),
                "give the model that it was made from");
  if (flags.compile.hasTuning())
    throw UsageError("`tune` goes on from the records in -o, so --tuning can do nothing",
                     "to start from other records, append them to that file");
  requireWritable(file, {flags.file});
  tuneModel(flags, file, budget.value_or(300), shard, json);
  return 0;
}

} // namespace wherry
