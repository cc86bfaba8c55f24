// Programs and launches.
#include "runtime/drivers/gpu/disk_cache.h"
#include "runtime/drivers/opencl/device.h"

namespace wherry::runtime::gpu {

wherry_status OpenClDevice::compile(Program& program, Bytes binary, Report& report) {
  bool divides = ask<cl_device_fp_config>(ids_[chosen], CL_DEVICE_SINGLE_FP_CONFIG) &
                 CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT;
  const char* options =
      divides ? "-w -cl-std=CL1.2 -cl-fp32-correctly-rounded-divide-sqrt" : "-w -cl-std=CL1.2";
  const char* source = program.at(program.table->source);
  const auto* data = reinterpret_cast<const unsigned char*>(binary.data);
  cl_int code = CL_SUCCESS;
  cl_program made = data ? cl_.CreateProgramWithBinary(context_, 1, &ids_[chosen], &binary.size,
                                                       &data, nullptr, &code)
                         : cl_.CreateProgramWithSource(context_, 1, &source, nullptr, &code);
  program.whole = keep(made);
  WHERRY_TRY(check(code, data ? "clCreateProgramWithBinary" : "clCreateProgramWithSource", report));
  wherry_status status = check(cl_.BuildProgram(made, 1, &ids_[chosen], options, nullptr, nullptr),
                               "clBuildProgram", report);
  size_t bytes = 0;
  if (status == WHERRY_ERROR_DEVICE)
    cl_.GetProgramBuildInfo(made, ids_[chosen], CL_PROGRAM_BUILD_LOG, 0, nullptr, &bytes);
  if (char* log = bytes ? static_cast<char*>(platform::allocatePages(bytes + 1)) : nullptr) {
    cl_.GetProgramBuildInfo(made, ids_[chosen], CL_PROGRAM_BUILD_LOG, bytes, log, nullptr);
    report.message.add("\n", log);
    platform::freePages(log, bytes + 1);
  }
  return status;
}

void OpenClDevice::saveBinary(cl_program program, DiskCache& cache) {
  size_t bytes = 0;
  cl_.GetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof bytes, &bytes, nullptr);
  char* data = bytes ? static_cast<char*>(platform::allocatePages(bytes)) : nullptr;
  if (data && cl_.GetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof data,
                                 static_cast<void*>(&data), nullptr) == CL_SUCCESS)
    cache.save({data, bytes});
  platform::freePages(data, bytes);
}

wherry_status OpenClDevice::build(Program& program, DiskCache& cache, Report& report) {
  if (program.table->features & WHERRY_GPU_IMAGES)
    WHERRY_TRY(createImages(program, report));
  WHERRY_TRY(compile(program, cache.contents(), report));
  if (cache.wantsContents())
    saveBinary(handle<cl_program>(program.whole), cache);
  for (size_t number = 0; number < program.table->kernel_count; ++number) {
    const wherry_gpu_kernel& kernel = program.kernel(number);
    cl_int code = CL_SUCCESS;
    cl_kernel made =
        cl_.CreateKernel(handle<cl_program>(program.whole), program.at(kernel.code), &code);
    program.kernels[number] = keep(made);
    WHERRY_TRY(check(code, "clCreateKernel", report));
    // A kernel that needs many registers may be allowed less than the device's own limit.
    size_t most = kernel.group_size;
    cl_.GetKernelWorkGroupInfo(made, ids_[chosen], CL_KERNEL_WORK_GROUP_SIZE, sizeof most, &most,
                               nullptr);
    if (most < kernel.group_size) {
      report.hint.add("compile with gpu=opencl+group:", most);
      return report.fail(WHERRY_ERROR_INCOMPATIBLE, "the kernel of ",
                         Quoted{program.layerName(kernel.layer)}, " has groups of ",
                         kernel.group_size, ", and ", Quoted{facts().name}, " allows it ", most);
    }
  }
  return WHERRY_OK;
}

