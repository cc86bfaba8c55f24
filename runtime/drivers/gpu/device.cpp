#include "runtime/drivers/gpu/device.h"

namespace wherry::runtime::gpu {

// The word is 0 when free, 1 when held, and 2 when another thread may be waiting.
Lock::Lock(uint32_t& word) : word_(word) {
  uint32_t free = 0;
  if (__atomic_compare_exchange_n(&word, &free, 1, false, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED))
    return;
  while (__atomic_exchange_n(&word, 2, __ATOMIC_ACQUIRE))
    platform::waitWhileEqual(&word, 2);
}

Lock::~Lock() {
  if (__atomic_exchange_n(&word_, 0, __ATOMIC_RELEASE) == 2)
    platform::wakeAll(&word_);
}

uint32_t imagesOf(const wherry_gpu_kernel& kernel) {
  uint32_t bindings = 0;
  for (size_t at = 0; at < kernel.operand_count; ++at)
    bindings |= 1U << kernel.binding_of[at];
  return bindings >> WHERRY_GPU_IMAGE_F32;
}

uint32_t Device::texelsOf(const Program& program, size_t image) const {
  uint32_t texels = program.weights.bytes >> __builtin_ctz(kTexelBytes[image]);
  return texels < facts().imageTexels ? texels : facts().imageTexels;
}

wherry_status Device::lend(Buffer& buffer, Report& report) {
  if (buffer.lent || buffer.apart || buffer.use == Use::Weights)
    return WHERRY_OK;
  WHERRY_TRY(handOver(buffer, report));
  buffer.lent = true;
  buffer.wanted = false;
  return WHERRY_OK;
}

wherry_status Device::transfer(Buffer& buffer, size_t offset, size_t bytes, bool toDevice,
                               Report& report) {
  buffer.wanted |= !toDevice;
  // A state is written whole without being asked for, and a wait that fails returns nothing.
  if (!buffer.apart)
    return toDevice && buffer.lent && !buffer.coherent ? handOver(buffer, report) : WHERRY_OK;
  if (bytes == 0)
    return WHERRY_OK;
  WHERRY_TRY(handOver(buffer, report));
  buffer.lent |= !toDevice;
  return copy(buffer, offset, bytes, toDevice, report);
}

wherry_status Device::failed(const char* call, const char* cause, int64_t code,
                             Report& report) const {
  report.hint.add("`wherry doctor` tries this driver on a tiny model");
  return report.fail(WHERRY_ERROR_DEVICE, call, " failed on ", Quoted{facts().name}, ": ", cause,
                     " (", code, ")");
}

wherry_status Device::exhausted(const char* call, Report& report) const {
  report.hint.add("use smaller inputs, --precision f16, or fewer instances");
  return report.fail(WHERRY_ERROR_RESOURCES, "out of memory on ", Quoted{facts().name}, ", in ",
                     call);
}

wherry_status Device::wasLost(const char* call, const char* cause, int64_t code, Report& report) {
  __atomic_store_n(&lost, true, __ATOMIC_RELAXED);
  report.hint.add("make a new instance; to find the kernel at fault, submit one at a time "
                  "(--batch-length 1), and try --validate");
  return report.fail(WHERRY_ERROR_DEVICE_LOST, "the GPU ", Quoted{facts().name},
                     " was lost: ", call, " gave ", cause, " (", code, ")");
}

/// FNV-1a.
uint64_t hashOf(const void* data, size_t bytes, uint64_t seed) {
  uint64_t hash = seed ^ 0xcbf29ce484222325;
  for (size_t at = 0; at < bytes; ++at)
    hash = (hash ^ static_cast<const uint8_t*>(data)[at]) * 0x100000001b3;
  return hash;
}

size_t lengthOf(const char* text) {
  size_t length = 0;
  while (text[length])
    ++length;
  return length;
}

const char* after(const char* text, const char* prefix) {
  for (; *prefix; ++text, ++prefix)
    if (*text != *prefix)
      return nullptr;
  return text;
}

bool contains(const char* text, const char* part) {
  while (*text && !after(text, part))
    ++text;
  return *text != 0;
}

} // namespace wherry::runtime::gpu
