#include "tests/gpu/double.h"

#include "tests/gpu/double_memory.h"
#include "tests/gpu/unkind.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <functional>
#include <mutex>
#include <set>
#include <sstream>
#include <tuple>
#include <utility>

Double& theDouble() {
  static Double state = [] {
    Double made;
    if (const char* device = std::getenv("DOUBLE_DEVICE"))
      made.device = device;
    if (const char* fault = std::getenv("DOUBLE_FAULT"))
      std::istringstream(fault) >> made.failing >> made.spared >> made.code;
    if (const char* identity = std::getenv("DOUBLE_IDENTITY"))
      std::getline(std::istringstream(identity) >> std::hex >> made.vendor >> made.minor >> std::ws,
                   made.name);
    return made;
  }();
  return state;
}

namespace {

std::mutex mutex;
bool awake = false;

constexpr uint32_t kBindingBytes = 128 << 20, kBufferBytes = 1 << 30;

bool passesFor(std::string_view device) { return theDouble().passesFor(device); }

/// What the unkind device has been given and has not started, and what a device that hangs never
/// will.
std::vector<std::function<void()>> deferred;
std::set<cl_event> failedEvents;
bool hangs = false;

void noteSubmission() {
  if (theDouble().healthy >= 0)
    hangs |= theDouble().healthy-- == 0;
}

void noteLaunch(uint64_t groups) {
  theDouble().groups += groups;
  theDouble().mostGroups = std::max(theDouble().mostGroups, groups);
}

/// For DOUBLE_TRACE: the code of each shader and pipeline, and what the next launch will use.
struct {
  const char* folder() const { return std::getenv("DOUBLE_TRACE"); }
  void note(const std::string& line) const {
    if (folder())
      std::ofstream(std::string(folder()) + "/calls", std::ios::app) << line << "\n";
  }

