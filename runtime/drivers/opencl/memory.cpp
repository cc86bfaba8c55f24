// Buffers are the driver's own memory, since Mali copies one that is made of the caller's pages.
// Where memory is unified, inputs and outputs stay mapped except while launches use them. All else
// has a view that is apart, of which only the parts that the CPU asks for are ever touched.
#include "runtime/drivers/opencl/device.h"

namespace wherry::runtime::gpu {
namespace {

cl_mem memoryOf(const Buffer& buffer) { return handle<cl_mem>(buffer.handles[0]); }

} // namespace

char* OpenClDevice::map(const Buffer& buffer, bool blocking, cl_int& code) {
  return static_cast<char*>(cl_.EnqueueMapBuffer(queues_[0], memoryOf(buffer), blocking,
                                                 CL_MAP_READ | CL_MAP_WRITE, 0, buffer.bytes, 0,
                                                 nullptr, nullptr, &code));
}

// Callers keep a view's address from run to run, and OpenCL does not promise that a map gives the
// same one again. A driver that frees the address would give it to the second buffer here.
bool OpenClDevice::mapsStayInPlace() {
  Report quiet(nullptr);
  Buffer first = {.bytes = 1 << 16, .use = Use::Shared}, second = first;
  maps_ = true;
  bool stays = allocate(first, nullptr, quiet) == WHERRY_OK && lend(first, quiet) == WHERRY_OK &&
               wait(quiet) == WHERRY_OK && allocate(second, nullptr, quiet) == WHERRY_OK;
  if (cl_int code = CL_SUCCESS; stays) {
    char* before = first.host;
    first.host = map(first, /*blocking=*/true, code);
    first.lent = false;
    stays = first.host == before;
  }
  free(first);
  free(second);
  return stays;
}

wherry_status OpenClDevice::allocate(Buffer& buffer, const void* contents, Report& report) {
  buffer.apart = !contents && !(maps_ && buffer.use == Use::Shared);
  if (buffer.apart) {
    buffer.host = static_cast<char*>(platform::allocatePages(buffer.bytes));
    if (!buffer.host)
      return report.outOfMemory(buffer.bytes);
  }
  cl_mem_flags flags = contents       ? CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR
                       : buffer.apart ? CL_MEM_READ_WRITE
                                      : CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR;
  cl_int code = CL_SUCCESS;
  const char* call = "clCreateBuffer";
  buffer.handles[0] =
      keep(cl_.CreateBuffer(context_, flags, buffer.bytes, const_cast<void*>(contents), &code));
  if (code == CL_SUCCESS && flags & CL_MEM_ALLOC_HOST_PTR) {
    call = "clEnqueueMapBuffer";
    buffer.host = map(buffer, /*blocking=*/true, code);
  }
  return code == CL_OUT_OF_RESOURCES || code == CL_MAP_FAILURE ? exhausted(call, report)
                                                               : check(code, call, report);
}

void OpenClDevice::free(Buffer& buffer) {
  if (buffer.apart) {
    platform::freePages(buffer.host, buffer.bytes);
  } else if (buffer.host && !buffer.lent) {
    cl_.EnqueueUnmapMemObject(queues_[0], memoryOf(buffer), buffer.host, 0, nullptr, nullptr);
    cl_.Finish(queues_[0]);
  }
  if (buffer.handles[0])
    cl_.ReleaseMemObject(memoryOf(buffer));
}

wherry_status OpenClDevice::handOver(Buffer& buffer, Report& report) {
  if (buffer.apart)
    return WHERRY_OK;
  busy = true;
  return checkRun(
      cl_.EnqueueUnmapMemObject(queues_[0], memoryOf(buffer), buffer.host, 0, nullptr, nullptr),
      "clEnqueueUnmapMemObject", report);
}

wherry_status OpenClDevice::copy(Buffer& buffer, size_t offset, size_t bytes, bool toDevice,
                                 Report& report) {
  char* host = buffer.host + offset;
  busy = true;
  return toDevice ? checkRun(cl_.EnqueueWriteBuffer(queues_[0], memoryOf(buffer), CL_FALSE, offset,
                                                    bytes, host, 0, nullptr, nullptr),
                             "clEnqueueWriteBuffer", report)
                  : checkRun(cl_.EnqueueReadBuffer(queues_[0], memoryOf(buffer), CL_FALSE, offset,
                                                   bytes, host, 0, nullptr, nullptr),
                             "clEnqueueReadBuffer", report);
}

wherry_status OpenClDevice::wait(Report& report) {
  bool mapped = true;
  cl_int code = CL_SUCCESS;
  for (Buffer* buffer = buffers; buffer && mapped; buffer = buffer->next) {
    if (!buffer->isDue())
      continue;
    if (!buffer->apart) {
      busy = true;
      mapped = map(*buffer, /*blocking=*/false, code) == buffer->host;
    }
    buffer->lent = buffer->wanted = !mapped;
  }
  cl_int finished = busy ? cl_.Finish(queues_[0]) : CL_SUCCESS;
  busy = false;
  // Without its view, a buffer is of no more use.
  return mapped
             ? checkRun(finished, "clFinish", report)
             : wasLost("clEnqueueMapBuffer", code ? "an error" : "another address", code, report);
}

wherry_status OpenClDevice::createImages(Program& program, Report& report) {
  constexpr cl_channel_type kTypes[kImages] = {CL_FLOAT, CL_HALF_FLOAT, CL_UNSIGNED_INT32};
  for (size_t at = 0; at < kImages; ++at) {
    cl_image_format format = {CL_RGBA, kTypes[at]};
    cl_image_desc shape = {.image_type = CL_MEM_OBJECT_IMAGE1D_BUFFER,
                           .image_width = texelsOf(program, at)};
    shape.buffer = memoryOf(program.weights);
    cl_int code = CL_SUCCESS;
    program.images[at] =
        keep(cl_.CreateImage(context_, CL_MEM_READ_ONLY, &format, &shape, nullptr, &code));
    WHERRY_TRY(check(code, "clCreateImage", report));
  }
  return WHERRY_OK;
}

} // namespace wherry::runtime::gpu
