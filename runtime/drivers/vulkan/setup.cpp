// From the loader's library to an open device, and back.
#include "runtime/drivers/vulkan/device.h"

namespace wherry::runtime::gpu {
namespace {

const char* nameOf(VkResult result) {
  switch (result) {
  case VK_ERROR_OUT_OF_HOST_MEMORY: return "VK_ERROR_OUT_OF_HOST_MEMORY";
  case VK_ERROR_OUT_OF_DEVICE_MEMORY: return "VK_ERROR_OUT_OF_DEVICE_MEMORY";
  case VK_ERROR_INITIALIZATION_FAILED: return "VK_ERROR_INITIALIZATION_FAILED";
  case VK_ERROR_DEVICE_LOST: return "VK_ERROR_DEVICE_LOST";
  case VK_ERROR_MEMORY_MAP_FAILED: return "VK_ERROR_MEMORY_MAP_FAILED";
  case VK_ERROR_INCOMPATIBLE_DRIVER: return "VK_ERROR_INCOMPATIBLE_DRIVER";
  case VK_ERROR_TOO_MANY_OBJECTS: return "VK_ERROR_TOO_MANY_OBJECTS";
  default: return "an error";
  }
}

/// 256 times a float, without the float arithmetic that some of the runtime's targets lack.
uint64_t fixedPoint(const float& value) {
  uint32_t bits = 0;
  __builtin_memcpy(&bits, &value, sizeof bits);
  uint64_t digits = (bits & 0x7fffff) | 0x800000;
  int shift = static_cast<int>(bits >> 23) - 127 - 23 + 8;
  return shift < -24 || shift > 16 ? 0 : shift < 0 ? digits >> -shift : digits << shift;
}

uint32_t least(uint32_t a, uint32_t b) { return a < b ? a : b; }

} // namespace

const Api kVulkan = {.name = "vulkan",
                     .title = "Vulkan",
                     .dlpack = kDLVulkan,
                     .variable = "WHERRY_VULKAN_LIBRARY",
                     .onWindows = "vulkan-1.dll",
                     .onLinux = "libvulkan.so.1,libvulkan.so",
                     .onAndroid = "libvulkan.so",
                     .make = []() -> Device* { return create<VulkanDevice>(); }};

VkBool32 VulkanDevice::complain(VkDebugUtilsMessageSeverityFlagBitsEXT,
                                VkDebugUtilsMessageTypeFlagsEXT,
                                const VkDebugUtilsMessengerCallbackDataEXT* data, void* device) {
  auto& self = *static_cast<VulkanDevice*>(device);
  if (!self.complaint_[0])
    Text(self.complaint_).add(data->pMessage);
  // What is said while the device closes can reach no caller.
  platform::write(platform::kStandardError, data->pMessage, lengthOf(data->pMessage));
  platform::write(platform::kStandardError, "\n", 1);
  return VK_FALSE;
}

wherry_status VulkanDevice::check(VkResult result, const char* call, Report& report) {
  if (result == VK_ERROR_DEVICE_LOST)
    return wasLost(call, nameOf(result), result, report);
  if (result == VK_ERROR_OUT_OF_HOST_MEMORY || result == VK_ERROR_OUT_OF_DEVICE_MEMORY)
    return exhausted(call, report);
  if (result != VK_SUCCESS)
    return failed(call, nameOf(result), result, report);
  if (!complaint_[0])
    return WHERRY_OK;
  report.hint.add("this is a fault in Wherry or in the driver; please report it");
  report.message.add("Vulkan's validation layer says: ", complaint_);
  complaint_[0] = 0;
  return WHERRY_ERROR_DEVICE;
}

bool VulkanDevice::createInstance(bool validate, Text& why) {
  auto create = reinterpret_cast<PFN_vkCreateInstance>(find_(nullptr, "vkCreateInstance"));
  VkValidationFeatureEnableEXT races = VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT;
  VkValidationFeaturesEXT features = {.sType = VK_STRUCTURE_TYPE_VALIDATION_FEATURES_EXT,
                                      .enabledValidationFeatureCount = 1,
                                      .pEnabledValidationFeatures = &races};
  const char* extensions[] = {VK_EXT_DEBUG_UTILS_EXTENSION_NAME,
                              VK_EXT_VALIDATION_FEATURES_EXTENSION_NAME};
  // A loader that lacks this function refuses any version but 1.0.
  if (find_(nullptr, "vkEnumerateInstanceVersion"))
    version_ = VK_API_VERSION_1_3;
  VkApplicationInfo application = {
      .sType = VK_STRUCTURE_TYPE_APPLICATION_INFO, .pEngineName = "Wherry", .apiVersion = version_};
  VkInstanceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                               .pNext = validate ? &features : nullptr,
                               .pApplicationInfo = &application,
                               .enabledLayerCount = validate,
                               .ppEnabledLayerNames = &kValidationLayer,
                               .enabledExtensionCount = validate ? 2U : 0U,
                               .ppEnabledExtensionNames = extensions};
  VkResult result = create ? create(&info, nullptr, &instance_) : VK_ERROR_INITIALIZATION_FAILED;
  if (result == VK_SUCCESS)
    return true;
  instance_ = {};
  if (result == VK_ERROR_LAYER_NOT_PRESENT || result == VK_ERROR_EXTENSION_NOT_PRESENT)
    why.add("validation needs ", kValidationLayer,
            ": install vulkan-validationlayers, or put the layer in the app");
  else if (result == VK_ERROR_INCOMPATIBLE_DRIVER)
    why.add("it loads, but finds no driver");
  else
    why.add("vkCreateInstance gave ", nameOf(result), " (", result, ")");
  return false;
}

