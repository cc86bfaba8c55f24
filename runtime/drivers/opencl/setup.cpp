// From a vendor's library to an open device, and back.
#include "runtime/drivers/opencl/device.h"

namespace wherry::runtime::gpu {
namespace {

const char* nameOfCode(cl_int code) {
  switch (code) {
  case CL_DEVICE_NOT_AVAILABLE: return "CL_DEVICE_NOT_AVAILABLE";
  case CL_COMPILER_NOT_AVAILABLE: return "CL_COMPILER_NOT_AVAILABLE";
  case CL_OUT_OF_RESOURCES: return "CL_OUT_OF_RESOURCES";
  case CL_BUILD_PROGRAM_FAILURE: return "CL_BUILD_PROGRAM_FAILURE";
  case CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST: return "CL_EXEC_STATUS_ERROR";
  case CL_INVALID_COMMAND_QUEUE: return "CL_INVALID_COMMAND_QUEUE";
  case CL_INVALID_WORK_GROUP_SIZE: return "CL_INVALID_WORK_GROUP_SIZE";
  default: return "an error";
  }
}

bool isOutOfMemory(cl_int code) {
  return code == CL_OUT_OF_HOST_MEMORY || code == CL_MEM_OBJECT_ALLOCATION_FAILURE ||
         code == CL_INVALID_BUFFER_SIZE;
}

uint32_t capped(uint64_t value, uint32_t most) { return value < most ? value : most; }

} // namespace

// First comes the ICD loader. On Android that name is also Adreno's driver and many Malis', and the
// rest are Pixel's, a car's, Mali's and PowerVR's.
const Api kOpenCl = {.name = "opencl",
                     .title = "OpenCL",
                     .dlpack = kDLOpenCL,
                     .variable = "WHERRY_OPENCL_LIBRARY",
                     .onWindows = "OpenCL.dll",
                     .onLinux = "libOpenCL.so.1,libOpenCL.so,libmali.so,libPVROCL.so",
                     .onAndroid =
                         "libOpenCL.so,libOpenCL-pixel.so,libOpenCL-car.so,@/#/libOpenCL.so,"
                         "@/vendor/#/libOpenCL.so,"
                         "/vendor/#/libOpenCL.so,@/vendor/#/libOpenCL-pixel.so,"
                         "@/vendor/#/egl/libGLES_mali.so,@/vendor/#/libPVROCL.so",
                     .make = []() -> Device* { return create<OpenClDevice>(); }};

wherry_status OpenClDevice::check(cl_int code, const char* call, Report& report) {
  if (code == CL_SUCCESS)
    return WHERRY_OK;
  return isOutOfMemory(code) ? exhausted(call, report)
                             : failed(call, nameOfCode(code), code, report);
}

wherry_status OpenClDevice::checkRun(cl_int code, const char* call, Report& report) {
  return code == CL_SUCCESS || isOutOfMemory(code) ? check(code, call, report)
                                                   : wasLost(call, nameOfCode(code), code, report);
}

bool OpenClDevice::findFunctions(void* library, Text& why) {
  // Pixel's library, like a car's, has to be woken, and then hands out the functions itself.
  if (auto enable = reinterpret_cast<void (*)()>(platform::findSymbol(library, "enableOpenCL")))
    enable();
  auto find =
      reinterpret_cast<void* (*)(const char*)>(platform::findSymbol(library, "loadOpenCLPointer"));
#define WHERRY_NAME(name) "cl" #name "\0"
  const char* name = WHERRY_OPENCL_FUNCTIONS(WHERRY_NAME);
#undef WHERRY_NAME
  for (char* slot = reinterpret_cast<char*>(&cl_); *name; name += lengthOf(name) + 1) {
    void* function = find ? find(name) : platform::findSymbol(library, name);
    if (!function) {
      why.add("it lacks ", name);
      return false;
    }
    __builtin_memcpy(slot, static_cast<const void*>(&function), sizeof function);
    slot += sizeof function;
  }
  return true;
}

void OpenClDevice::findFeatures(cl_device_id device, Facts& facts) const {
  size_t bytes = 0;
  cl_.GetDeviceInfo(device, CL_DEVICE_EXTENSIONS, 0, nullptr, &bytes);
  // Kernels spell a dot product out where there is no function for it.
  facts.features = facts.emulated = WHERRY_GPU_DOT;
  if (char* names = static_cast<char*>(platform::allocatePages(bytes + 1))) {
    cl_.GetDeviceInfo(device, CL_DEVICE_EXTENSIONS, bytes, names, nullptr);
    constexpr cl_device_fp_config kSound = CL_FP_ROUND_TO_NEAREST | CL_FP_INF_NAN;
    if (contains(names, "cl_khr_fp16") &&
        (ask<cl_device_fp_config>(device, CL_DEVICE_HALF_FP_CONFIG) & kSound) == kSound)
      facts.features |= WHERRY_GPU_FLOAT16;
    if (contains(names, "cl_khr_integer_dot_product") ||
        contains(names, "cl_arm_integer_dot_product_int8"))
      facts.emulated = 0;
    platform::freePages(names, bytes + 1);
  }
  if (ask<cl_bool>(device, CL_DEVICE_IMAGE_SUPPORT))
    facts.imageTexels = capped(ask<size_t>(device, CL_DEVICE_IMAGE_MAX_BUFFER_SIZE), INT32_MAX);
  if (facts.imageTexels)
    facts.features |= WHERRY_GPU_IMAGES;
}

void OpenClDevice::describe(cl_device_id device) {
  struct Words {
    char text[256];
  };
  if (!ask<cl_bool>(device, CL_DEVICE_AVAILABLE) ||
      !ask<cl_bool>(device, CL_DEVICE_COMPILER_AVAILABLE))
    return;
  // Mali's driver version is just "3.0", and its release is in the device's.
  uint64_t identity = 0;
  constexpr cl_device_info kIdentifying[] = {CL_DEVICE_VENDOR, CL_DEVICE_NAME, CL_DEVICE_VERSION,
                                             CL_DRIVER_VERSION};
  for (cl_device_info what : kIdentifying) {
    auto words = ask<Words>(device, what);
    identity = hashOf(words.text, lengthOf(words.text), identity);
  }
  uint32_t largest = capped(ask<cl_ulong>(device, CL_DEVICE_MAX_MEM_ALLOC_SIZE), INT32_MAX);
  bool software = !(ask<cl_device_type>(device, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_GPU);
  uint32_t lanes = ask<cl_uint>(device, CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT);
  ids_[foundCount] = device;
  Facts& facts = found[foundCount++];
  facts = {.kind = software                                              ? Kind::Software
                   : ask<cl_bool>(device, CL_DEVICE_HOST_UNIFIED_MEMORY) ? Kind::Integrated
                                                                         : Kind::Discrete,
           .vendor = ask<cl_uint>(device, CL_DEVICE_VENDOR_ID),
           .int64 = equal(ask<Words>(device, CL_DEVICE_PROFILE).text, "FULL_PROFILE"),
           .groupSize = capped(ask<size_t>(device, CL_DEVICE_MAX_WORK_GROUP_SIZE), 1 << 16),
           .sharedBytes = capped(ask<cl_ulong>(device, CL_DEVICE_LOCAL_MEM_SIZE), 1 << 16),
           .bindings = WHERRY_GPU_MAX_BINDINGS,
           .range = largest,
           .largestBuffer = largest,
           .lanes = software && (lanes == 8 || lanes == 16) ? lanes : 4,
           .identity = identity};
  Text(facts.name).add(ask<Words>(device, CL_DEVICE_NAME).text);
  findFeatures(device, facts);
}

void OpenClDevice::probe(void* library, bool, Text& why) {
  if (!findFunctions(library, why))
    return;
  cl_platform_id platforms[kMaxFound];
  cl_uint platformCount = 0;
  if (cl_.GetPlatformIDs(kMaxFound, platforms, &platformCount) != CL_SUCCESS || !platformCount) {
    why.add("it loads, but finds no driver");
    return;
  }
  for (cl_uint platform = 0; platform < capped(platformCount, kMaxFound); ++platform) {
    cl_device_id devices[kMaxFound];
    cl_uint count = 0;
    if (cl_.GetDeviceIDs(platforms[platform], CL_DEVICE_TYPE_ALL, kMaxFound, devices, &count) !=
        CL_SUCCESS)
      continue;
    for (cl_uint at = 0; at < capped(count, kMaxFound) && foundCount < kMaxFound; ++at)
      describe(devices[at]);
  }
  if (foundCount == 0)
    why.add("it loads, but has no device that is available and has a compiler");
}

wherry_status OpenClDevice::start(Report& report) {
  cl_device_id device = ids_[chosen];
  timestamps = true;
  cl_context_properties properties[] = {
      CL_CONTEXT_PLATFORM,
      reinterpret_cast<cl_context_properties>(ask<cl_platform_id>(device, CL_DEVICE_PLATFORM)), 0};
  cl_int code = CL_SUCCESS;
  context_ = cl_.CreateContext(properties, 1, &device, nullptr, nullptr, &code);
  WHERRY_TRY(check(code, "clCreateContext", report));
  for (int timed = 0; timed < 2; ++timed) {
    queues_[timed] =
        cl_.CreateCommandQueue(context_, device, timed ? CL_QUEUE_PROFILING_ENABLE : 0, &code);
    WHERRY_TRY(check(code, "clCreateCommandQueue", report));
  }
  maps_ = facts().kind != Kind::Discrete && mapsStayInPlace();
  return WHERRY_OK;
}

void OpenClDevice::close() {
  for (cl_command_queue queue : queues_)
    if (queue)
      cl_.ReleaseCommandQueue(queue);
  if (context_)
    cl_.ReleaseContext(context_);
  destroy(this);
}

} // namespace wherry::runtime::gpu
