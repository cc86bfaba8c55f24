// Vulkan 1.0, with no extension but that which carries the validation layer's messages. Where there
// is 1.1, it is asked how large a buffer may be.
#pragma once

#include "runtime/drivers/gpu/device.h"

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

// clang-format off
#define WHERRY_VULKAN_FUNCTIONS(F)                                                                 \
  F(DestroyInstance) F(AllocateCommandBuffers) F(AllocateDescriptorSets) F(AllocateMemory)         \
  F(BeginCommandBuffer) F(BindBufferMemory) F(CmdBindDescriptorSets) F(CmdBindPipeline)            \
  F(CmdCopyBuffer) F(CmdDispatch) F(CmdPipelineBarrier) F(CmdPushConstants) F(CmdResetQueryPool)   \
  F(CmdWriteTimestamp) F(CreateBuffer) F(CreateCommandPool) F(CreateComputePipelines)              \
  F(CreateDescriptorPool) F(CreateDescriptorSetLayout) F(CreateDevice) F(CreateFence)              \
  F(CreatePipelineCache) F(CreatePipelineLayout) F(CreateQueryPool) F(CreateShaderModule)          \
  F(DestroyBuffer) F(DestroyCommandPool) F(DestroyDescriptorPool) F(DestroyDescriptorSetLayout)    \
  F(DestroyDevice) F(DestroyFence) F(DestroyPipeline) F(DestroyPipelineCache)                      \
  F(DestroyPipelineLayout) F(DestroyQueryPool) F(DestroyShaderModule) F(DeviceWaitIdle)            \
  F(EndCommandBuffer) F(EnumeratePhysicalDevices) F(FreeCommandBuffers) F(FreeMemory)              \
  F(GetBufferMemoryRequirements) F(GetDeviceQueue) F(GetPhysicalDeviceFeatures)                    \
  F(GetPhysicalDeviceMemoryProperties) F(GetPhysicalDeviceProperties)                              \
  F(GetPhysicalDeviceQueueFamilyProperties) F(GetPipelineCacheData) F(GetQueryPoolResults)         \
  F(MapMemory) F(QueueSubmit) F(ResetFences) F(UpdateDescriptorSets) F(WaitForFences)
// clang-format on

namespace wherry::runtime::gpu {

class VulkanDevice final : public Device {
public:
  // setup.cpp
  void probe(void* library, bool validate, Text& why) override;
  wherry_status start(Report& report) override;
  void close() override;

  // memory.cpp
  wherry_status allocate(Buffer& buffer, const void* contents, Report& report) override;
  void free(Buffer& buffer) override;
  wherry_status transfer(Buffer& buffer, size_t offset, size_t bytes, bool toDevice,
                         Report& report) override;

  // commands.cpp
  wherry_status build(Program& program, DiskCache& cache, Report& report) override;
  void discard(Program& program) override;
  wherry_status record(const Program& program, Batch& batch, Report& report) override;
  void forget(Batch& batch) override;
  wherry_status submit(const Program& program, const Batch& batch, uint64_t* times,
                       Report& report) override;

private:
  struct Functions {
#define WHERRY_DECLARE(name) PFN_vk##name name;
    WHERRY_VULKAN_FUNCTIONS(WHERRY_DECLARE)
#undef WHERRY_DECLARE
  };

  bool createInstance(bool validate, Text& why);
  uint32_t largestBuffer(VkPhysicalDevice physical, uint32_t version) const;
  void describe(VkPhysicalDevice physical);
  wherry_status createLayouts(Report& report);
  /// Also fails if the validation layer has complained.
  wherry_status check(VkResult result, const char* call, Report& report);
  static VKAPI_ATTR VkBool32 VKAPI_CALL complain(VkDebugUtilsMessageSeverityFlagBitsEXT,
                                                 VkDebugUtilsMessageTypeFlagsEXT,
                                                 const VkDebugUtilsMessengerCallbackDataEXT* data,
                                                 void* device);

  /// A buffer and its memory, of the first type that has `needed`, and `wanted` too if one has.
  wherry_status createBuffer(size_t bytes, VkMemoryPropertyFlags needed,
                             VkMemoryPropertyFlags wanted, uint64_t* handles, Report& report);
  void destroyBuffer(uint64_t* handles);

  wherry_status createPipeline(Program& program, size_t number, Report& report);
  void saveCache(VkPipelineCache pipelines, DiskCache& cache);
  wherry_status recordLaunch(const Program& program, const Batch& batch, const Launch& launch,
                             Report& report);
  wherry_status allocateCommands(VkCommandBuffer& commands, Report& report);
  wherry_status begin(VkCommandBuffer commands, Report& report);
  /// Makes all earlier writes visible to kernels, to copies and to the CPU.
  void barrier(VkCommandBuffer commands);
  wherry_status execute(VkCommandBuffer commands, Report& report);

  PFN_vkGetInstanceProcAddr find_ = nullptr;
  Functions vk_ = {};
  VkInstance instance_ = {};
  uint32_t version_ = VK_API_VERSION_1_0;
  VkDebugUtilsMessengerEXT messenger_ = {};
  char complaint_[800] = {};

  VkPhysicalDevice physical_[kMaxFound] = {};
  uint32_t families_[kMaxFound] = {}, clockBits_[kMaxFound] = {};
  VkPhysicalDeviceMemoryProperties memory_ = {};
  bool unified_ = false;
  /// Nanoseconds in 256 ticks of the clock.
  uint64_t period_ = 0;

  VkDevice device_ = {};
  VkQueue queue_ = {};
  VkCommandPool pool_ = {};
  VkCommandBuffer copies_ = {};
  VkFence fence_ = {};
  /// By the number of bindings, less one.
  VkDescriptorSetLayout setLayouts_[WHERRY_GPU_MAX_BINDINGS] = {};
  VkPipelineLayout layouts_[WHERRY_GPU_MAX_BINDINGS] = {};
};

/// Calls vkNAME, and returns from the caller if that fails.
#define WHERRY_VULKAN_TRY(name, ...) WHERRY_TRY(check(vk_.name(__VA_ARGS__), "vk" #name, report))

} // namespace wherry::runtime::gpu
