// Which of abi.h's features a device has, and opening it with those enabled.
#include "runtime/drivers/vulkan/device.h"

namespace wherry::runtime::gpu {
namespace {

// VK_KHR_cooperative_matrix is newer than the headers of the oldest system that builds this.
constexpr int32_t kMatrixFeaturesType = 1000506000, kMatrixShapeType = 1000506001;

struct MatrixFeatures {
  int32_t sType;
  void* pNext;
  VkBool32 cooperativeMatrix, robustAccess;
};

struct MatrixShape {
  enum : int32_t { kFloat16 = 0, kFloat32 = 1, kSubgroupScope = 3 };
  int32_t sType;
  void* pNext;
  uint32_t m, n, k;
  int32_t a, b, c, result;
  VkBool32 saturates;
  int32_t scope;
};

enum Extension {
  kHalves,
  kFloatControls,
  kDot,
  kSizeControl,
  kMemoryModel,
  kMatrices,
  kExtensions
};

constexpr struct {
  const char* name;
  /// The version of which it became a part.
  uint32_t core;
} kKnown[kExtensions] = {{VK_KHR_SHADER_FLOAT16_INT8_EXTENSION_NAME, VK_API_VERSION_1_2},
                         {VK_KHR_SHADER_FLOAT_CONTROLS_EXTENSION_NAME, VK_API_VERSION_1_2},
                         {VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME, VK_API_VERSION_1_3},
                         {VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME, VK_API_VERSION_1_3},
                         {VK_KHR_VULKAN_MEMORY_MODEL_EXTENSION_NAME, VK_API_VERSION_1_2},
                         {"VK_KHR_cooperative_matrix", UINT32_MAX}};

/// Puts a structure at the head of a chain.
template <typename Structure>
void chain(void*& head, Structure& structure) {
  structure.pNext = head;
  head = &structure;
}

} // namespace

/// The structures that the device fills in are those that enable what it has.
struct VulkanDevice::Features {
  bool has[kExtensions] = {};
  const char* names[kExtensions] = {};
  uint32_t nameCount = 0;

  VkPhysicalDeviceFeatures2 all = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2};
  VkPhysicalDevice16BitStorageFeatures storage = {
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_16BIT_STORAGE_FEATURES};
  VkPhysicalDeviceShaderFloat16Int8Features halves = {
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_FLOAT16_INT8_FEATURES};
  VkPhysicalDeviceShaderIntegerDotProductFeatures dot = {
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES};
  VkPhysicalDeviceSubgroupSizeControlFeatures sizes = {
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES};
  VkPhysicalDeviceVulkanMemoryModelFeatures model = {
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_MEMORY_MODEL_FEATURES};
  MatrixFeatures matrices = {kMatrixFeaturesType};
};

// An older validation layer takes the extension's structures for a mistake.
bool VulkanDevice::layerKnowsMatrices() const {
  auto list = reinterpret_cast<PFN_vkEnumerateInstanceLayerProperties>(
      find_(nullptr, "vkEnumerateInstanceLayerProperties"));
  VkLayerProperties layers[32];
  uint32_t count = 32;
  if (!validates || !list || list(&count, layers) < 0)
    return !validates;
  for (uint32_t at = 0; at < count; ++at)
    if (equal(layers[at].layerName, kValidationLayer))
      return layers[at].specVersion >= VK_MAKE_API_VERSION(0, 1, 3, 255);
  return false;
}

void VulkanDevice::findExtensions(VkPhysicalDevice physical, uint32_t version,
                                  Features& features) const {
  uint32_t count = 0;
  vk_.EnumerateDeviceExtensionProperties(physical, nullptr, &count, nullptr);
  size_t bytes = count * sizeof(VkExtensionProperties);
  auto* listed = static_cast<VkExtensionProperties*>(platform::allocatePages(bytes));
  if (!listed || vk_.EnumerateDeviceExtensionProperties(physical, nullptr, &count, listed) < 0)
    count = 0;
  size_t usable = layerKnowsMatrices() ? kExtensions : kMatrices;
  for (size_t known = 0; known < usable; ++known) {
    bool& has = features.has[known] = version >= kKnown[known].core;
    for (uint32_t at = 0; at < count && !has; ++at) {
      has = equal(listed[at].extensionName, kKnown[known].name);
      if (has)
        features.names[features.nameCount++] = kKnown[known].name;
    }
  }
  platform::freePages(listed, bytes);
}

uint32_t VulkanDevice::findMatrixSides(VkPhysicalDevice physical) const {
  using List = VkResult(VKAPI_PTR*)(VkPhysicalDevice, uint32_t*, MatrixShape*);
  auto list =
      reinterpret_cast<List>(find_(instance_, "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR"));
  MatrixShape shapes[64];
  for (MatrixShape& shape : shapes)
    shape = {kMatrixShapeType};
  uint32_t count = 64, sides = 0;
  if (!list || list(physical, &count, shapes) < 0)
    return 0;
  for (const MatrixShape* it = shapes; it != shapes + count; ++it)
    if (it->m == it->n && it->n == it->k && it->a == it->kFloat16 && it->b == it->kFloat16 &&
        it->c == it->kFloat32 && it->result == it->kFloat32 && !it->saturates &&
        it->scope == it->kSubgroupScope && (it->m == 8 || it->m == 16 || it->m == 32))
      sides |= it->m;
  return sides;
}

