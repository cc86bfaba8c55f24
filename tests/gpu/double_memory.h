// The memory of the devices that the double passes for. Vulkan's types are laid out as on:
//
//   phone    a Raspberry Pi, with one type: coherent and uncached
//   unkind   a Mali that is not wired to the CPU's caches: a type is cached or coherent, not both
//   apu      an AMD APU, whose cached type is not device-local, and whose local heap is small
//   card     a discrete GPU, with a window across the bus beside the system's memory
//
// What is not coherent is mapped as a copy, which is written back a 64-byte line at a time, and in
// which a line that the device has changed is garbage until it is invalidated. If the CPU has
// changed it too, and has not flushed it, it is evicted over the device's at the next wait.
//
// In OpenCL, the unkind device and the APU map copies too, which are garbage while they are
// unmapped. The APU gives another address each time.
#pragma once

#include "runtime/drivers/opencl/device.h"
#include "runtime/drivers/vulkan/device.h"

#include <string_view>

/// The call that is being made.
extern std::string_view calling;

void* systemFunction(const char* library, const char* name);

// Each makes the call, or the two, that have its type.
void forward(PFN_vkGetPhysicalDeviceMemoryProperties real, VkPhysicalDevice physical,
             VkPhysicalDeviceMemoryProperties* memory);
void forward(PFN_vkGetBufferMemoryRequirements real, VkDevice device, VkBuffer buffer,
             VkMemoryRequirements* requirements);
VkResult forward(PFN_vkAllocateMemory real, VkDevice device, const VkMemoryAllocateInfo* given,
                 const VkAllocationCallbacks* allocator, VkDeviceMemory* made);
void forward(PFN_vkFreeMemory real, VkDevice device, VkDeviceMemory memory,
             const VkAllocationCallbacks* allocator);
VkResult forward(PFN_vkMapMemory real, VkDevice device, VkDeviceMemory memory, VkDeviceSize offset,
                 VkDeviceSize bytes, VkMemoryMapFlags flags, void** mapped);
VkResult forward(PFN_vkFlushMappedMemoryRanges real, VkDevice device, uint32_t count,
                 const VkMappedMemoryRange* ranges);

void* forward(decltype(&clEnqueueMapBuffer) real, cl_command_queue queue, cl_mem memory,
              cl_bool blocking, cl_map_flags flags, size_t offset, size_t bytes, cl_uint waitCount,
              const cl_event* waits, cl_event* event, cl_int* code);
cl_int forward(decltype(&clEnqueueUnmapMemObject) real, cl_command_queue queue, cl_mem memory,
               void* mapped, cl_uint waitCount, const cl_event* waits, cl_event* event);
cl_int forward(decltype(&clSetKernelArg) real, cl_kernel kernel, cl_uint number, size_t bytes,
               const void* value);
cl_int forward(decltype(&clReleaseMemObject) real, cl_mem memory);

/// What the CPU sees once the device has been waited for.
void settleMemory();