  std::map<const void*, long> kernelOf;
  long kernels = 0, kernel = 0, layer = 0;
} trace;

// Each `amend` follows the one call that has its parameters.
void amend(auto...) {}

void amend(VkPhysicalDevice, VkPhysicalDeviceProperties* properties) {
  const Double& state = theDouble();
  if (!passesFor("") || !state.name.empty()) {
    properties->deviceType = passesFor("card") ? VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU
                                               : VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU;
    properties->limits.nonCoherentAtomSize = 64;
  }
  if (passesFor("phone")) {
    properties->limits.maxComputeWorkGroupInvocations = 128;
    properties->limits.maxComputeSharedMemorySize = 16 << 10;
    properties->limits.maxPerStageDescriptorStorageBuffers = 4;
    properties->limits.maxStorageBufferRange = kBindingBytes;
    properties->limits.maxTexelBufferElements = 1 << 16;
    properties->apiVersion = VK_API_VERSION_1_0;
  }
  if (!state.name.empty()) {
    properties->vendorID = state.vendor;
    properties->apiVersion = VK_MAKE_API_VERSION(0, 1, state.minor, 0);
    std::strcpy(properties->deviceName, state.name.c_str());
  }
}

void amend(VkPhysicalDevice, const VkDeviceCreateInfo* info, const VkAllocationCallbacks*,
           VkDevice*) {
  theDouble().extensions.assign(info->ppEnabledExtensionNames,
                                info->ppEnabledExtensionNames + info->enabledExtensionCount);
}

void amend(VkPhysicalDevice, VkPhysicalDeviceFeatures* features) {
  if (passesFor("phone"))
    *features = {};
}

void amend(VkDevice, VkPipelineCache, uint32_t, const VkComputePipelineCreateInfo* info,
           const VkAllocationCallbacks*, VkPipeline* made) {
  trace.kernelOf[*made] = trace.kernelOf[info->stage.module];
  if (trace.folder() &&
      info->stage.flags & VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT)
    std::ofstream(std::string(trace.folder()) + "/pinned", std::ios::app)
        << trace.kernelOf[*made] << '\n';
}

void amend(VkCommandBuffer, VkPipelineBindPoint, VkPipeline pipeline) {
  trace.kernel = trace.kernelOf[pipeline];
}

void amend(VkCommandBuffer, VkPipelineLayout, VkShaderStageFlags, uint32_t, uint32_t,
           const void* parameters) {
  trace.layer = static_cast<const uint32_t*>(parameters)[1];
}

void amend(VkDevice, uint32_t, const VkWriteDescriptorSet* write, uint32_t,
           const VkCopyDescriptorSet*) {
  if (!write->pBufferInfo)
    return;
  theDouble().misaligned += write->pBufferInfo->offset % 256 != 0;
  if (passesFor("phone") && write->pBufferInfo->range > kBindingBytes)
    throw std::length_error("a binding is larger than the phone's range");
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
  // Each kind of device has cache entries of its own.
  if (std::string release = theDouble().release + theDouble().device;
      what == CL_DEVICE_VERSION && !release.empty())
    std::strcpy(static_cast<char*>(answer), ("OpenCL 1.2 " + release).c_str());
  const std::string& name = theDouble().name;
  if (what == CL_DEVICE_NAME && !name.empty())
    std::strcpy(static_cast<char*>(answer), name.c_str());
  if (passesFor("") && name.empty())
    return;
  say(CL_DEVICE_TYPE, cl_device_type{CL_DEVICE_TYPE_GPU});
  say(CL_DEVICE_HOST_UNIFIED_MEMORY, cl_bool{!passesFor("card")});
  if (!passesFor("phone"))
    return;
  say(CL_DEVICE_MAX_WORK_GROUP_SIZE, size_t{128});
  say(CL_DEVICE_LOCAL_MEM_SIZE, cl_ulong{16 << 10});
  say(CL_DEVICE_MAX_MEM_ALLOC_SIZE, cl_ulong{passesFor("unkind") ? kBufferBytes : kBindingBytes});
  say(CL_DEVICE_SINGLE_FP_CONFIG, cl_device_fp_config{CL_FP_ROUND_TO_ZERO});
  // PoCL has no float16, which unkindOpenCl() makes of float32.
  bool hasHalves = passesFor("unkind") && !name.empty();
  if (hasHalves && answer)
    say(CL_DEVICE_EXTENSIONS, std::to_array("cl_khr_fp16"));
  say(CL_DEVICE_HALF_FP_CONFIG,
      cl_device_fp_config(hasHalves ? CL_FP_ROUND_TO_NEAREST | CL_FP_INF_NAN
                                    : CL_FP_ROUND_TO_ZERO));
  say(CL_DEVICE_IMAGE_MAX_BUFFER_SIZE, size_t{1 << 16});
  say(CL_DEVICE_PROFILE, std::to_array("EMBEDDED_PROFILE"));
}

void amend(cl_command_queue, cl_mem, cl_bool blocking, size_t, size_t, auto*, cl_uint,
           const cl_event*, cl_event*) {
  theDouble().waits += blocking;
}

void amend(cl_event event, cl_event_info what, size_t, void* answer, size_t*) {
  if (what == CL_EVENT_COMMAND_EXECUTION_STATUS && failedEvents.erase(event))
    *static_cast<cl_int*>(answer) = CL_OUT_OF_RESOURCES;
}

void amend(cl_context, cl_uint, const cl_device_id*, const size_t*, const unsigned char**, cl_int*,
           cl_int*) {
  ++theDouble().cachedPrograms;
}

void amend(cl_command_queue, cl_kernel, cl_uint, const size_t*, const size_t* global,
           const size_t* local, cl_uint, const cl_event*, cl_event* event) {
  noteLaunch(*global / *local);
  theDouble().calls["clCreateEvent"] += event != nullptr;
  if (event && (hangs || theDouble().healthy == 0))
    failedEvents.insert(*event);
}

std::string chosenCode(std::string own) {
  const char* path = std::getenv("DOUBLE_KERNEL");
  return path ? (std::ostringstream() << std::ifstream(path).rdbuf()).str() : std::move(own);
}

// Each `forward` makes the one call that has its type.
using ::forward;

template <typename Result, typename... Args>
Result forward(Result (*real)(Args...), Args... args) {
  return real(args...);
}

VkResult forward(PFN_vkCreateShaderModule real, VkDevice device,
                 const VkShaderModuleCreateInfo* given, const VkAllocationCallbacks* allocator,
                 VkShaderModule* made) {
  std::string bytes = chosenCode({reinterpret_cast<const char*>(given->pCode), given->codeSize});
  std::vector<uint32_t> code(bytes.size() / 4);
  std::memcpy(code.data(), bytes.data(), bytes.size());
  if (passesFor("unkind"))
    code = unkindSpirv(code);
  VkShaderModuleCreateInfo info = *given;
  info.codeSize = code.size() * 4;
  info.pCode = code.data();
  VkResult result = real(device, &info, allocator, made);
  if (trace.folder()) {
    trace.kernelOf[*made] = ++trace.kernels;
    std::ofstream(std::string(trace.folder()) + "/" + std::to_string(trace.kernels) + ".spv")
        << bytes;
  }
  return result;
}

void forward(PFN_vkCmdDispatch real, VkCommandBuffer commands, uint32_t x, uint32_t y, uint32_t z) {
  noteLaunch(x);
  trace.note("launch " + std::to_string(trace.kernel) + " " + std::to_string(trace.layer) + " " +
             std::to_string(x));
  if (!trace.folder())
    real(commands, x, y, z);
}

VkResult forward(PFN_vkCreatePipelineCache real, VkDevice device,
                 const VkPipelineCacheCreateInfo* info, const VkAllocationCallbacks* allocator,
                 VkPipelineCache* made) {
  return passesFor("unkind") && info->initialDataSize ? VK_ERROR_INITIALIZATION_FAILED
                                                      : real(device, info, allocator, made);
}

VkResult forward(PFN_vkQueueSubmit real, VkQueue queue, uint32_t, const VkSubmitInfo* given,
                 VkFence fence) {
  noteSubmission();
  if (hangs)
    return VK_SUCCESS;
  if (!passesFor("unkind"))
    return real(queue, 1, given, fence);
  deferred.emplace_back([=, info = *given, commands = *given->pCommandBuffers]() mutable {
    info.pCommandBuffers = &commands;
    real(queue, 1, &info, fence);
  });
  return VK_SUCCESS;
}

/// Gives whether the device has hung, after which a new one is well.
bool noteWait() {
  ++theDouble().waits;
  trace.note("wait");
  settleMemory();
  return std::exchange(hangs, false);
}

VkResult forward(PFN_vkQueueWaitIdle real, VkQueue queue) {
  for (const auto& submit : std::exchange(deferred, {}))
    submit();
  VkResult result = real(queue);
  return noteWait() ? VK_ERROR_DEVICE_LOST : result;
}

cl_int forward(decltype(&clFinish) real, cl_command_queue queue) {
  if (calling == "clFlush")
    noteSubmission();
  cl_int code = real(queue);
  return calling == "clFinish" && noteWait() ? CL_OUT_OF_RESOURCES : code;
}

cl_program forward(decltype(&clCreateProgramWithSource) real, cl_context context, cl_uint,
                   const char** given, const size_t*, cl_int* code) {
  std::string source = chosenCode(*given);
  if (passesFor("unkind"))
    source = unkindOpenCl(source);
  const char* text = source.c_str();
  return real(context, 1, &text, nullptr, code);
}

cl_program forward(decltype(&clCreateProgramWithBinary) real, cl_context context, cl_uint count,
                   const cl_device_id* devices, const size_t* sizes, const unsigned char** data,
                   cl_int* statuses, cl_int* code) {
  if (!passesFor("unkind"))
    return real(context, count, devices, sizes, data, statuses, code);
  *code = CL_INVALID_BINARY;
  return nullptr;
}

cl_mem forward(decltype(&clCreateBuffer) real, cl_context context, cl_mem_flags flags, size_t bytes,
               void* pages, cl_int* code) {
  if (flags & CL_MEM_USE_HOST_PTR)
    throw std::logic_error("Mali would copy the whole of this buffer at each use");
  return real(context, flags, bytes, pages, code);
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
    calling = name;
    if constexpr (std::is_void_v<Result>) {
      if (state.failing == name)
        return;
      forward(real, args...);
      ++state.calls[name];
      amend(args...);
    } else {
      if (state.failing == name && state.spared-- == 0)
        return fail(args...);
      Result result = forward(real, args...);
      if (wasRefused(result))
        return result;
      ++state.calls[name];
      if (!name.starts_with("clRelease"))
        ++state.fallible[name];
      amend(args...);
      return result;
    }
  }

  static bool wasRefused(auto result) {
    if constexpr (std::is_pointer_v<Result>)
      return result == nullptr;
    else
      return result < 0;
  }

  static Result fail(Args... args) {
    theDouble().failing.clear();
    // A device that is lost has also stopped.
    if (name == "clFinish" || name == "vkQueueWaitIdle")
      forward(real, args...);
    if constexpr (std::is_pointer_v<Result>) {
      if (cl_int* code = std::get<sizeof...(Args) - 1>(std::tie(args...)))
        *code = theDouble().code;
      return nullptr;
    } else {
      return static_cast<Result>(theDouble().code);
    }
  }
};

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
