#include "tests/gpu/double.h"

#include "runtime/drivers/opencl/device.h"
#include "runtime/drivers/vulkan/device.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <dlfcn.h>
#include <mutex>
#include <sstream>
#include <tuple>

Double& theDouble() {
  static Double state = [] {
    Double made;
    if (const char* device = std::getenv("DOUBLE_DEVICE"))
      made.device = device;
    if (const char* fault = std::getenv("DOUBLE_FAULT"))
      std::istringstream(fault) >> made.failing >> made.spared >> made.code;
    return made;
  }();
  return state;
}

namespace {

std::mutex mutex;
bool awake = false;

bool passesFor(const char* device) { return theDouble().device == device; }

void noteLaunch(uint64_t groups) {
  theDouble().groups += groups;
  theDouble().mostGroups = std::max(theDouble().mostGroups, groups);
}

// Each `amend` follows the one call that has its parameters.
void amend(auto...) {}

void amend(VkPhysicalDevice, VkPhysicalDeviceProperties* properties) {
  if (passesFor("card"))
    properties->deviceType = VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
  if (!passesFor("phone"))
    return;
  properties->deviceType = VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU;
  properties->limits.maxComputeWorkGroupInvocations = 128;
  properties->limits.maxComputeSharedMemorySize = 16 << 10;
  properties->limits.maxPerStageDescriptorStorageBuffers = 4;
  properties->limits.maxStorageBufferRange = 128 << 20;
}

void amend(VkPhysicalDevice, VkPhysicalDeviceFeatures* features) {
  if (passesFor("phone"))
    *features = {};
}

void amend(VkCommandBuffer, uint32_t groups, uint32_t, uint32_t) { noteLaunch(groups); }

void amend(VkDevice, uint32_t, const VkWriteDescriptorSet* write, uint32_t,
           const VkCopyDescriptorSet*) {
  theDouble().misaligned += write->pBufferInfo->offset % 256 != 0;
}

void amend(VkDevice, const VkPipelineCacheCreateInfo* info, const VkAllocationCallbacks*,
           VkPipelineCache*) {
  theDouble().cachedPrograms += info->initialDataSize > 0;
}

void amend(cl_device_id, cl_device_info what, size_t, void* answer, size_t*) {
  auto say = [&]<typename T>(cl_device_info asked, T value) {
    if (what == asked)
      *static_cast<T*>(answer) = value;
  };
  if (passesFor(""))
    return;
  say(CL_DEVICE_TYPE, cl_device_type{CL_DEVICE_TYPE_GPU});
  say(CL_DEVICE_HOST_UNIFIED_MEMORY, cl_bool{passesFor("phone")});
  if (!passesFor("phone"))
    return;
  say(CL_DEVICE_MAX_WORK_GROUP_SIZE, size_t{128});
  say(CL_DEVICE_LOCAL_MEM_SIZE, cl_ulong{16 << 10});
  say(CL_DEVICE_MAX_MEM_ALLOC_SIZE, cl_ulong{128 << 20});
  say(CL_DEVICE_PROFILE, std::to_array("EMBEDDED_PROFILE"));
}

void amend(cl_context, cl_mem_flags flags, size_t, void*, cl_int*) {
  theDouble().borrowedBuffers += (flags & CL_MEM_USE_HOST_PTR) != 0;
}

void amend(cl_context, cl_uint, const cl_device_id*, const size_t*, const unsigned char**, cl_int*,
           cl_int*) {
  ++theDouble().cachedPrograms;
}

void amend(cl_command_queue, cl_kernel, cl_uint, const size_t*, const size_t* global,
           const size_t* local, cl_uint, const cl_event*, cl_event* event) {
  noteLaunch(*global / *local);
  theDouble().calls["clCreateEvent"] += event != nullptr;
}

template <int Number, typename Function>
struct Relay;

template <int Number, typename Result, typename... Args>
struct Relay<Number, Result (*)(Args...)> {
  static inline Result (*real)(Args...);
  static inline std::string name;

  static void* to(const char* called, void* function) {
    name = called;
    real = reinterpret_cast<Result (*)(Args...)>(function);
    return function ? reinterpret_cast<void*>(call) : nullptr;
  }

  static Result call(Args... args) {
    std::scoped_lock lock(mutex);
    Double& state = theDouble();
    if constexpr (std::is_void_v<Result>) {
      if (state.failing == name)
        return;
      real(args...);
      ++state.calls[name];
      amend(args...);
    } else {
      if (state.failing == name && state.spared-- == 0)
        return fail(args...);
      Result result = real(args...);
      ++state.calls[name];
      if (!name.starts_with("clRelease"))
        ++state.fallible[name];
      amend(args...);
      return result;
    }
  }

  static Result fail(Args... args) {
    theDouble().failing.clear();
    // A device that is lost has also stopped.
    if (name == "clFinish" || name == "vkWaitForFences")
      real(args...);
    if constexpr (std::is_pointer_v<Result>) {
      if (cl_int* code = std::get<sizeof...(Args) - 1>(std::tie(args...)))
        *code = theDouble().code;
      return nullptr;
    } else {
      return static_cast<Result>(theDouble().code);
    }
  }
};

void* systemFunction(const char* library, const char* name) {
  void* handle = dlopen(library, RTLD_NOW);
  return handle ? dlsym(handle, name) : nullptr;
}

} // namespace

#define RELAY(function, Type)                                                                      \
  if (asked == #function)                                                                          \
    relayed = Relay<__COUNTER__, Type>::to(name, relayed);

extern "C" PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance instance, const char* name) {
  auto find = reinterpret_cast<PFN_vkGetInstanceProcAddr>(
      systemFunction("libvulkan.so.1", "vkGetInstanceProcAddr"));
  void* relayed = find ? reinterpret_cast<void*>(find(instance, name)) : nullptr;
  std::string_view asked = name;
#define RELAY_VULKAN(function) RELAY(vk##function, PFN_vk##function)
  RELAY_VULKAN(CreateInstance)
  WHERRY_VULKAN_FUNCTIONS(RELAY_VULKAN)
  return reinterpret_cast<PFN_vkVoidFunction>(relayed);
}

extern "C" void enableOpenCL() { awake = true; }

extern "C" void* loadOpenCLPointer(const char* name) {
  void* relayed = awake ? systemFunction("libOpenCL.so.1", name) : nullptr;
  std::string_view asked = name;
#define RELAY_OPENCL(function) RELAY(cl##function, decltype(&cl##function))
  WHERRY_OPENCL_FUNCTIONS(RELAY_OPENCL)
  return relayed;
}