void OpenClDevice::discard(Program& program) {
  for (size_t number = 0; number < program.table->kernel_count; ++number)
    if (program.kernels[number])
      cl_.ReleaseKernel(handle<cl_kernel>(program.kernels[number]));
  if (program.whole)
    cl_.ReleaseProgram(handle<cl_program>(program.whole));
  for (uint64_t image : program.images)
    if (image)
      cl_.ReleaseMemObject(handle<cl_mem>(image));
}

cl_int OpenClDevice::enqueue(cl_command_queue queue, const Program& program, const Launch& launch,
                             cl_event* event) {
  const wherry_gpu_kernel& info = program.kernel(launch.kernel);
  auto* kernel = handle<cl_kernel>(program.kernels[launch.kernel]);
  cl_int code = CL_SUCCESS;
  cl_uint next = 0;
  auto pass = [&](size_t bytes, const void* value) {
    code = code == CL_SUCCESS ? cl_.SetKernelArg(kernel, next++, bytes, value) : code;
  };
  for (size_t at = 0; at < info.binding_count; ++at)
    pass(sizeof(cl_mem), launch.bindings[at].buffer->handles);
  for (size_t at = 0; at < 2 + info.operand_count + info.size_count; ++at)
    pass(sizeof(cl_uint), launch.parameters + at);
  for (uint32_t at = 0, images = imagesOf(info); at < kImages; ++at)
    if (images >> at & 1)
      pass(sizeof(cl_mem), program.images + at);
  size_t local = info.group_size, global = local * launch.groups;
  return code != CL_SUCCESS ? code
                            : cl_.EnqueueNDRangeKernel(queue, kernel, 1, nullptr, &global, &local,
                                                       0, nullptr, event);
}

// A batch's one handle is the event of its last launch, which tells whether it all ran. A timed one
// keeps an event for each launch in `times`.
wherry_status OpenClDevice::submit(const Program& program, Batch& batch, uint64_t* times,
                                   Report& report) {
  cl_command_queue queue = queues_[batch.timed];
  const char* call = "clFinish";
  cl_int code = batch.timed ? cl_.Finish(queues_[0]) : CL_SUCCESS;
  busy = true;
  for (size_t at = 0; at < batch.count; ++at) {
    cl_event event = nullptr;
    if (code == CL_SUCCESS) {
      call = "clEnqueueNDRangeKernel";
      code = enqueue(queue, program, batch.launches[at],
                     batch.timed || at + 1 == batch.count ? &event : nullptr);
    }
    (batch.timed ? times[at] : batch.handles[0]) = code == CL_SUCCESS ? keep(event) : 0;
  }
  if (cl_int started = batch.timed ? cl_.Finish(queue) : cl_.Flush(queue); code == CL_SUCCESS) {
    call = batch.timed ? "clFinish" : "clFlush";
    code = started;
  }
  return checkRun(code, call, report);
}

wherry_status OpenClDevice::retire(Batch& batch, uint64_t* times, Report& report) {
  uint64_t* events = batch.timed ? times : batch.handles;
  cl_int code = CL_SUCCESS;
  for (size_t at = 0; at < (batch.timed ? batch.count : 1); ++at) {
    auto* event = handle<cl_event>(events[at]);
    if (!event)
      continue;
    cl_int state = CL_COMPLETE;
    cl_.GetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, nullptr);
    code = code == CL_SUCCESS ? state : code;
    cl_ulong start = 0, end = 0;
    if (batch.timed) {
      cl_.GetEventProfilingInfo(event, CL_PROFILING_COMMAND_START, sizeof start, &start, nullptr);
      cl_.GetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof end, &end, nullptr);
    }
    events[at] = end > start ? end - start : 0;
    cl_.ReleaseEvent(event);
  }
  // A state above 0 is that of a launch that has not ended, which only a failed wait leaves.
  return code > 0 && lost ? WHERRY_ERROR_DEVICE_LOST
                          : checkRun(code < 0 ? code : CL_SUCCESS, "a kernel", report);
}

} // namespace wherry::runtime::gpu
