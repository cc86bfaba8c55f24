// A buffer's handles are the VkBuffer and VkDeviceMemory that kernels use and then, unless memory
// is unified, those of the CPU's copy.
#include "runtime/drivers/vulkan/device.h"

namespace wherry::runtime::gpu {

wherry_status VulkanDevice::createBuffer(size_t bytes, VkMemoryPropertyFlags needed,
                                         VkMemoryPropertyFlags wanted, uint64_t* handles,
                                         Report& report) {
  VkBufferCreateInfo info = {.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                             .size = bytes,
                             .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT |
                                      VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
                                      VK_BUFFER_USAGE_TRANSFER_DST_BIT};
  VkBuffer buffer = {};
  VkResult result = vk_.CreateBuffer(device_, &info, nullptr, &buffer);
  handles[0] = result == VK_SUCCESS ? keep(buffer) : 0;
  WHERRY_TRY(check(result, "vkCreateBuffer", report));

  VkMemoryRequirements requirements;
  vk_.GetBufferMemoryRequirements(device_, buffer, &requirements);
  auto firstWith = [&](VkMemoryPropertyFlags flags) {
    uint32_t type = 0;
    while (type < memory_.memoryTypeCount &&
           !(requirements.memoryTypeBits >> type & 1 &&
             (memory_.memoryTypes[type].propertyFlags & flags) == flags))
      ++type;
    return type;
  };
  VkMemoryAllocateInfo allocation = {.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                     .allocationSize = requirements.size,
                                     .memoryTypeIndex = firstWith(needed | wanted)};
  if (allocation.memoryTypeIndex == memory_.memoryTypeCount)
    allocation.memoryTypeIndex = firstWith(needed);
  if (allocation.memoryTypeIndex == memory_.memoryTypeCount ||
      requirements.size >
          memory_.memoryHeaps[memory_.memoryTypes[allocation.memoryTypeIndex].heapIndex].size)
    return exhausted("vkAllocateMemory", report);
  VkDeviceMemory memory = {};
  result = vk_.AllocateMemory(device_, &allocation, nullptr, &memory);
  handles[1] = result == VK_SUCCESS ? keep(memory) : 0;
  WHERRY_TRY(check(result, "vkAllocateMemory", report));
  WHERRY_VULKAN_TRY(BindBufferMemory, device_, buffer, memory, 0);
  return WHERRY_OK;
}

void VulkanDevice::destroyBuffer(uint64_t* handles) {
  if (handles[0])
    vk_.DestroyBuffer(device_, handle<VkBuffer>(handles[0]), nullptr);
  if (handles[1])
    vk_.FreeMemory(device_, handle<VkDeviceMemory>(handles[1]), nullptr);
  handles[0] = handles[1] = 0;
}

wherry_status VulkanDevice::allocate(Buffer& buffer, const void* contents, Report& report) {
  constexpr VkMemoryPropertyFlags kLocal = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
  uint64_t* visible = buffer.handles + (unified_ ? 0 : 2);
  if (!unified_)
    WHERRY_TRY(createBuffer(buffer.bytes, 0, kLocal, buffer.handles, report));
  // The CPU reads uncached memory very slowly, but never reads weights back.
  VkMemoryPropertyFlags cached = contents ? 0 : VK_MEMORY_PROPERTY_HOST_CACHED_BIT;
  WHERRY_TRY(createBuffer(
      buffer.bytes, VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT,
      cached | (unified_ ? kLocal : 0), visible, report));
  void* host = nullptr;
  WHERRY_VULKAN_TRY(MapMemory, device_, handle<VkDeviceMemory>(visible[1]), 0, VK_WHOLE_SIZE, 0,
                    &host);
  if (!contents) {
    buffer.host = static_cast<char*>(host);
    return WHERRY_OK;
  }
  __builtin_memcpy(host, contents, buffer.bytes);
  WHERRY_TRY(transfer(buffer, 0, buffer.bytes, /*toDevice=*/true, report));
  destroyBuffer(buffer.handles + 2);
  return WHERRY_OK;
}

void VulkanDevice::free(Buffer& buffer) {
  destroyBuffer(buffer.handles);
  destroyBuffer(buffer.handles + 2);
}

wherry_status VulkanDevice::transfer(Buffer& buffer, size_t offset, size_t bytes, bool toDevice,
                                     Report& report) {
  if (unified_)
    return WHERRY_OK;
  WHERRY_TRY(begin(copies_, report));
  VkBufferCopy region = {offset, offset, bytes};
  vk_.CmdCopyBuffer(copies_, handle<VkBuffer>(buffer.handles[toDevice ? 2 : 0]),
                    handle<VkBuffer>(buffer.handles[toDevice ? 0 : 2]), 1, &region);
  barrier(copies_);
  WHERRY_VULKAN_TRY(EndCommandBuffer, copies_);
  return execute(copies_, report);
}

} // namespace wherry::runtime::gpu
