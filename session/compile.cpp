#include "session/compile.h"

#include "base/format.h"
#include "driver/progress.h"
#include "session/report.h"

#include <algorithm>

namespace wherry::session {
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

void requireSense(const CompileRequest& request) {
  if (request.selfTest.empty())
    refusePictureOptions(request.given, "there is no picture for --self-test",
                         "to have the module convert its input, use --input u8,mean=...,std=...");
}

/// The inputs of each method in turn. METHOD:NAME=FILE is for one method, NAME=FILE for all that
/// have such an input, and a file alone for all.
std::vector<Tensor> readSelfTests(const CompileRequest& request, const ModuleInfo& whole) {
  auto takes = [](const ModuleInfo& method, const std::string& word) {
    return word.starts_with(method.method + ":") ||
           std::ranges::any_of(method.inputs, [&](const TensorInfo& input) {
             return word.starts_with(input.name + "=");
           });
  };
  std::vector<Tensor> all;
  for (const ModuleInfo& method : whole.methods.empty() ? std::vector{whole} : whole.methods) {
    std::vector<std::string> own;
    for (const std::string& word : request.selfTest)
      if (takes(method, word) ||
          std::ranges::none_of(whole.methods, [&](auto& other) { return takes(other, word); }))
        own.push_back(
            word.substr(word.starts_with(method.method + ":") ? method.method.size() + 1 : 0));
    std::ranges::move(readTensors(own, method.inputs, request.pictures), std::back_inserter(all));
  }
  return all;
}

/// A DSP has no system of its own, but its host loads modules into it.
bool hasLoader(const TargetInfo& target) {
  return target.system != "none" || target.arch == "hexagon";
}

} // namespace

bool makesModule(const CompileRequest& request) {
  requireSense(request);
  return std::ranges::all_of(request.targets, hasLoader, driver::describeTarget);
}

Options optionsOf(CompileRequest& request) {
  Options options;
  options
      .add("-o,--output OUT", request.output, parse::path(),
           "Its extension: .so .a .o .elf .s .ll or .mlir")
      .required = true;
  options.add(optionsOf(static_cast<ModelRequest&>(request)));
  options.add("--self-test [NAME=]INPUT", request.selfTest, parse::tensors(),
              "Give a .a or .o a test on these inputs");
  options.add(optionsOf(request.pictures));
  return options;
}

ModuleInfo compile(const CompileRequest& request) {
  const Path &model = request.file, &output = request.output;
  Form form = formOf(output);
  requireSense(request);
  auto hasOwnModel = [](const std::string& word) { return !splitMethod(word).second.empty(); };
  std::vector<Path> models = driver::modelsOf(model, request.options);
  if (models.size() > 1 && std::ranges::count(models, model) == 1 &&
      std::ranges::all_of(request.options.methods, hasOwnModel))
    throw UsageError(format("{} would be no method of the module", quote(model.string())),
                     "give it as --method NAME=MODEL too");
  std::ranges::for_each(models, requireModel);
  CompileOptions options = resolveOptions(request);
  requireWritable(output, models);
  TargetInfo target = driver::describeTarget(request.target("host"));
  if (form == Form::Module && !hasLoader(target) && request.variants().empty())
    note(format("{} has no operating system to load a .so; a .a or .o links into your firmware, "
                "and a .elf runs on a board",
                printable(target.name)));
  addTargets(request, options, target);
  if (!request.selfTest.empty())
    options.selfTest = readSelfTests(request, driver::describe(model, options));
  if (form != Form::Module) {
    ModuleInfo info = driver::compile(model, target, options, form, output);
    remarkOn(options, info);
    return info;
  }
  std::map<std::string, Tensor> values;
  if (!request.examples.empty()) {
    std::vector<TensorInfo> inputs = driver::describeInputs(model, options);
    values = byName(inputs, readTensors(request.examples, inputs, {}));
  }
  driver::Compiled compiled = compileFreezing(model, target, options, form, values);
  writeFileAtomically(output, FileContents(compiled.path).text());
  return compiled.info;
}

Options optionsOf(InspectRequest& request) {
  Options options = optionsOf(static_cast<ModelRequest&>(request));
  options.add("--report OUT.html", request.report, parse::path(),
              "Draw the work of each layer, and the arena");
  return options;
}

ModuleInfo inspect(const InspectRequest& request) {
  const Path& file = request.file;
  requireDestination(request.report, "--report", ".html", file);
  CompileOptions options = resolveOptions(request, {"--method"});
  ModuleInfo info;
  if (isCompiled(file)) {
    info = describeModule(file);
    if (!options.methods.empty())
      info = ModuleInfo(methodOf(info, pickedMethod(options)));
  } else if (request.targets.empty() && request.report.empty() && request.tuning.empty() &&
             !options.maxArena && !options.halfPrecision && options.dumpFolder.empty() &&
             options.name.empty()) {
    info = driver::describe(file, options);
  } else {
    TargetInfo target = driver::describeTarget(request.target("host"));
    addTargets(request, options, target);
    info = compileFreezing(file, target, options, Form::Module, {}).info;
  }
  if (!request.report.empty())
    writePage({file, info.variants.empty() ? info : info.variants.front()}, request.report);
  return info;
}

} // namespace wherry::session
