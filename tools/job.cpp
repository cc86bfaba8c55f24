#include "tools/job.h"

#include "base/error.h"
#include "io/inputs.h"
#include "tools/camera_flag.h"
#include "tools/own_dsp.h"
#include "tools/table.h"

#include <wherry/runtime.h>

#include <algorithm>

namespace wherry {
namespace {

void requireNothingToCompile(const JobFlags& flags, const CompileOptions& options) {
  const char* flag = nullptr;
  if (!options.name.empty() || !options.dumpFolder.empty())
    flag = options.name.empty() ? "--dump-ir" : "--name";
  if (options.halfPrecision)
    flag = "--precision";
  if (!flags.compile.target().empty() && !isEmulator(flags.on))
    flag = "-t";
  if (flag)
    throw UsageError(
        format("{} is compiled already, so {} can do nothing", quote(flags.file.string()), flag),
        "give the model instead; with a module, -t only picks what --on qemu emulates");
}

/// A range in --dim asks for a module that serves all of it, so those sizes stay symbolic.
CompileOptions specialised(CompileOptions options, const std::vector<TensorInfo>& declared,
                           const std::vector<Tensor>& inputs) {
  bool ranges = std::ranges::any_of(options.dims,
                                    [](auto& dim) { return dim.second.low != dim.second.high; });
  for (size_t i = 0; i < inputs.size(); ++i) {
    // State may grow from run to run.
    if (declared[i].state)
      continue;
    // --shape is of the model's own input, and not of a camera's frame.
    bool byName = ranges || !declared[i].channels.empty();
    if (!byName && !isStatic(declared[i].shape))
      options.shapes[declared[i].name] = inputs[i].dims();
    for (size_t axis = 0; byName && axis < declared[i].shape.size(); ++axis)
      if (const Size::Atom* symbol = declared[i].shape[axis].asSymbol())
        options.dims.emplace(symbol->name, Range{inputs[i].dims()[axis], inputs[i].dims()[axis]});
  }
  return options;
}

/// Moves the inputs that `names` lists from the job to the constants of `options`.
void freeze(const std::vector<std::string>& names, Job& job, std::vector<TensorInfo>& declared,
            CompileOptions& options) {
  for (const std::string& name : names) {
    size_t at = std::ranges::find(declared, name, &TensorInfo::name) - declared.begin();
    options.frozen[name] = job.inputs.at(at);
    job.inputs.erase(job.inputs.begin() + at);
    declared.erase(declared.begin() + at);
  }
}

/// Tries the most general module that is wanted, and gives up generality as the model demands.
void compileFor(Job& job, const JobFlags& flags, CompileOptions options, const TargetInfo& target,
                std::vector<TensorInfo> declared, bool keepSymbols) {
  auto fixedCount = [](const CompileOptions& o) { return o.shapes.size() + o.dims.size(); };
  bool fellBack = false;
  if (!keepSymbols)
    options = specialised(options, declared, job.inputs);
  while (!job.compiled) {
    try {
      job.compiled.emplace(
          driver::compileCached(flags.file, target, options, job.device.info().form));
    } catch (const NeedsValues& error) {
      freeze(error.inputs, job, declared, options);
    } catch (const Error&) {
      CompileOptions fixed = specialised(options, declared, job.inputs);
      if (fixedCount(fixed) == fixedCount(options))
        throw;
      options = fixed;
      fellBack = true;
    }
  }
  job.options = options;
  job.info = job.compiled->info;
  warnOfUnused(options.tuning, job.info);
  if (fellBack)
    fmt::print(stderr, "note: the model does not compile with symbolic sizes, so they are fixed to "
                       "those of the inputs\n");
}

/// Any floats will do for a model, but not any sizes, nor any integers.
std::string listGuesses(const std::vector<TensorInfo>& declared,
                        const std::vector<Tensor>& inputs) {
  std::vector<TensorInfo> guesses;
  for (size_t i = 0; i < inputs.size(); ++i)
    if (const Dims& dims = inputs[i].dims();
        !isStatic(declared[i].shape) || !isFloat(declared[i].type))
      guesses.push_back({declared[i].name, declared[i].type, {dims.begin(), dims.end()}});
  return guesses.empty() ? "" : listTensors(guesses);
}

bool failsWhateverTheInputs(const Path& model, const CompileOptions& options, const Error& error) {
  try {
    driver::describe(model, options);
    return dynamic_cast<const UsageError*>(&error) != nullptr;
  } catch (const Error& general) {
    return std::string_view(general.what()) == error.what();
  }
}

/// All that the job's code might run on, as one text.
std::string targetsOf(const std::optional<ModuleInfo>& module, const CompileFlags& flags,
                      const std::optional<TargetInfo>& target) {
  std::string text = module ? module->target : target ? target->name : "host";
  for (const ModuleInfo& variant : module ? module->variants : std::vector<ModuleInfo>())
    text += " and " + variant.target;
  for (const std::string& variant : flags.variants())
    text += " and " + driver::describeTarget(variant).name;
  return text;
}

void keepToVariant(Job& job) {
  if (job.info.variants.empty())
    return;
  DeviceVariant variant = job.device.variantOf(job.module, job.run);
  job.info = ModuleInfo(variantFor(job.info, variant.target));
  fmt::print(stderr, "note: {} runs the variant for {}\n{}", job.device.info().name,
             printable(job.info.target), variant.why);
}

} // namespace

void failToRun(const Job& job, const Error& error) {
  if (job.madeUp.empty())
    throw Error(error);
  throw Error(
      format("{}\n  there is no -i, so these inputs were made up: {}", error.what(), job.madeUp),
      format("give real inputs with -i, or their sizes with --shape or --dim{}{}",
             error.hint().empty() ? "" : "; failing that, ", error.hint()));
}

Tensor layerValue(const LayerInfo& layer, std::span<const std::byte> memory,
                  const Bindings& bindings) {
  int64_t count = memory.size() / byteWidth(layer.type);
  return Tensor::fromBytes(layer.type, {count}, memory)
      .strided(evaluate(layer.shape, bindings), evaluate(layer.strides, bindings));
}

Tolerance toleranceFor(const Job& job, const Tolerance& given) {
  if (given.relative || given.absolute)
    return given;
  bool inHalves = !gpuApiOf(job.info.target).empty() ||
                  std::ranges::count(job.info.layers, DType::F16, &LayerInfo::type) > 0;
  // Each layer rounds to 11 bits, and a network has dozens.
  return job.options && job.options->halfPrecision && inHalves ? Tolerance{.relative = 1e-2}
                                                               : Tolerance{};
}

void JobFlags::declare(CommandLine& line) {
  line.required("FILE", "", file, "A model, or a compiled module");
  line.option("-i,--input", "[NAME=]INPUT", inputs,
              "A .npy, .npz, .pb, .bin, .txt, PNG or JPEG; or u8,... as for compile");
  pictures.declare(line);
  compile.declare(line);
  line.option("--on", "DEVICE", on, "local (the default), qemu, ssh://HOST, adb://, tcp://...");
  line.option("--threads", "N", threads, "By default, one for each of the device's big cores");
  gpu.declare(line);
  line.option("--timeout", "SECONDS", timeout,
              "The limit on one run, and on queueing for a device");
  line.option("--token-file", "FILE", tokenFile, "The secret for tcp:// and tracker://");
}

CompileOptions JobFlags::options() const {
  std::vector<std::string> cameras;
  std::ranges::copy_if(inputs, std::back_inserter(cameras), isCameraFlag);
  return compile.options(file, cameras);
}

std::vector<std::string> JobFlags::files() const {
  std::vector<std::string> files = inputs;
  std::erase_if(files, isCameraFlag);
  return files;
}

Job startJob(const JobFlags& flags, const JobPolicy& policy) {
  CompileOptions options = flags.options();
  PictureOptions pictures = flags.pictures.options();
  requireWithin(flags.threads, 1, WHERRY_MAX_THREADS, "--threads");
  requireWithin(flags.timeout, 0.001, 1e6, "--timeout");

  // Inputs are read first, so that a wrong one costs neither a compile nor a place in a queue.
  std::optional<ModuleInfo> module;
  if (isCompiled(flags.file)) {
    requireNothingToCompile(flags, options);
    module = describeModule(flags.file);
  }
  std::vector<TensorInfo> declared =
      module ? narrowInputs(module->inputs, options) : driver::describeInputs(flags.file, options);
  bool seeded = flags.files().empty() && policy.seededBatch && pictures == PictureOptions{};
  std::vector<Tensor> inputs = seeded ? makeInputs(declared, *policy.seededBatch)
                                      : readInputs(flags.files(), declared, pictures);

  std::optional<TargetInfo> target;
  if (!flags.compile.target().empty())
    target = driver::describeTarget(provisionalTarget(flags.compile.target()));
  else if (isEmulator(flags.on))
    target = driver::describeTarget(module ? module->target : "host");
  ConnectOptions connect{target, policy.countInstructions, flags.tokenFile};
  std::string running = targetsOf(module, flags.compile, target);
  GpuOptions gpu = flags.gpu.options(running);
  // A GPU's driver compiles the kernels in the first run.
  if (!gpuApiOf(running).empty())
    connect.timeout = std::chrono::minutes(10);
  if (flags.timeout)
    connect.timeout = std::chrono::milliseconds(static_cast<int64_t>(*flags.timeout * 1000));

  Job job{.inputs = inputs,
          .info = module.value_or(ModuleInfo{}),
          .device = Device::connect(flags.on, connect),
          .run = {.threads = flags.threads.value_or(0), .gpu = gpu}};
  if (seeded)
    job.madeUp = listGuesses(declared, inputs);
  if (!module) {
    // `host` also knows this CPU's model and caches, and is what `compile` has put in the cache.
    std::string own = flags.on == "local" ? "host" : job.device.info().target;
    bool alone = flags.compile.variants().empty();
    if (alone && meansOwnGpu(flags.compile.target()))
      target = driver::describeTarget(
          ownGpuTarget(job.device, own, flags.compile.target(), flags.gpu.number));
    else if (alone && flags.compile.target() == kOwnDsp)
      target = driver::describeTarget(ownDspTarget(job.device));
    else if (!target)
      target = driver::describeTarget(own);
    flags.compile.addTargets(options, *target, flags.threads);
    if (policy.listChoices && !alone)
      throw UsageError("tuning is for one target at a time",
                       "give -t once; `compile --tuning` then takes the records of each variant");
    if (policy.listChoices)
      options.tuning = Tuning();
    try {
      compileFor(job, flags, options, *target, declared, policy.keepSymbols);
    } catch (const Error& error) {
      if (job.madeUp.empty() || failsWhateverTheInputs(flags.file, options, error))
        throw;
      failToRun(job, error);
    }
  }
  try {
    job.module = job.device.load(module ? flags.file : job.compiled->path, flags.file.string());
  } catch (const Error& error) {
    if (flags.on != "local" || !error.hint().starts_with("wherry compile"))
      throw;
    throw Error(error.what(), error.hint() + ", or run it with --on qemu or on its own device");
  }
  keepToVariant(job);

  std::vector<Dims> dims(inputs.size());
  std::ranges::transform(inputs, dims.begin(), &Tensor::dims);
  job.bindings = bindSymbols(job.info.inputs, dims);
  return job;
}

} // namespace wherry