void VulkanDevice::describe(VkPhysicalDevice physical) {
  VkQueueFamilyProperties families[16];
  uint32_t familyCount = 16, family = 0;
  vk_.GetPhysicalDeviceQueueFamilyProperties(physical, &familyCount, families);
  while (family < familyCount && !(families[family].queueFlags & VK_QUEUE_COMPUTE_BIT))
    ++family;
  if (family == familyCount)
    return;
  VkPhysicalDeviceProperties properties;
  VkPhysicalDeviceFeatures features;
  vk_.GetPhysicalDeviceProperties(physical, &properties);
  vk_.GetPhysicalDeviceFeatures(physical, &features);
  const VkPhysicalDeviceLimits& limits = properties.limits;
  physical_[foundCount] = physical;
  families_[foundCount] = family;
  clockBits_[foundCount] = families[family].timestampValidBits;
  Facts& facts = found[foundCount++];
  facts = {
      .kind = properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU            ? Kind::Software
              : properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU ? Kind::Discrete
                                                                              : Kind::Integrated,
      .vendor = properties.vendorID,
      .int64 = features.shaderInt64 != 0,
      .features = WHERRY_GPU_IMAGES,
      .imageTexels = least(limits.maxTexelBufferElements, INT32_MAX),
      .groupSize = least(limits.maxComputeWorkGroupInvocations, limits.maxComputeWorkGroupSize[0]),
      .sharedBytes = limits.maxComputeSharedMemorySize,
      .bindings = least(limits.maxPerStageDescriptorStorageBuffers, WHERRY_GPU_MAX_BINDINGS),
      .range = least(limits.maxStorageBufferRange, INT32_MAX),
      .largestBuffer = 1 << 30,
      .lanes = 4,
      .identity = hashOf(properties.pipelineCacheUUID, VK_UUID_SIZE,
                         uint64_t{properties.deviceID} << 32 | properties.driverVersion)};
  Text(facts.name).add(properties.deviceName);
  findFeatures(physical, least(properties.apiVersion, version_), facts);
}

void VulkanDevice::probe(void* library, bool validate, Text& why) {
  find_ = reinterpret_cast<PFN_vkGetInstanceProcAddr>(
      platform::findSymbol(library, "vkGetInstanceProcAddr"));
  if (!find_) {
    why.add("it lacks vkGetInstanceProcAddr");
    return;
  }
  if (!createInstance(validate, why))
    return;
#define WHERRY_NAME(name) "vk" #name "\0"
  const char* name = WHERRY_VULKAN_FUNCTIONS(WHERRY_NAME);
#undef WHERRY_NAME
  for (char* slot = reinterpret_cast<char*>(&vk_); *name; name += lengthOf(name) + 1) {
    PFN_vkVoidFunction function = find_(instance_, name);
    if (!function) {
      why.add("it lacks ", name);
      return;
    }
    __builtin_memcpy(slot, static_cast<const void*>(&function), sizeof function);
    slot += sizeof function;
  }

  VkDebugUtilsMessengerCreateInfoEXT listener = {
      .sType = VK_STRUCTURE_TYPE_DEBUG_UTILS_MESSENGER_CREATE_INFO_EXT,
      .messageSeverity = VK_DEBUG_UTILS_MESSAGE_SEVERITY_WARNING_BIT_EXT |
                         VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT,
      .messageType = VK_DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT,
      .pfnUserCallback = complain,
      .pUserData = this};
  auto listen = reinterpret_cast<PFN_vkCreateDebugUtilsMessengerEXT>(
      validate ? find_(instance_, "vkCreateDebugUtilsMessengerEXT") : nullptr);
  if (validate && (!listen || listen(instance_, &listener, nullptr, &messenger_) != VK_SUCCESS)) {
    why.add("the validation layer has no way to report");
    return;
  }

  VkPhysicalDevice all[kMaxFound];
  uint32_t count = kMaxFound;
  if (vk_.EnumeratePhysicalDevices(instance_, &count, all) < 0)
    count = 0;
  for (uint32_t at = 0; at < count; ++at)
    describe(all[at]);
  if (foundCount == 0)
    why.add("it loads, but has no device that computes");
}

