// Pipelines and command buffers. Every command is followed by a barrier, so none needs one before.
#include "runtime/drivers/gpu/disk_cache.h"
#include "runtime/drivers/vulkan/device.h"

namespace wherry::runtime::gpu {
namespace {

/// A batch's handles.
enum { kCommands, kDescriptors, kQueries, kMark };

/// A SPIR-V module lists its capabilities straight after its header.
bool usesSubgroups(Bytes code) {
  constexpr uint32_t kHeaderBytes = 20, kOpCapability = 2 << 16 | 17, kGroupNonUniform = 61;
  for (size_t at = kHeaderBytes; code.read<uint32_t>(at) == kOpCapability; at += 8)
    if (code.read<uint32_t>(at + 4) == kGroupNonUniform)
      return true;
  return false;
}

} // namespace

wherry_status VulkanDevice::createPipeline(Program& program, size_t number, Report& report) {
  const wherry_gpu_kernel& kernel = program.kernel(number);
  VkShaderModuleCreateInfo code = {.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                   .codeSize = kernel.code_bytes,
                                   .pCode =
                                       reinterpret_cast<const uint32_t*>(program.at(kernel.code))};
  VkShaderModule shader = {};
  VkResult result = vk_.CreateShaderModule(device_, &code, nullptr, &shader);
  if (result != VK_SUCCESS)
    return check(result, "vkCreateShaderModule", report);
  VkComputePipelineCreateInfo info = {
      .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
      .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                .module = shader,
                .pName = "main"},
      .layout = layouts_[imagesOf(kernel) != 0][kernel.binding_count - 1]};
  VkPipelineShaderStageRequiredSubgroupSizeCreateInfo pinned = {
      VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO};
  // Any other kernel is best left to the driver, which on Intel's GPUs avoids spills by narrowing
  // it.
  if (program.table->features & WHERRY_GPU_SUBGROUPS &&
      usesSubgroups({program.at(kernel.code), kernel.code_bytes})) {
    pinned.requiredSubgroupSize = program.table->subgroup_size;
    info.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;
    info.stage.pNext = facts().subgroupSizes == pinned.requiredSubgroupSize ? nullptr : &pinned;
  }
  VkPipeline pipeline = {};
  result = vk_.CreateComputePipelines(device_, handle<VkPipelineCache>(program.whole), 1, &info,
                                      nullptr, &pipeline);
  program.kernels[number] = result == VK_SUCCESS ? keep(pipeline) : 0;
  vk_.DestroyShaderModule(device_, shader, nullptr);
  return check(result, "vkCreateComputePipelines", report);
}

void VulkanDevice::saveCache(VkPipelineCache pipelines, DiskCache& cache) {
  size_t room = 0;
  if (vk_.GetPipelineCacheData(device_, pipelines, &room, nullptr) != VK_SUCCESS)
    return;
  char* data = static_cast<char*>(platform::allocatePages(room));
  size_t bytes = room;
  if (data && vk_.GetPipelineCacheData(device_, pipelines, &bytes, data) == VK_SUCCESS)
    cache.save({data, bytes});
  platform::freePages(data, room);
}

wherry_status VulkanDevice::build(Program& program, DiskCache& cache, Report& report) {
  if (program.table->features & WHERRY_GPU_IMAGES)
    WHERRY_TRY(createImages(program, report));
  VkPipelineCacheCreateInfo info = {.sType = VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO,
                                    .initialDataSize = cache.contents().size,
                                    .pInitialData = cache.contents().data};
  VkPipelineCache pipelines = {};
  VkResult result = vk_.CreatePipelineCache(device_, &info, nullptr, &pipelines);
  program.whole = result == VK_SUCCESS ? keep(pipelines) : 0;
  // Pipelines can be made with no cache at all.
  if (info.pInitialData)
    WHERRY_TRY(check(result, "vkCreatePipelineCache", report));
  for (size_t number = 0; number < program.table->kernel_count; ++number)
    if (wherry_status status = createPipeline(program, number, report)) {
      report.message.add("\n  for the kernel of ",
                         Quoted{program.layerName(program.kernel(number).layer)});
      return status;
    }
  if (program.whole && cache.wantsContents())
    saveCache(pipelines, cache);
  return WHERRY_OK;
}

