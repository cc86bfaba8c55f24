#include "runtime/drivers/gpu/sharing.h"

#include "runtime/drivers/gpu/disk_cache.h"
#include "runtime/drivers/gpu/features.h"
#include "runtime/drivers/gpu/search.h"

namespace wherry::runtime::gpu {
namespace {

/// Guards the list, and each device's count of references.
uint32_t openDevicesLock;
Device* openDevices;

template <typename T>
void unlink(T*& head, T* item) {
  T** link = &head;
  while (*link && *link != item)
    link = &(*link)->next;
  if (*link)
    *link = item->next;
}

bool isLost(const Device& device) { return __atomic_load_n(&device.lost, __ATOMIC_RELAXED); }

wherry_status openDevice(const Api& api, const char* library, uint32_t number, bool validate,
                         Device*& device, Report& report) {
  wherry_gpu_report tried;
  Text log(tried.text);
  device = search(api, library, validate, log);
  if (!device) {
    report.message.add("there is no ", api.title, " device for ", report.subject, "; tried");
    for (const char* at = tried.text; *at; ++at)
      report.message.add(at == tried.text || at[-1] == '\n' ? "\n  " : "", Item{at, *at != '\n'});
    report.hint.add("install the GPU's driver, name its library in ", api.variable,
                    ", or compile without gpu=; `wherry doctor` says more");
    return WHERRY_ERROR_NO_DEVICE;
  }
  if (number > device->foundCount) {
    for (size_t at = 0; at < device->foundCount; ++at)
      report.hint.add(at ? ", " : "", at + 1, " is ", Quoted{device->found[at].name});
    return report.fail(WHERRY_ERROR_NO_DEVICE, "there is no ", api.title, " device ", number);
  }
  device->chosen = number ? number - 1 : preferred(*device);
  return device->start(report);
}

size_t bytesOfProgram(const wherry_gpu_program& table) {
  return roundUp(sizeof(Program), 8) + table.kernel_count * sizeof(uint64_t);
}

/// Another program that holds these weights, or null.
const Program* holderOf(const Device& device, const void* weights, size_t bytes) {
  const Program* program = device.programs;
  while (program && (program->source != weights || program->weights.bytes != bytes))
    program = program->next;
  return program;
}

void dropProgram(Device& device, Program* program) {
  unlink(device.programs, program);
  device.discard(*program);
  if (!program->source || !holderOf(device, program->source, program->weights.bytes))
    device.free(program->weights);
  platform::freePages(program, bytesOfProgram(*program->table));
}

wherry_status allocateOn(Device& device, Buffer& buffer, uint64_t bytes, Use use,
                         const void* contents, Report& report) {
  // Kernels address a buffer with 31 bits.
  constexpr uint32_t kReach = INT32_MAX - kOffsetAlign + 1;
  const Facts& facts = device.facts();
  uint32_t largest = facts.largestBuffer < kReach ? facts.largestBuffer & -16U : kReach;
  if (bytes > largest) {
    report.hint.add("use smaller inputs, --precision f16, or the CPU");
    return report.fail(WHERRY_ERROR_RESOURCES, report.subject, " needs ", bytes,
                       " bytes in one buffer, and ", Quoted{facts.name}, " allows ", largest);
  }
  buffer = {.device = &device,
            .serial = ++device.serials,
            .bytes = static_cast<size_t>(roundUp(bytes ? bytes : 1, 16)),
            .use = use};
  return device.allocate(buffer, contents, report);
}

/// A driver may refuse what it saved itself, at any step: old Adrenos do.
wherry_status buildKernels(Device& device, Program& program, const char* cacheFolder,
                           Report& report) {
  const wherry_gpu_program& table = *program.table;
  DiskCache cache(cacheFolder, hashOf(&table.hash, sizeof table.hash, device.facts().identity));
  if (cache.contents().data) {
    Report unheard(nullptr);
    if (device.build(program, cache, unheard) == WHERRY_OK)
      return WHERRY_OK;
    WHERRY_TRY(checkAlive(device, report));
    device.discard(program);
    program.whole = 0;
    __builtin_memset(program.images, 0, sizeof program.images);
    __builtin_memset(program.kernels, 0, table.kernel_count * sizeof(uint64_t));
    cache.dropContents();
  }
  return device.build(program, cache, report);
}

wherry_status moveWhole(Buffer* buffer, bool toDevice, wherry_error* error) {
  Report report(error, "a buffer");
  return buffer ? transfer(*buffer, 0, buffer->bytes, toDevice, report)
                : report.fail(WHERRY_ERROR_ARGUMENT, "the buffer is null");
}

} // namespace

wherry_status acquireDevice(const Api& api, const wherry_instance_options& options, Device*& device,
                            Report& report) {
  const char* library = chosenLibrary(api, options.gpu_library);
  uint64_t libraryHash = library ? hashOf(library, lengthOf(library)) : 0;
  bool validate = options.gpu_flags & WHERRY_GPU_VALIDATE;
  Lock lock(openDevicesLock);
  for (device = openDevices; device; device = device->next)
    if (device->api == &api && device->libraryHash == libraryHash &&
        device->validates == validate && !isLost(*device) &&
        device->chosen == (options.gpu ? options.gpu - 1 : preferred(*device)))
      break;
  if (!device) {
    if (wherry_status status = openDevice(api, library, options.gpu, validate, device, report)) {
      if (device)
        device->close();
      device = nullptr;
      return status;
    }
    device->libraryHash = libraryHash;
    device->next = openDevices;
    openDevices = device;
  }
  ++device->references;
  return WHERRY_OK;
}

void releaseDevice(Device& device) {
  Lock lock(openDevicesLock);
  if (--device.references)
    return;
  unlink(openDevices, &device);
  device.close();
}

wherry_status checkAlive(const Device& device, Report& report) {
  if (!isLost(device))
    return WHERRY_OK;
  report.hint.add("make a new instance, and new buffers");
  return report.fail(WHERRY_ERROR_DEVICE_LOST, "the GPU ", Quoted{device.facts().name},
                     " was lost earlier");
}

wherry_status acquireProgram(Device& device, const wherry_gpu_program& table, const void* weights,
                             size_t sharedBytes, const char* cacheFolder, Program*& program,
                             Report& report) {
  Lock lock(device.lock);
  WHERRY_TRY(checkAlive(device, report));
  for (program = device.programs; program; program = program->next)
    if (program->table == &table) {
      ++program->references;
      return WHERRY_OK;
    }
  WHERRY_TRY(checkNeeds(device, table, report));
  char* memory = static_cast<char*>(platform::allocatePages(bytesOfProgram(table)));
  if (!memory)
    return report.outOfMemory(bytesOfProgram(table));
  auto* made = reinterpret_cast<Program*>(memory);
  *made = {.next = device.programs,
           .table = &table,
           .references = 1,
           .kernels = reinterpret_cast<uint64_t*>(memory + roundUp(sizeof(Program), 8))};
  device.programs = made;
  wherry_status status = WHERRY_OK;
  if (const Program* holder = sharedBytes ? holderOf(device, weights, sharedBytes) : nullptr)
    made->weights = holder->weights;
  else if (uint64_t bytes = sharedBytes ? sharedBytes : table.weight_bytes)
    status = allocateOn(device, made->weights, bytes, Use::Weights, weights, report);
  if (status == WHERRY_OK && sharedBytes)
    made->source = weights;
  if (status == WHERRY_OK && table.kernel_count)
    status = buildKernels(device, *made, cacheFolder, report);
  if (status == WHERRY_OK)
    program = made;
  else
    dropProgram(device, made);
  return status;
}

void releaseProgram(Device& device, Program* program) {
  Lock lock(device.lock);
  if (program && --program->references == 0)
    dropProgram(device, program);
}

wherry_status allocateBuffer(Device& device, size_t bytes, Use use, Buffer*& buffer,
                             Report& report) {
  buffer = nullptr;
  WHERRY_TRY(checkAlive(device, report));
  auto* made = create<Buffer>();
  if (!made)
    return report.outOfMemory(sizeof *made);
  {
    Lock lock(device.lock);
    if (wherry_status status = allocateOn(device, *made, bytes, use, nullptr, report)) {
      device.free(*made);
      destroy(made);
      return status;
    }
    made->next = device.buffers;
    buffer = device.buffers = made;
  }
  Lock lock(openDevicesLock);
  ++device.references;
  return WHERRY_OK;
}

Buffer* bufferAt(Device& device, const void* data, size_t bytes) {
  Lock lock(device.lock);
  Buffer* buffer = device.buffers;
  while (buffer &&
         !Bytes{buffer->host, buffer->bytes}.holds(
             reinterpret_cast<uintptr_t>(data) - reinterpret_cast<uintptr_t>(buffer->host), bytes))
    buffer = buffer->next;
  return buffer;
}

wherry_status startTransfer(Buffer& buffer, size_t offset, size_t bytes, bool toDevice,
                            Report& report) {
  Lock lock(buffer.device->lock);
  WHERRY_TRY(checkAlive(*buffer.device, report));
  return buffer.device->transfer(buffer, offset, bytes, toDevice, report);
}

wherry_status transfer(Buffer& buffer, size_t offset, size_t bytes, bool toDevice, Report& report) {
  WHERRY_TRY(startTransfer(buffer, offset, bytes, toDevice, report));
  Lock lock(buffer.device->lock);
  return buffer.apart || buffer.isDue() ? buffer.device->wait(report) : WHERRY_OK;
}

} // namespace wherry::runtime::gpu

void wherry_buffer_release(wherry_buffer* buffer) {
  namespace gpu = wherry::runtime::gpu;
  if (!buffer)
    return;
  gpu::Device& device = *buffer->device;
  {
    gpu::Lock lock(device.lock);
    // A run that failed may have left a copy queued.
    if (wherry::runtime::Report quiet(nullptr); device.busy)
      device.wait(quiet);
    gpu::unlink(device.buffers, buffer);
    device.free(*buffer);
  }
  wherry::runtime::destroy(buffer);
  gpu::releaseDevice(device);
}

void* wherry_buffer_memory(wherry_buffer* buffer) { return buffer->host; }

DLDevice wherry_buffer_device(const wherry_buffer* buffer) {
  return {buffer->device->api->dlpack, static_cast<int>(buffer->device->chosen)};
}

wherry_status wherry_buffer_upload(wherry_buffer* buffer, wherry_error* error) {
  return wherry::runtime::gpu::moveWhole(buffer, /*toDevice=*/true, error);
}

wherry_status wherry_buffer_download(wherry_buffer* buffer, wherry_error* error) {
  return wherry::runtime::gpu::moveWhole(buffer, /*toDevice=*/false, error);
}
