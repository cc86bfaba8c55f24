// OpenCL 1.2.
#pragma once

#include "runtime/drivers/gpu/device.h"

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <CL/cl_ext.h>

// clang-format off
#define WHERRY_OPENCL_FUNCTIONS(F)                                                                 \
  F(GetPlatformIDs) F(GetDeviceIDs) F(GetDeviceInfo) F(BuildProgram) F(CreateBuffer)               \
  F(CreateCommandQueue) F(CreateContext) F(CreateImage) F(CreateKernel) F(CreateProgramWithBinary) \
  F(CreateProgramWithSource) F(EnqueueMapBuffer) F(EnqueueNDRangeKernel) F(EnqueueReadBuffer)      \
  F(EnqueueUnmapMemObject) F(EnqueueWriteBuffer) F(Finish) F(Flush) F(GetEventInfo)                \
  F(GetEventProfilingInfo) F(GetKernelWorkGroupInfo) F(GetProgramBuildInfo) F(GetProgramInfo)      \
  F(ReleaseCommandQueue) F(ReleaseContext) F(ReleaseEvent) F(ReleaseKernel) F(ReleaseMemObject)    \
  F(ReleaseProgram) F(SetKernelArg)
// clang-format on

namespace wherry::runtime::gpu {

class OpenClDevice final : public Device {
public:
  // setup.cpp
  void probe(void* library, bool validate, Text& why) override;
  wherry_status start(Report& report) override;
  void close() override;

  // memory.cpp
  wherry_status allocate(Buffer& buffer, const void* contents, Report& report) override;
  void free(Buffer& buffer) override;
  wherry_status handOver(Buffer& buffer, Report& report) override;
  wherry_status copy(Buffer& buffer, size_t offset, size_t bytes, bool toDevice,
                     Report& report) override;
  wherry_status wait(Report& report) override;

  // commands.cpp
  wherry_status build(Program& program, DiskCache& cache, Report& report) override;
  void discard(Program& program) override;
  wherry_status submit(const Program& program, Batch& batch, uint64_t* times,
                       Report& report) override;
  wherry_status retire(Batch& batch, uint64_t* times, Report& report) override;

private:
  struct Functions {
#define WHERRY_DECLARE(name) decltype(&cl##name) name; // NOLINT(bugprone-macro-parentheses)
    WHERRY_OPENCL_FUNCTIONS(WHERRY_DECLARE)
#undef WHERRY_DECLARE
  };

  /// Zero if the device does not say.
  template <typename T>
  T ask(cl_device_id device, cl_device_info what) const {
    T value = {};
    cl_.GetDeviceInfo(device, what, sizeof(T), static_cast<void*>(&value), nullptr);
    return value;
  }

  bool findFunctions(void* library, Text& why);
  void describe(cl_device_id device);
  void findFeatures(cl_device_id device, Facts& facts) const;
  wherry_status check(cl_int code, const char* call, Report& report);
  /// For the calls that run something. OpenCL has no code for a lost device, and each vendor
  /// borrows another.
  wherry_status checkRun(cl_int code, const char* call, Report& report);

  /// Null if it fails.
  char* map(const Buffer& buffer, bool blocking, cl_int& code);
  bool mapsStayInPlace();
  wherry_status createImages(Program& program, Report& report);

  /// From the program's source, unless there is a `binary`.
  wherry_status compile(Program& program, Bytes binary, Report& report);
  void saveBinary(cl_program program, DiskCache& cache);
  cl_int enqueue(cl_command_queue queue, const Program& program, const Launch& launch,
                 cl_event* event);

  Functions cl_ = {};
  cl_device_id ids_[kMaxFound] = {};
  /// Whether the CPU shares inputs and outputs through maps.
  bool maps_ = false;
  cl_context context_ = nullptr;
  /// The second keeps times, which costs on some drivers. It is idle outside submit().
  cl_command_queue queues_[2] = {};
};

} // namespace wherry::runtime::gpu
