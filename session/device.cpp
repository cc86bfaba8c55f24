#include "session/device.h"

#include "base/error.h"
#include "driver/progress.h"

#include <wherry/runtime.h>

#include <algorithm>

namespace wherry::session {
namespace {

std::string ownGpu(Device& device, const std::string& api, int number) {
  auto [gpus, report] = device.findGpus(api);
  const char* title = api == "vulkan" ? "Vulkan" : "OpenCL";
  if (gpus.empty()) {
    std::string message = format("{} has no {} device; tried", device.info().name, title);
    for (const std::string& line : report)
      message += "\n  " + line;
    throw Error(ErrorKind::Device, message,
                format("install the GPU's driver there, or name its library in {}",
                       api == "vulkan" ? "WHERRY_VULKAN_LIBRARY" : "WHERRY_OPENCL_LIBRARY"));
  }
  size_t chosen =
      number ? number - 1 : std::ranges::find(gpus, true, &DeviceGpu::preferred) - gpus.begin();
  if (chosen >= gpus.size())
    throw Error(ErrorKind::Device,
                format("{} has no {} device {}", device.info().name, title, chosen + 1),
                "`wherry devices` lists them");
  return gpus[chosen].target;
}

std::string ownDsp(Device& device) {
  if (device.info().emulated)
    return device.info().target;
  auto [dsps, report] = device.findGpus(kOwnDsp);
  if (!dsps.empty())
    return dsps[0].target;
  // The runtime's report is its cause, and then its cure.
  report.resize(2);
  throw Error(
      ErrorKind::Device,
      format("{}: {}", device.info().name, report[0].empty() ? "no Hexagon DSP" : report[0]),
      report[1]);
}

} // namespace

Options optionsOf(DeviceRequest& request) {
  Options options;
  options.add("--on DEVICE", request.on, parse::text(),
              "local (the default), qemu, ssh://HOST, adb://, tcp://...");
  options.add("--timeout SECONDS", request.timeout, parse::real<std::optional<double>>(0.001, 1e6),
              "The limit on one run, and on queueing for a device");
  options.add("--token-file FILE", request.tokenFile, parse::path(),
              "The secret for tcp:// and tracker://");
  return options;
}

Options optionsOf(RunOptions& run) {
  Options options;
  options.add("--threads N", run.threads, parse::integer(1, WHERRY_MAX_THREADS),
              "By default, one for each of the device's big cores");
  options.add("--gpu N", run.gpu.number, parse::integer(1, 256),
              "Which of the device's GPUs, as `wherry devices` numbers them");
  options.add("--validate", run.gpu.validate, parse::flag(), "Turn on Vulkan's validation layers");
  options.add("--batch-length N", run.gpu.batchLength, parse::integer(1, WHERRY_MAX_BATCH_LENGTH),
              "The most GPU kernels in one submission (32)");
  options.add("--gpu-if-faster", run.gpu.ifFaster, parse::flag(),
              "Time the GPU and CPU variants once, and keep the faster");
  return options;
}

Parser<std::vector<int>> parseCores() {
  return {Arity::One, "Sequence[int]",
          [](std::vector<int>& to, const Argument& a) { to = a.list<int>(0, INFINITY); }};
}

bool takesToken(std::string_view on) {
  return on.starts_with("tcp://") || on.starts_with("tracker://");
}

Device connect(const DeviceRequest& request, ConnectOptions options) {
  if (!request.tokenFile.empty() && !takesToken(request.on))
    throw UsageError(
        format("{} asks for no token, so --token-file can do nothing", quote(request.on)),
        "leave it out: it is for tcp:// and tracker://");
  options.tokenFile = request.tokenFile;
  if (request.timeout)
    options.timeout = std::chrono::milliseconds(static_cast<int64_t>(*request.timeout * 1000));
  Step step(format("connecting to {}", quote(request.on)));
  return Device::connect(request.on, options);
}

std::string gpuApiOf(std::string_view target) {
  for (std::string api : kGpuApis)
    if (target.starts_with(api) || target.find("gpu=" + api) != std::string_view::npos)
      return api;
  return "";
}

std::string targetsOf(const ModuleInfo& module) {
  std::string text = module.target;
  for (const ModuleInfo& variant : module.variants)
    text += " and " + variant.target;
  return text;
}

void requireGpuFor(const Given& given, std::string_view targets) {
  if (gpuApiOf(targets).empty())
    refuse(given, {"--validate", "--gpu", "--batch-length", "--gpu-if-faster"},
           format("the target {} has no GPU", targets),
           "compile with -t vulkan, -t opencl or -t PRESET,gpu=...");
}

std::string provisionalTarget(const std::string& target) {
  return target == kOwnDsp ? "hexagon-v66" : target;
}

std::string targetOn(Device& device, const std::string& wanted, int gpu) {
  // `host` also knows this CPU's model and caches, and is what `compile` has put in the cache.
  std::string cpu = device.info().name == "local" ? "host" : device.info().target;
  if (wanted.empty())
    return cpu;
  if (wanted == gpuApiOf(wanted))
    return format("{},gpu={}", cpu, ownGpu(device, wanted, gpu));
  return wanted == kOwnDsp ? ownDsp(device) : wanted;
}

} // namespace wherry::session