wherry_status VulkanDevice::createLayouts(Report& report) {
  VkDescriptorSetLayoutBinding bindings[kImages + WHERRY_GPU_MAX_BINDINGS];
  for (uint32_t at = 0; at < kImages; ++at)
    bindings[at] = {WHERRY_GPU_IMAGE_F32 + at, VK_DESCRIPTOR_TYPE_UNIFORM_TEXEL_BUFFER, 1,
                    VK_SHADER_STAGE_COMPUTE_BIT};
  VkPushConstantRange parameters = {VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof(Launch::parameters)};
  for (uint32_t last = 0; last < facts().bindings; ++last) {
    bindings[kImages + last] = {last, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1,
                                VK_SHADER_STAGE_COMPUTE_BIT};
    for (uint32_t images = 0; images < 2; ++images) {
      VkDescriptorSetLayoutCreateInfo set = {
          .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
          .bindingCount = last + 1 + images * kImages,
          .pBindings = images ? bindings : bindings + kImages};
      VkDescriptorSetLayout& made = setLayouts_[images][last];
      WHERRY_VULKAN_TRY(CreateDescriptorSetLayout, device_, &set, nullptr, &made);
      VkPipelineLayoutCreateInfo layout = {.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                           .setLayoutCount = 1,
                                           .pSetLayouts = &made,
                                           .pushConstantRangeCount = 1,
                                           .pPushConstantRanges = &parameters};
      WHERRY_VULKAN_TRY(CreatePipelineLayout, device_, &layout, nullptr, &layouts_[images][last]);
    }
  }
  return WHERRY_OK;
}

wherry_status VulkanDevice::start(Report& report) {
  VkPhysicalDeviceProperties properties;
  vk_.GetPhysicalDeviceProperties(physical_[chosen], &properties);
  vk_.GetPhysicalDeviceMemoryProperties(physical_[chosen], &memory_);
  period_ = fixedPoint(properties.limits.timestampPeriod);
  timestamps = clockBits_[chosen] != 0 && period_ != 0;
  windows = true;
  atomBytes_ = properties.limits.nonCoherentAtomSize;

  WHERRY_TRY(createDevice(least(properties.apiVersion, version_), report));
  vk_.GetDeviceQueue(device_, families_[chosen], 0, &queue_);
  VkCommandPoolCreateInfo pool = {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                  .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                                  .queueFamilyIndex = families_[chosen]};
  WHERRY_VULKAN_TRY(CreateCommandPool, device_, &pool, nullptr, &pool_);
  for (VkCommandBuffer& commands : copies_)
    WHERRY_TRY(allocateCommands(commands, report));
  WHERRY_TRY(createMarks(report));
  return createLayouts(report);
}

void VulkanDevice::close() {
  if (device_) {
    for (size_t images = 0; images < 2; ++images) {
      for (VkPipelineLayout layout : layouts_[images])
        if (layout)
          vk_.DestroyPipelineLayout(device_, layout, nullptr);
      for (VkDescriptorSetLayout layout : setLayouts_[images])
        if (layout)
          vk_.DestroyDescriptorSetLayout(device_, layout, nullptr);
    }
    for (VkCommandBuffer commands : copies_)
      if (commands)
        vk_.FreeCommandBuffers(device_, pool_, 1, &commands);
    free(marks_);
    if (pool_)
      vk_.DestroyCommandPool(device_, pool_, nullptr);
    vk_.DestroyDevice(device_, nullptr);
  }
  if (messenger_)
    reinterpret_cast<PFN_vkDestroyDebugUtilsMessengerEXT>(
        find_(instance_, "vkDestroyDebugUtilsMessengerEXT"))(instance_, messenger_, nullptr);
  if (vk_.DestroyInstance)
    vk_.DestroyInstance(instance_, nullptr);
  destroy(this);
}

} // namespace wherry::runtime::gpu