void VulkanDevice::findFeatures(VkPhysicalDevice physical, uint32_t version, Facts& facts,
                                Features& features) const {
  auto askFeatures = reinterpret_cast<PFN_vkGetPhysicalDeviceFeatures2>(
      find_(instance_, "vkGetPhysicalDeviceFeatures2"));
  auto askProperties = reinterpret_cast<PFN_vkGetPhysicalDeviceProperties2>(
      find_(instance_, "vkGetPhysicalDeviceProperties2"));
  if (version < VK_API_VERSION_1_1 || !askFeatures || !askProperties)
    return;
  findExtensions(physical, version, features);

  VkPhysicalDeviceProperties2 properties = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2};
  VkPhysicalDeviceMaintenance3Properties limits = {
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_3_PROPERTIES,
      .maxMemoryAllocationSize = facts.largestBuffer};
  VkPhysicalDeviceSubgroupProperties subgroups = {
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES};
  VkPhysicalDeviceFloatControlsProperties floats = {
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FLOAT_CONTROLS_PROPERTIES};
  VkPhysicalDeviceShaderIntegerDotProductProperties dot = {
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_PROPERTIES};
  VkPhysicalDeviceSubgroupSizeControlProperties sizes = {
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES};
  chain(properties.pNext, limits);
  chain(properties.pNext, subgroups);
  chain(features.all.pNext, features.storage);
  auto chainIf = [&](Extension extension, void*& head, auto& structure) {
    if (features.has[extension])
      chain(head, structure);
  };
  chainIf(kFloatControls, properties.pNext, floats);
  chainIf(kDot, properties.pNext, dot);
  chainIf(kSizeControl, properties.pNext, sizes);
  chainIf(kHalves, features.all.pNext, features.halves);
  chainIf(kDot, features.all.pNext, features.dot);
  chainIf(kSizeControl, features.all.pNext, features.sizes);
  chainIf(kMemoryModel, features.all.pNext, features.model);
  chainIf(kMatrices, features.all.pNext, features.matrices);
  askProperties(physical, &properties);
  askFeatures(physical, &features.all);

  facts.largestBuffer =
      limits.maxMemoryAllocationSize < INT32_MAX ? limits.maxMemoryAllocationSize : INT32_MAX;
  // Sums in float16 keep to their error bounds only if they round to nearest and can overflow.
  bool hasHalves = features.halves.shaderFloat16 && features.storage.storageBuffer16BitAccess &&
                   floats.shaderRoundingModeRTEFloat16 &&
                   floats.shaderSignedZeroInfNanPreserveFloat16;
  // Unless its size is pinned, a subgroup may be smaller than the device says: Intel's often is.
  constexpr VkSubgroupFeatureFlags kOperations =
      VK_SUBGROUP_FEATURE_BASIC_BIT | VK_SUBGROUP_FEATURE_SHUFFLE_BIT;
  bool hasSubgroups = features.sizes.subgroupSizeControl && features.sizes.computeFullSubgroups &&
                      subgroups.supportedStages & VK_SHADER_STAGE_COMPUTE_BIT &&
                      (subgroups.supportedOperations & kOperations) == kOperations &&
                      subgroups.subgroupSize >= 4 &&
                      (sizes.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT ||
                       sizes.minSubgroupSize == sizes.maxSubgroupSize);
  facts.usualSubgroup = subgroups.subgroupSize;
  facts.subgroupSizes = 2 * sizes.maxSubgroupSize - sizes.minSubgroupSize;
  // With that memory model, the atomics of other kernels need the device's scope.
  if (hasHalves && hasSubgroups && features.matrices.cooperativeMatrix &&
      features.model.vulkanMemoryModel && features.model.vulkanMemoryModelDeviceScope)
    facts.matrixSides = findMatrixSides(physical);
  facts.features |= (hasHalves ? WHERRY_GPU_FLOAT16 : 0) |
                    (features.dot.shaderIntegerDotProduct ? WHERRY_GPU_DOT : 0) |
                    (hasSubgroups ? WHERRY_GPU_SUBGROUPS : 0) |
                    (facts.matrixSides ? WHERRY_GPU_MATRICES : 0);
  // Vulkan 1.3 has every device take a dot product, if only by spelling it out.
  if (!dot.integerDotProduct4x8BitPackedSignedAccelerated && facts.kind != Kind::Software)
    facts.emulated |= WHERRY_GPU_DOT;

  features.matrices.robustAccess = VK_FALSE;
  if (!facts.matrixSides)
    features.matrices.cooperativeMatrix = features.model.vulkanMemoryModel =
        features.model.vulkanMemoryModelDeviceScope = VK_FALSE;
  features.model.vulkanMemoryModelAvailabilityVisibilityChains = VK_FALSE;
}

void VulkanDevice::findFeatures(VkPhysicalDevice physical, uint32_t version, Facts& facts) const {
  Features ignored;
  findFeatures(physical, version, facts, ignored);
}

wherry_status VulkanDevice::createDevice(uint32_t version, Report& report) {
  Features features;
  Facts again = facts();
  again.features = WHERRY_GPU_IMAGES;
  findFeatures(physical_[chosen], version, again, features);
  found[chosen].features &= again.features;

  static constexpr float kPriority = 1;
  VkDeviceQueueCreateInfo queue = {.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                   .queueFamilyIndex = families_[chosen],
                                   .queueCount = 1,
                                   .pQueuePriorities = &kPriority};
  VkPhysicalDeviceFeatures core = {.shaderInt64 = facts().int64};
  VkDeviceCreateInfo device = {.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                               .pNext = features.all.pNext,
                               .queueCreateInfoCount = 1,
                               .pQueueCreateInfos = &queue,
                               .enabledExtensionCount = features.nameCount,
                               .ppEnabledExtensionNames = features.names,
                               .pEnabledFeatures = &core};
  WHERRY_VULKAN_TRY(CreateDevice, physical_[chosen], &device, nullptr, &device_);
  return WHERRY_OK;
}

} // namespace wherry::runtime::gpu
