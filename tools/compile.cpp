#include "base/error.h"
#include "driver/compiler.h"
#include "io/inputs.h"
#include "tools/compile_flags.h"
#include "tools/json.h"
#include "tools/picture_flags.h"
#include "tools/table.h"

namespace wherry {
namespace {

constexpr std::pair<std::string_view, Form> kForms[] = {
    {".so", Form::Module},  {".a", Form::Archive}, {".o", Form::Object}, {".elf", Form::Firmware},
    {".s", Form::Assembly}, {".ll", Form::LlvmIr}, {".mlir", Form::Mlir}};

Form formOf(const Path& output) {
  for (auto [extension, form] : kForms)
    if (output.extension() == extension)
      return form;
  throw UsageError(format("cannot tell what to write from the name {}", quote(output.string())),
                   "end it in .so (a module), .a or .o (with a C header), .elf (firmware), "
                   "or .s, .ll or .mlir (to read)");
}

void printSizes(const Path& output, const ModuleInfo& info) {
  std::string sizes = format("weights {}", formatBytes(info.weightBytes));
  if (info.codeBytes > 0)
    sizes += format(", code {}", formatBytes(info.codeBytes));
  if (info.arenaBytes)
    sizes += format(", arena {}", formatBytes(*info.arenaBytes));
  fmt::print("{}: {} for {}\n", printable(output.string()), sizes, printable(info.target));
}

} // namespace

int compileCommand(CommandLine& line) {
  Path model, output;
  CompileFlags flags;
  std::vector<std::string> selfTest;
  PictureFlags pictures;
  bool json = false;
  line.required("MODEL", "", model, "An ONNX, TFLite or MLIR model");
  line.required("-o,--output", "OUT", output, "Its extension: .so .a .o .elf .s .ll or .mlir");
  flags.declare(line);
  flags.declareCameras(line);
  line.option("--self-test", "[NAME=]INPUT", selfTest, "Give a .a or .o a test on these inputs");
  pictures.declare(line);
  line.flag("--json", json, "Print what `inspect --json` would");
  line.parse();
  Form form = formOf(output);
  CompileOptions options = flags.options(model);

  if (isCompiled(model))
    throw Error(format("{} is compiled code, not a model", quote(model.string())),
                "give the model that it was made from");
  requireWritable(output, {model});
  TargetInfo target = driver::describeTarget(flags.target().empty() ? "host" : flags.target());
  // A DSP has no system of its own, but its host loads modules into it.
  if (form == Form::Module && target.system == "none" && target.arch != "hexagon" &&
      flags.variants().empty())
    fmt::print(stderr,
               "note: {} has no operating system to load a .so; a .a or .o links into your "
               "firmware, and a .elf runs on a board\n",
               printable(target.name));
  flags.addTargets(options, target);
  if (!selfTest.empty())
    options.selfTest =
        readInputs(selfTest, driver::describeInputs(model, options), pictures.options());
  else if (pictures.options() != PictureOptions{})
    throw UsageError("--mean, --std, --resize and --bgr are for the picture of --self-test",
                     "to have the module convert its input, use --input u8,mean=...,std=...");
  ModuleInfo info;
  try {
    info = driver::compile(model, target, options, form, output);
  } catch (const NeedsValues& error) {
    if (json)
      print({{"needs_values", error.inputs}});
    throw;
  }
  warnOfUnused(options.tuning, info);

  if (json) {
    fmt::print("{}\n", toJson(info));
    return 0;
  }
  for (const ModuleInfo& variant : info.variants)
    printSizes(output, variant);
  printSizes(output, info);
  return 0;
}

} // namespace wherry
