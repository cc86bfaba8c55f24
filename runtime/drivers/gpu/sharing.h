// A process opens each GPU once. Instances on it share their module's kernels and weights, and can
// hand each other buffers. A device that is lost lives until its last user goes, but gets no new
// one.
#pragma once

#include "runtime/drivers/gpu/device.h"

namespace wherry::runtime::gpu {

wherry_status acquireDevice(const Api& api, const wherry_instance_options& options, Device*& device,
                            Report& report);
void releaseDevice(Device& device);

/// `weights` is where the module has them. Unless `sharedBytes` is 0, so many serve all its
/// methods.
wherry_status acquireProgram(Device& device, const wherry_gpu_program& table, const void* weights,
                             size_t sharedBytes, const char* cacheFolder, Program*& program,
                             Report& report);
void releaseProgram(Device& device, Program* program);

/// wherry_buffer_release frees it, and it keeps its device open until then.
wherry_status allocateBuffer(Device& device, size_t bytes, Use use, Buffer*& buffer,
                             Report& report);
/// The buffer whose view for the CPU holds these bytes, or null.
Buffer* bufferAt(Device& device, const void* data, size_t bytes);
/// As Device::transfer. The second also waits for it.
wherry_status startTransfer(Buffer& buffer, size_t offset, size_t bytes, bool toDevice,
                            Report& report);
wherry_status transfer(Buffer& buffer, size_t offset, size_t bytes, bool toDevice, Report& report);

/// Fails if the device has been lost.
wherry_status checkAlive(const Device& device, Report& report);

} // namespace wherry::runtime::gpu
