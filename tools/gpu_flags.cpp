#include "tools/gpu_flags.h"

#include "base/error.h"

#include <wherry/runtime.h>

#include <algorithm>

namespace wherry {

void GpuFlags::declare(CommandLine& line) {
  line.option("--gpu", "N", number, "Which of the device's GPUs, as `wherry devices` numbers them");
  line.flag("--validate", validate, "Turn on Vulkan's validation layers");
  line.option("--batch-length", "N", batchLength, "The most GPU kernels in one submission (32)");
}

GpuOptions GpuFlags::options(std::string_view target) const {
  requireWithin(number, 1, 256, "--gpu");
  requireWithin(batchLength, 1, WHERRY_MAX_BATCH_LENGTH, "--batch-length");
  const char* given = validate      ? "--validate"
                      : number      ? "--gpu"
                      : batchLength ? "--batch-length"
                                    : nullptr;
  if (given && gpuApiOf(target).empty())
    throw UsageError(format("{} is for a GPU, and the target {} has none", given, target),
                     "compile with -t vulkan, -t opencl or -t PRESET,gpu=...");
  return {number.value_or(0), validate, batchLength.value_or(0)};
}

std::string gpuApiOf(std::string_view target) {
  for (std::string api : kGpuApis)
    if (target.starts_with(api) || target.find("gpu=" + api) != std::string_view::npos)
      return api;
  return "";
}

bool meansOwnGpu(std::string_view target) { return !target.empty() && target == gpuApiOf(target); }

std::string ownGpuTarget(Device& device, const std::string& cpuTarget, const std::string& api,
                         std::optional<int> number) {
  auto [gpus, report] = device.findGpus(api);
  const char* title = api == "vulkan" ? "Vulkan" : "OpenCL";
  if (gpus.empty()) {
    std::string message = format("{} has no {} device; tried", device.info().name, title);
    for (const std::string& line : report)
      message += "\n  " + line;
    throw Error(message,
                format("install the GPU's driver there, or name its library in {}",
                       api == "vulkan" ? "WHERRY_VULKAN_LIBRARY" : "WHERRY_OPENCL_LIBRARY"));
  }
  size_t chosen =
      number ? *number - 1 : std::ranges::find(gpus, true, &DeviceGpu::preferred) - gpus.begin();
  if (chosen >= gpus.size())
    throw Error(format("{} has no {} device {}", device.info().name, title, chosen + 1),
                "`wherry devices` lists them");
  return format("{},gpu={}", cpuTarget, gpus[chosen].target);
}

} // namespace wherry
