// A buffer's handles are the VkBuffer and VkDeviceMemory that kernels use and then, if the CPU's
// view is apart, those of the view.
//
// The CPU reads uncached memory some forty times slower, so a view is cached wherever the device
// has such a type, even one that is not coherent. That is flushed and invalidated whole, which
// suits any nonCoherentAtomSize, and leaves behind no line that a layer on the CPU used as scratch.
#include "runtime/drivers/vulkan/device.h"

namespace wherry::runtime::gpu {
namespace {

constexpr VkMemoryPropertyFlags kLocal = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT,
                                kVisible = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT,
                                kCoherent = VK_MEMORY_PROPERTY_HOST_COHERENT_BIT,
                                kCached = VK_MEMORY_PROPERTY_HOST_CACHED_BIT;
constexpr uint32_t kNone = VK_MAX_MEMORY_TYPES;

VkMappedMemoryRange viewOf(const Buffer& buffer) {
  return {.sType = VK_STRUCTURE_TYPE_MAPPED_MEMORY_RANGE,
          .memory = handle<VkDeviceMemory>(buffer.handles[buffer.apart ? 3 : 1]),
          .size = VK_WHOLE_SIZE};
}

} // namespace

uint32_t VulkanDevice::bestType(uint32_t types, const Wishes& wishes) const {
  uint32_t best = kNone, bestRank = 0;
  for (uint32_t type = 0; type < memory_.memoryTypeCount; ++type) {
    VkMemoryPropertyFlags flags = memory_.memoryTypes[type].propertyFlags;
    // The other kinds are for attachments, protected content or debugging.
    if (!(types >> type & 1) || (flags & wishes.needed) != wishes.needed ||
        flags & ~(kLocal | kVisible | kCoherent | kCached))
      continue;
    uint32_t rank = 1;
    for (VkMemoryPropertyFlags wanted : wishes.wanted)
      rank = 2 * rank + ((flags & wanted) != 0);
    // Of two that serve alike, the device lists the plainer or the faster first.
    if (rank > bestRank) {
      best = type;
      bestRank = rank;
    }
  }
  return best;
}

// In an arena, the CPU may write one tensor while the device writes the next.
uint32_t VulkanDevice::typesForView(Use use) const {
  uint32_t types = UINT32_MAX;
  if (use == Use::Working && atomBytes_ > WHERRY_ARENA_ALIGN)
    for (uint32_t type = 0; type < memory_.memoryTypeCount; ++type)
      if (!(memory_.memoryTypes[type].propertyFlags & kCoherent))
        types &= ~(1U << type);
  return types;
}

bool VulkanDevice::canBeInPlace(Use use) const {
  // A card of its own may let the CPU reach its memory, but only across the bus.
  if (facts().kind == Kind::Discrete)
    return false;
  // An AMD APU's cached memory is not the GPU's own, which kernels should work in.
  auto has = [&](VkMemoryPropertyFlags flags) {
    return bestType(typesForView(use), {flags}) != kNone;
  };
  return use != Use::Working || has(kVisible | kCached | kLocal) || !has(kVisible | kCached);
}

wherry_status VulkanDevice::createBuffer(size_t bytes, uint32_t types, const Wishes& wishes,
                                         uint64_t* handles, VkMemoryPropertyFlags& flags,
                                         Report& report) {
  VkBufferCreateInfo info = {
      .sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
      .size = bytes,
      .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_UNIFORM_TEXEL_BUFFER_BIT |
               VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT};
  VkBuffer buffer = {};
  VkResult result = vk_.CreateBuffer(device_, &info, nullptr, &buffer);
  handles[0] = result == VK_SUCCESS ? keep(buffer) : 0;
  WHERRY_TRY(check(result, "vkCreateBuffer", report));

  VkMemoryRequirements requirements;
  vk_.GetBufferMemoryRequirements(device_, buffer, &requirements);
  types &= requirements.memoryTypeBits;
  VkMemoryAllocateInfo allocation = {.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                     .allocationSize = requirements.size};
  VkDeviceMemory memory = {};
  result = VK_ERROR_OUT_OF_DEVICE_MEMORY;
  // An APU's own heap is small, and the system's serves when that is full.
  while (result == VK_ERROR_OUT_OF_DEVICE_MEMORY &&
         (allocation.memoryTypeIndex = bestType(types, wishes)) != kNone) {
    const VkMemoryType& chosenType = memory_.memoryTypes[allocation.memoryTypeIndex];
    flags = chosenType.propertyFlags;
    if (requirements.size <= memory_.memoryHeaps[chosenType.heapIndex].size)
      result = vk_.AllocateMemory(device_, &allocation, nullptr, &memory);
    for (uint32_t type = 0; type < memory_.memoryTypeCount; ++type)
      if (memory_.memoryTypes[type].heapIndex == chosenType.heapIndex)
        types &= ~(1U << type);
  }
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

wherry_status VulkanDevice::createView(Buffer& buffer, const Wishes& wishes, Report& report) {
  VkMemoryPropertyFlags flags = 0;
  WHERRY_TRY(createBuffer(buffer.bytes, typesForView(buffer.use), wishes,
                          buffer.handles + (buffer.apart ? 2 : 0), flags, report));
  buffer.coherent = flags & kCoherent;
  void* host = nullptr;
  WHERRY_VULKAN_TRY(MapMemory, device_, viewOf(buffer).memory, 0, VK_WHOLE_SIZE, 0, &host);
  buffer.host = static_cast<char*>(host);
  return WHERRY_OK;
}

wherry_status VulkanDevice::createMarks(Report& report) {
  marks_ = {.bytes = kMarks * sizeof(uint32_t), .use = Use::Shared};
  return createView(marks_, {kVisible | kCoherent}, report);
}

wherry_status VulkanDevice::allocate(Buffer& buffer, const void* contents, Report& report) {
  buffer.apart = !canBeInPlace(buffer.use);
  if (VkMemoryPropertyFlags flags = 0; buffer.apart)
    WHERRY_TRY(createBuffer(buffer.bytes, UINT32_MAX,
                            {facts().kind == Kind::Discrete ? kLocal : 0, {kLocal}}, buffer.handles,
                            flags, report));
  // The CPU never reads weights back.
  WHERRY_TRY(createView(
      buffer, {kVisible, {contents ? 0 : kCached, buffer.apart ? 0 : kLocal, kCoherent}}, report));
  if (!contents)
    return WHERRY_OK;
  __builtin_memcpy(buffer.host, contents, buffer.bytes);
  buffer.host = nullptr;
  WHERRY_TRY(handOver(buffer, report));
  if (!buffer.apart)
    return WHERRY_OK;
  WHERRY_TRY(copy(buffer, 0, buffer.bytes, /*toDevice=*/true, report));
  WHERRY_TRY(waitUntilIdle(report));
  destroyBuffer(buffer.handles + 2);
  return WHERRY_OK;
}

void VulkanDevice::free(Buffer& buffer) {
  destroyBuffer(buffer.handles);
  destroyBuffer(buffer.handles + 2);
}

wherry_status VulkanDevice::handOver(Buffer& buffer, Report& report) {
  if (VkMappedMemoryRange view = viewOf(buffer); !buffer.coherent)
    WHERRY_VULKAN_TRY(FlushMappedMemoryRanges, device_, 1, &view);
  return WHERRY_OK;
}

wherry_status VulkanDevice::copy(Buffer& buffer, size_t offset, size_t bytes, bool toDevice,
                                 Report& report) {
  if (!recordingCopies_) {
    if (copyListsUsed_ == kCopyLists)
      WHERRY_TRY(waitUntilIdle(report));
    busy = true;
    WHERRY_TRY(begin(copies_[copyListsUsed_++], report));
    recordingCopies_ = true;
  }
  VkCommandBuffer commands = copies_[copyListsUsed_ - 1];
  VkBufferCopy region = {offset, offset, bytes};
  vk_.CmdCopyBuffer(commands, handle<VkBuffer>(buffer.handles[toDevice ? 2 : 0]),
                    handle<VkBuffer>(buffer.handles[toDevice ? 0 : 2]), 1, &region);
  barrier(commands);
  return WHERRY_OK;
}

// The list may hold another instance's copies, which nobody could be told to make again.
wherry_status VulkanDevice::startCopies(Report& report) {
  if (!recordingCopies_)
    return WHERRY_OK;
  recordingCopies_ = false;
  VkCommandBuffer commands = copies_[copyListsUsed_ - 1];
  wherry_status status = check(vk_.EndCommandBuffer(commands), "vkEndCommandBuffer", report);
  status = status ? status : execute(commands, report);
  if (status != WHERRY_OK)
    __atomic_store_n(&lost, true, __ATOMIC_RELAXED);
  return status;
}

wherry_status VulkanDevice::waitUntilIdle(Report& report) {
  wherry_status status = startCopies(report);
  VkResult result = busy ? vk_.QueueWaitIdle(queue_) : VK_SUCCESS;
  // Nothing may be freed while the device may still be using it.
  if (result != VK_SUCCESS)
    vk_.DeviceWaitIdle(device_);
  busy = false;
  copyListsUsed_ = 0;
  return status ? status : check(result, "vkQueueWaitIdle", report);
}

wherry_status VulkanDevice::wait(Report& report) {
  WHERRY_TRY(waitUntilIdle(report));
  for (Buffer* buffer = buffers; buffer; buffer = buffer->next) {
    if (!buffer->isDue())
      continue;
    // The module's code has been keeping its books in the arena.
    if (buffer->use == Use::Working)
      WHERRY_TRY(handOver(*buffer, report));
    if (VkMappedMemoryRange view = viewOf(*buffer); !buffer->coherent)
      WHERRY_VULKAN_TRY(InvalidateMappedMemoryRanges, device_, 1, &view);
    buffer->lent = buffer->wanted = false;
  }
  return WHERRY_OK;
}

wherry_status VulkanDevice::createImages(Program& program, Report& report) {
  constexpr VkFormat kFormats[kImages] = {
      VK_FORMAT_R32G32B32A32_SFLOAT, VK_FORMAT_R16G16B16A16_SFLOAT, VK_FORMAT_R32G32B32A32_UINT};
  for (size_t at = 0; at < kImages; ++at) {
    VkBufferViewCreateInfo info = {.sType = VK_STRUCTURE_TYPE_BUFFER_VIEW_CREATE_INFO,
                                   .buffer = handle<VkBuffer>(program.weights.handles[0]),
                                   .format = kFormats[at],
                                   .range = VkDeviceSize{texelsOf(program, at)} * kTexelBytes[at]};
    VkBufferView image = {};
    VkResult result = vk_.CreateBufferView(device_, &info, nullptr, &image);
    program.images[at] = result == VK_SUCCESS ? keep(image) : 0;
    WHERRY_TRY(check(result, "vkCreateBufferView", report));
  }
  return WHERRY_OK;
}

} // namespace wherry::runtime::gpu
