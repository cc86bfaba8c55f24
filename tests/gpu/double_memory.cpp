#include "tests/gpu/double_memory.h"

#include "tests/gpu/double.h"

#include <cstring>
#include <dlfcn.h>
#include <list>
#include <stdexcept>

std::string_view calling;

namespace {

constexpr VkMemoryPropertyFlags kLocal = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT,
                                kVisible = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT,
                                kCoherent = kVisible | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT,
                                kCached = kVisible | VK_MEMORY_PROPERTY_HOST_CACHED_BIT;
constexpr size_t kLine = 64;

struct Layout {
  std::vector<VkMemoryType> types;
  std::vector<VkDeviceSize> heaps;
};

/// Null for the device as it is.
const Layout* layout() {
  constexpr VkDeviceSize kMiB = 1 << 20, kGiB = 1 << 30;
  static const std::map<std::string, Layout> layouts{
      {"phone", {{{kLocal | kCoherent, 0}}, {4 * kGiB}}},
      {"unkind",
       {{{kLocal | kCoherent, 0},
         {kLocal | kCached, 0},
         {kLocal | VK_MEMORY_PROPERTY_LAZILY_ALLOCATED_BIT, 0}},
        {4 * kGiB}}},
      {"apu",
       {{{kLocal, 0}, {kCoherent, 1}, {kLocal | kCoherent, 0}, {kCoherent | kCached, 1}},
        {kMiB, 4 * kGiB}}},
      {"card",
       {{{0, 1}, {kLocal, 0}, {kCoherent, 1}, {kCoherent | kCached, 1}, {kLocal | kCoherent, 2}},
        {8 * kGiB, 8 * kGiB, 256 * kMiB}}}};
  auto found = layouts.find(theDouble().device);
  return found == layouts.end() ? nullptr : &found->second;
}

struct alignas(kLine) Line {
  char bytes[kLine];
};

/// As floats it is NaN, and as indices out of range.
void spoil(void* data, size_t bytes) {
  static const std::vector<uint32_t> garbage(1024, 0xffe5ffe5);
  for (size_t at = 0; at < bytes; at += 4096)
    std::memcpy(static_cast<char*>(data) + at, garbage.data(), std::min<size_t>(4096, bytes - at));
}

struct Allocation {
  VkMemoryType type;
  size_t bytes;
  char* real = nullptr;
  /// Unless it is coherent: what the CPU sees, and what that was when each line was last clean.
  std::vector<Line> view, clean;

  bool isDirty(size_t line) const { return std::memcmp(&view[line], &clean[line], kLine) != 0; }
};

uint32_t realType = 0;
std::map<VkDeviceMemory, Allocation> allocations;

struct Mapping {
  /// The last is the CPU's.
  std::list<std::vector<Line>> views;
  std::vector<char> arriving;
  size_t bytes = 0;
  bool mapped = false;
};

std::map<cl_mem, Mapping> mappings;

bool mapsCopies() { return theDouble().passesFor("unkind") || theDouble().passesFor("apu"); }

void deliver(Mapping& mapping) {
  std::memcpy(mapping.views.back().data(), mapping.arriving.data(), mapping.arriving.size());
  mapping.arriving.clear();
}

} // namespace

void* systemFunction(const char* library, const char* name) {
  void* handle = dlopen(library, RTLD_NOW);
  return handle ? dlsym(handle, name) : nullptr;
}

bool isUncached(const void* address) {
  for (const auto& [memory, it] : allocations)
    if (it.real && it.real <= address && address < it.real + it.bytes)
      return (it.type.propertyFlags & kCached) != kCached;
  return false;
}

void forward(PFN_vkGetPhysicalDeviceMemoryProperties real, VkPhysicalDevice physical,
             VkPhysicalDeviceMemoryProperties* memory) {
  real(physical, memory);
  if (!layout())
    return;
  for (realType = 0; (memory->memoryTypes[realType].propertyFlags & kCoherent) != kCoherent;)
    ++realType;
  *memory = {};
  for (VkMemoryType type : layout()->types)
    memory->memoryTypes[memory->memoryTypeCount++] = type;
  for (VkDeviceSize bytes : layout()->heaps)
    memory->memoryHeaps[memory->memoryHeapCount++] = {bytes};
}

void forward(PFN_vkGetBufferMemoryRequirements real, VkDevice device, VkBuffer buffer,
             VkMemoryRequirements* requirements) {
  real(device, buffer, requirements);
  if (layout())
    requirements->memoryTypeBits = (1U << layout()->types.size()) - 1;
}

VkResult forward(PFN_vkAllocateMemory real, VkDevice device, const VkMemoryAllocateInfo* given,
                 const VkAllocationCallbacks* allocator, VkDeviceMemory* made) {
  if (!layout())
    return real(device, given, allocator, made);
  VkMemoryType type = layout()->types.at(given->memoryTypeIndex);
  if (type.propertyFlags & VK_MEMORY_PROPERTY_LAZILY_ALLOCATED_BIT)
    throw std::logic_error("a buffer is in memory for attachments");
  VkMemoryAllocateInfo info = *given;
  info.memoryTypeIndex = realType;
  info.allocationSize = (given->allocationSize + kLine - 1) / kLine * kLine;
  VkDeviceSize used = info.allocationSize;
  for (const auto& [memory, it] : allocations)
    used += it.type.heapIndex == type.heapIndex ? it.bytes : 0;
  if (used > layout()->heaps[type.heapIndex] ||
      (theDouble().passesFor("phone") && given->allocationSize > 1 << 30))
    return VK_ERROR_OUT_OF_DEVICE_MEMORY;
  VkResult result = real(device, &info, allocator, made);
  if (result == VK_SUCCESS)
    allocations[*made] = {type, info.allocationSize};
  return result;
}