void VulkanDevice::discard(Program& program) {
  for (size_t number = 0; number < program.table->kernel_count; ++number)
    if (program.kernels[number])
      vk_.DestroyPipeline(device_, handle<VkPipeline>(program.kernels[number]), nullptr);
  if (program.whole)
    vk_.DestroyPipelineCache(device_, handle<VkPipelineCache>(program.whole), nullptr);
  for (uint64_t image : program.images)
    if (image)
      vk_.DestroyBufferView(device_, handle<VkBufferView>(image), nullptr);
}

wherry_status VulkanDevice::allocateCommands(VkCommandBuffer& commands, Report& report) {
  VkCommandBufferAllocateInfo info = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                      .commandPool = pool_,
                                      .commandBufferCount = 1};
  VkResult result = vk_.AllocateCommandBuffers(device_, &info, &commands);
  commands = result == VK_SUCCESS ? commands : nullptr;
  return check(result, "vkAllocateCommandBuffers", report);
}

wherry_status VulkanDevice::begin(VkCommandBuffer commands, Report& report) {
  VkCommandBufferBeginInfo info = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
  WHERRY_VULKAN_TRY(BeginCommandBuffer, commands, &info);
  return WHERRY_OK;
}

void VulkanDevice::barrier(VkCommandBuffer commands) {
  constexpr VkPipelineStageFlags kStages =
      VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;
  constexpr VkAccessFlags kWrites = VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT;
  VkMemoryBarrier all = {.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
                         .srcAccessMask = kWrites,
                         .dstAccessMask = kWrites | VK_ACCESS_SHADER_READ_BIT |
                                          VK_ACCESS_TRANSFER_READ_BIT | VK_ACCESS_HOST_READ_BIT};
  vk_.CmdPipelineBarrier(commands, kStages, kStages | VK_PIPELINE_STAGE_HOST_BIT, 0, 1, &all, 0,
                         nullptr, 0, nullptr);
}

wherry_status VulkanDevice::recordLaunch(const Program& program, const Batch& batch,
                                         const Launch& launch, Report& report) {
  const wherry_gpu_kernel& kernel = program.kernel(launch.kernel);
  uint32_t count = kernel.binding_count;
  bool hasImages = imagesOf(kernel);
  VkPipelineLayout layout = layouts_[hasImages][count - 1];
  VkDescriptorSetAllocateInfo info = {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
                                      .descriptorPool =
                                          handle<VkDescriptorPool>(batch.handles[kDescriptors]),
                                      .descriptorSetCount = 1,
                                      .pSetLayouts = &setLayouts_[hasImages][count - 1]};
  VkDescriptorSet set = {};
  WHERRY_VULKAN_TRY(AllocateDescriptorSets, device_, &info, &set);
  for (uint32_t at = 0; at < count; ++at) {
    const Binding& binding = launch.bindings[at];
    VkDescriptorBufferInfo window = {handle<VkBuffer>(binding.buffer->handles[0]), binding.offset,
                                     binding.bytes};
    VkWriteDescriptorSet write = {.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                  .dstSet = set,
                                  .dstBinding = at,
                                  .descriptorCount = 1,
                                  .descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                                  .pBufferInfo = &window};
    vk_.UpdateDescriptorSets(device_, 1, &write, 0, nullptr);
  }
  for (uint32_t at = 0; hasImages && at < kImages; ++at) {
    auto image = handle<VkBufferView>(program.images[at]); // NOLINT(readability-qualified-auto)
    VkWriteDescriptorSet write = {.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                  .dstSet = set,
                                  .dstBinding = WHERRY_GPU_IMAGE_F32 + at,
                                  .descriptorCount = 1,
                                  .descriptorType = VK_DESCRIPTOR_TYPE_UNIFORM_TEXEL_BUFFER,
                                  .pTexelBufferView = &image};
    vk_.UpdateDescriptorSets(device_, 1, &write, 0, nullptr);
  }
  auto* commands = handle<VkCommandBuffer>(batch.handles[kCommands]);
  vk_.CmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE,
                      handle<VkPipeline>(program.kernels[launch.kernel]));
  vk_.CmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE, layout, 0, 1, &set, 0,
                            nullptr);
  vk_.CmdPushConstants(commands, layout, VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof launch.parameters,
                       launch.parameters);
  vk_.CmdDispatch(commands, launch.groups, 1, 1);
  barrier(commands);
  return WHERRY_OK;
}

