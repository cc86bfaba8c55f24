// Vulkan 1.0. From 1.1 on, a device is also asked how large a buffer may be, and for the features
// of abi.h, each as an extension or as part of its version.
#pragma once

#include "runtime/drivers/gpu/device.h"

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

// clang-format off
#define WHERRY_VULKAN_FUNCTIONS(F)                                                                 \
  F(DestroyInstance) F(AllocateCommandBuffers) F(AllocateDescriptorSets) F(AllocateMemory)         \
  F(BeginCommandBuffer) F(BindBufferMemory) F(CmdBindDescriptorSets) F(CmdBindPipeline)            \
  F(CmdCopyBuffer) F(CmdDispatch) F(CmdFillBuffer) F(CmdPipelineBarrier) F(CmdPushConstants)       \
  F(CmdResetQueryPool) F(CmdWriteTimestamp) F(CreateBuffer) F(CreateBufferView)                    \
  F(CreateCommandPool) F(CreateComputePipelines) F(CreateDescriptorPool)                           \
  F(CreateDescriptorSetLayout) F(CreateDevice) F(CreatePipelineCache) F(CreatePipelineLayout)      \
  F(CreateQueryPool) F(CreateShaderModule) F(DestroyBuffer) F(DestroyBufferView)                   \
  F(DestroyCommandPool) F(DestroyDescriptorPool) F(DestroyDescriptorSetLayout) F(DestroyDevice)    \
  F(DestroyPipeline) F(DestroyPipelineCache) F(DestroyPipelineLayout) F(DestroyQueryPool)          \
  F(DestroyShaderModule) F(DeviceWaitIdle) F(EndCommandBuffer)                                     \
  F(EnumerateDeviceExtensionProperties) F(EnumeratePhysicalDevices) F(FlushMappedMemoryRanges)     \
  F(FreeCommandBuffers) F(FreeMemory) F(GetBufferMemoryRequirements) F(GetDeviceQueue)             \
  F(GetPhysicalDeviceFeatures) F(GetPhysicalDeviceMemoryProperties) F(GetPhysicalDeviceProperties) \
  F(GetPhysicalDeviceQueueFamilyProperties) F(GetPipelineCacheData) F(GetQueryPoolResults)         \
  F(InvalidateMappedMemoryRanges) F(MapMemory) F(QueueSubmit) F(QueueWaitIdle)                     \
  F(UpdateDescriptorSets)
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
  wherry_status handOver(Buffer& buffer, Report& report) override;
  wherry_status copy(Buffer& buffer, size_t offset, size_t bytes, bool toDevice,
                     Report& report) override;
  wherry_status wait(Report& report) override;

  // commands.cpp
  wherry_status build(Program& program, DiskCache& cache, Report& report) override;
  void discard(Program& program) override;
  wherry_status record(const Program& program, Batch& batch, Report& report) override;
  void forget(Batch& batch) override;
  wherry_status submit(const Program& program, Batch& batch, uint64_t* times,
                       Report& report) override;
  wherry_status retire(Batch& batch, uint64_t* times, Report& report) override;

private:
  static constexpr const char* kValidationLayer = "VK_LAYER_KHRONOS_validation";

  struct Functions {
#define WHERRY_DECLARE(name) PFN_vk##name name;
    WHERRY_VULKAN_FUNCTIONS(WHERRY_DECLARE)
#undef WHERRY_DECLARE
  };

  // features.cpp
  struct Features;
  /// Fills in what Vulkan 1.0 cannot tell, and what to enable for it.
  void findFeatures(VkPhysicalDevice physical, uint32_t version, Facts& facts,
                    Features& features) const;
  void findFeatures(VkPhysicalDevice physical, uint32_t version, Facts& facts) const;
  bool layerKnowsMatrices() const;
  void findExtensions(VkPhysicalDevice physical, uint32_t version, Features& features) const;
  uint32_t findMatrixSides(VkPhysicalDevice physical) const;
  wherry_status createDevice(uint32_t version, Report& report);

  bool createInstance(bool validate, Text& why);
  void describe(VkPhysicalDevice physical);
  wherry_status createLayouts(Report& report);
  /// Also fails if the validation layer has complained.
  wherry_status check(VkResult result, const char* call, Report& report);
  static VKAPI_ATTR VkBool32 VKAPI_CALL complain(VkDebugUtilsMessageSeverityFlagBitsEXT,
                                                 VkDebugUtilsMessageTypeFlagsEXT,
                                                 const VkDebugUtilsMessengerCallbackDataEXT* data,
                                                 void* device);

  /// What a memory type must have and, in order, what it should.
  struct Wishes {
    VkMemoryPropertyFlags needed, wanted[3];
  };
  /// The best of `types`, or VK_MAX_MEMORY_TYPES.
  uint32_t bestType(uint32_t types, const Wishes& wishes) const;
  /// A bit for each type through which the CPU may see such a buffer.
  uint32_t typesForView(Use use) const;
  bool canBeInPlace(Use use) const;
  /// A buffer and its memory, of the best of `types` that has room. `flags` are that type's.
  wherry_status createBuffer(size_t bytes, uint32_t types, const Wishes& wishes, uint64_t* handles,
                             VkMemoryPropertyFlags& flags, Report& report);
  wherry_status createView(Buffer& buffer, const Wishes& wishes, Report& report);
  wherry_status createMarks(Report& report);
  wherry_status createImages(Program& program, Report& report);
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
  /// Submits the copies that have been recorded, if there are any.
  wherry_status startCopies(Report& report);
  wherry_status waitUntilIdle(Report& report);
  volatile uint32_t& markOf(const Batch& batch) const;

  PFN_vkGetInstanceProcAddr find_ = nullptr;
  Functions vk_ = {};
  VkInstance instance_ = {};
  uint32_t version_ = VK_API_VERSION_1_0;
  VkDebugUtilsMessengerEXT messenger_ = {};
  char complaint_[800] = {};

  VkPhysicalDevice physical_[kMaxFound] = {};
  uint32_t families_[kMaxFound] = {}, clockBits_[kMaxFound] = {};
  VkPhysicalDeviceMemoryProperties memory_ = {};
  VkDeviceSize atomBytes_ = 0;
  /// Nanoseconds in 256 ticks of the clock.
  uint64_t period_ = 0;

  VkDevice device_ = {};
  VkQueue queue_ = {};
  VkCommandPool pool_ = {};
  /// Copies that follow one another share one of these. A wait frees them all.
  static constexpr size_t kCopyLists = 4;
  VkCommandBuffer copies_[kCopyLists] = {};
  size_t copyListsUsed_ = 0;
  bool recordingCopies_ = false;
  /// Once a device is lost it tells nothing of what had ended, so each batch sets a word here.
  static constexpr size_t kMarks = 1024;
  Buffer marks_ = {};
  size_t recorded_ = 0;
  /// Without images and with them, by the number of bindings less one.
  VkDescriptorSetLayout setLayouts_[2][WHERRY_GPU_MAX_BINDINGS] = {};
  VkPipelineLayout layouts_[2][WHERRY_GPU_MAX_BINDINGS] = {};
};

/// Calls vkNAME, and returns from the caller if that fails.
#define WHERRY_VULKAN_TRY(name, ...) WHERRY_TRY(check(vk_.name(__VA_ARGS__), "vk" #name, report))

} // namespace wherry::runtime::gpu