void forward(PFN_vkFreeMemory real, VkDevice device, VkDeviceMemory memory,
             const VkAllocationCallbacks* allocator) {
  allocations.erase(memory);
  real(device, memory, allocator);
}

VkResult forward(PFN_vkMapMemory real, VkDevice device, VkDeviceMemory memory, VkDeviceSize offset,
                 VkDeviceSize bytes, VkMemoryMapFlags flags, void** mapped) {
  VkResult result = real(device, memory, offset, bytes, flags, mapped);
  if (!layout() || result != VK_SUCCESS)
    return result;
  Allocation& it = allocations.at(memory);
  if (!(it.type.propertyFlags & kVisible))
    throw std::logic_error("memory is mapped that the CPU cannot see");
  it.real = static_cast<char*>(*mapped);
  // New memory holds anything.
  if (theDouble().passesFor("unkind"))
    spoil(it.real, it.bytes);
  if ((it.type.propertyFlags & kCoherent) != kCoherent) {
    it.view.resize(it.bytes / kLine);
    spoil(it.view.data(), it.bytes);
    it.clean = it.view;
    *mapped = it.view.data();
  }
  return result;
}

VkResult forward(PFN_vkFlushMappedMemoryRanges real, VkDevice device, uint32_t count,
                 const VkMappedMemoryRange* ranges) {
  if (!layout())
    return real(device, count, ranges);
  bool flushes = calling == "vkFlushMappedMemoryRanges";
  for (const VkMappedMemoryRange* range = ranges; range != ranges + count; ++range) {
    Allocation& it = allocations.at(range->memory);
    size_t end = range->size == VK_WHOLE_SIZE ? it.bytes : range->offset + range->size;
    if (range->offset % kLine || end % kLine || end > it.bytes)
      throw std::logic_error("a range is not made of whole atoms");
    for (size_t line = range->offset / kLine; !it.view.empty() && line < end / kLine; ++line) {
      if (!flushes)
        std::memcpy(&it.view[line], it.real + line * kLine, kLine);
      else if (it.isDirty(line))
        std::memcpy(it.real + line * kLine, &it.view[line], kLine);
      it.clean[line] = it.view[line];
    }
  }
  return VK_SUCCESS;
}

void* forward(decltype(&clEnqueueMapBuffer) real, cl_command_queue queue, cl_mem memory,
              cl_bool blocking, cl_map_flags flags, size_t offset, size_t bytes, cl_uint waitCount,
              const cl_event* waits, cl_event* event, cl_int* code) {
  theDouble().waits += blocking;
  if (!mapsCopies())
    return real(queue, memory, blocking, flags, offset, bytes, waitCount, waits, event, code);
  Mapping& it = mappings[memory];
  if (it.mapped || offset != 0)
    throw std::logic_error("the double maps a buffer once at a time, from its start");
  if (it.views.empty() || theDouble().passesFor("apu"))
    spoil(it.views.emplace_back(bytes / kLine + 1).data(), bytes);
  it.arriving.resize(it.bytes = bytes);
  it.mapped = true;
  static auto* read = reinterpret_cast<decltype(&clEnqueueReadBuffer)>(
      systemFunction("libOpenCL.so.1", "clEnqueueReadBuffer"));
  *code = read(queue, memory, CL_TRUE, 0, bytes, it.arriving.data(), waitCount, waits, event);
  if (blocking)
    deliver(it);
  return it.views.back().data();
}

cl_int forward(decltype(&clEnqueueUnmapMemObject) real, cl_command_queue queue, cl_mem memory,
               void* mapped, cl_uint waitCount, const cl_event* waits, cl_event* event) {
  if (!mapsCopies())
    return real(queue, memory, mapped, waitCount, waits, event);
  Mapping& it = mappings.at(memory);
  if (!it.mapped || mapped != it.views.back().data())
    return CL_INVALID_VALUE;
  it.mapped = false;
  it.arriving.clear();
  static auto* write = reinterpret_cast<decltype(&clEnqueueWriteBuffer)>(
      systemFunction("libOpenCL.so.1", "clEnqueueWriteBuffer"));
  cl_int code = write(queue, memory, CL_TRUE, 0, it.bytes, mapped, waitCount, waits, event);
  spoil(mapped, it.bytes);
  return code;
}

cl_int forward(decltype(&clSetKernelArg) real, cl_kernel kernel, cl_uint number, size_t bytes,
               const void* value) {
  if (bytes == sizeof(cl_mem))
    if (auto it = mappings.find(*static_cast<const cl_mem*>(value));
        it != mappings.end() && it->second.mapped)
      throw std::logic_error("a kernel is given a buffer that is mapped");
  return real(kernel, number, bytes, value);
}

cl_int forward(decltype(&clReleaseMemObject) real, cl_mem memory) {
  mappings.erase(memory);
  return real(memory);
}

void settleMemory() {
  for (auto& [memory, it] : mappings)
    if (!it.arriving.empty())
      deliver(it);
  for (auto& [memory, it] : allocations)
    for (size_t line = 0; line < it.view.size(); ++line) {
      if (std::memcmp(it.real + line * kLine, &it.clean[line], kLine) == 0)
        continue;
      if (it.isDirty(line))
        std::memcpy(it.real + line * kLine, &it.view[line], kLine);
      else
        spoil(&it.view[line], kLine);
      it.clean[line] = it.view[line];
    }
}