wherry_status VulkanDevice::record(const Program& program, Batch& batch, Report& report) {
  auto count = static_cast<uint32_t>(batch.count);
  VkDescriptorPoolSize sizes[] = {{VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, count * facts().bindings},
                                  {VK_DESCRIPTOR_TYPE_UNIFORM_TEXEL_BUFFER, count * kImages}};
  VkDescriptorPoolCreateInfo poolInfo = {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                                         .maxSets = count,
                                         .poolSizeCount = program.images[0] ? 2U : 1U,
                                         .pPoolSizes = sizes};
  VkDescriptorPool descriptors = {};
  VkResult result = vk_.CreateDescriptorPool(device_, &poolInfo, nullptr, &descriptors);
  batch.handles[kDescriptors] = result == VK_SUCCESS ? keep(descriptors) : 0;
  WHERRY_TRY(check(result, "vkCreateDescriptorPool", report));

  VkQueryPool queries = {};
  if (batch.timed) {
    VkQueryPoolCreateInfo info = {.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                  .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                  .queryCount = 2 * count};
    result = vk_.CreateQueryPool(device_, &info, nullptr, &queries);
    batch.handles[kQueries] = result == VK_SUCCESS ? keep(queries) : 0;
    WHERRY_TRY(check(result, "vkCreateQueryPool", report));
  }

  VkCommandBuffer commands = {};
  wherry_status allocated = allocateCommands(commands, report);
  batch.handles[kCommands] = keep(commands);
  WHERRY_TRY(allocated);
  WHERRY_TRY(begin(commands, report));
  if (batch.timed)
    vk_.CmdResetQueryPool(commands, queries, 0, 2 * count);
  for (uint32_t at = 0; at < count; ++at) {
    if (batch.timed)
      vk_.CmdWriteTimestamp(commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, queries, 2 * at);
    WHERRY_TRY(recordLaunch(program, batch, batch.launches[at], report));
    if (batch.timed)
      vk_.CmdWriteTimestamp(commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, queries, 2 * at + 1);
  }
  batch.handles[kMark] = recorded_++ % kMarks;
  vk_.CmdFillBuffer(commands, handle<VkBuffer>(marks_.handles[0]),
                    batch.handles[kMark] * sizeof(uint32_t), sizeof(uint32_t), 1);
  barrier(commands);
  WHERRY_VULKAN_TRY(EndCommandBuffer, commands);
  return WHERRY_OK;
}

void VulkanDevice::forget(Batch& batch) {
  if (auto* commands = handle<VkCommandBuffer>(batch.handles[kCommands]))
    vk_.FreeCommandBuffers(device_, pool_, 1, &commands);
  if (batch.handles[kDescriptors])
    vk_.DestroyDescriptorPool(device_, handle<VkDescriptorPool>(batch.handles[kDescriptors]),
                              nullptr);
  if (batch.handles[kQueries])
    vk_.DestroyQueryPool(device_, handle<VkQueryPool>(batch.handles[kQueries]), nullptr);
  for (uint64_t& kept : batch.handles)
    kept = 0;
}

wherry_status VulkanDevice::execute(VkCommandBuffer commands, Report& report) {
  VkSubmitInfo info = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                       .commandBufferCount = 1,
                       .pCommandBuffers = &commands};
  busy = true;
  WHERRY_VULKAN_TRY(QueueSubmit, queue_, 1, &info, VkFence{});
  return WHERRY_OK;
}

volatile uint32_t& VulkanDevice::markOf(const Batch& batch) const {
  return reinterpret_cast<uint32_t*>(marks_.host)[batch.handles[kMark]];
}

wherry_status VulkanDevice::submit(const Program&, Batch& batch, uint64_t*, Report& report) {
  markOf(batch) = 0;
  WHERRY_TRY(startCopies(report));
  return execute(handle<VkCommandBuffer>(batch.handles[kCommands]), report);
}

wherry_status VulkanDevice::retire(Batch& batch, uint64_t* times, Report& report) {
  // Unless the device is lost, a batch that has no mark was refused, which has been reported.
  if (!markOf(batch))
    return lost ? WHERRY_ERROR_DEVICE_LOST : WHERRY_OK;
  uint64_t mask = clockBits_[chosen] < 64 ? (uint64_t{1} << clockBits_[chosen]) - 1 : UINT64_MAX;
  for (uint32_t at = 0; batch.timed && at < batch.count; ++at) {
    uint64_t ticks[2] = {};
    WHERRY_VULKAN_TRY(GetQueryPoolResults, device_, handle<VkQueryPool>(batch.handles[kQueries]),
                      2 * at, 2, sizeof ticks, ticks, sizeof ticks[0],
                      VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT);
    times[at] = ((ticks[1] - ticks[0]) & mask) * period_ >> 8;
  }
  return WHERRY_OK;
}

} // namespace wherry::runtime::gpu
