// What the commands that run a model know about GPUs.
#pragma once

#include "remote/device.h"
#include "tools/command_line.h"

namespace wherry {

constexpr const char* kGpuApis[] = {"vulkan", "opencl"};

struct GpuFlags {
  void declare(CommandLine& line);
  /// `target` is the canonical spelling of what will run.
  GpuOptions options(std::string_view target) const;

  std::optional<int> number, batchLength;
  bool validate = false;
};

/// "vulkan" or "opencl" for a target that has such a GPU, however it is spelled; or else empty.
std::string gpuApiOf(std::string_view target);

/// Whether -t names just an API, which means the device's own GPU.
bool meansOwnGpu(std::string_view target);

/// The target for the device's GPU of that number, or for its preferred one, beside `cpuTarget`.
std::string ownGpuTarget(Device& device, const std::string& cpuTarget, const std::string& api,
                         std::optional<int> number);

} // namespace wherry
