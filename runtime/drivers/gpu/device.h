// A GPU, whichever API drives it. Vulkan and OpenCL each implement Device, and all else (batches,
// sharing, the cache on disk, the search for a library) is written once against it.
//
// Launches and copies are only queued, and wait() is the one call that blocks. A buffer whose bytes
// the CPU shares is lent to the device by a launch (flushed, or unmapped), and comes back in a wait
// (invalidated, or mapped again).
#pragma once

#include "runtime/bytes.h"
#include "runtime/drivers/driver.h"

namespace wherry::runtime::gpu {

class Device;

/// How much the CPU has to do with a buffer.
enum class Use : uint8_t {
  Weights, ///< It writes them once, and keeps no view.
  Working, ///< An arena or a state, of which it asks for a part now and then.
  Shared   ///< Inputs and outputs, which it may touch whenever no launch is under way.
};

} // namespace wherry::runtime::gpu

/// Device memory, and the CPU's view of it.
struct wherry_buffer {
  wherry_buffer* next;
  wherry::runtime::gpu::Device* device;
  /// No two of a device's buffers ever have the same.
  size_t serial;
  size_t bytes;
  char* host;
  /// The API's objects.
  uint64_t handles[4];
  wherry::runtime::gpu::Use use;
  /// The view is a copy, and not the same bytes.
  bool apart;
  /// The view needs no flushing.
  bool coherent;
  /// The device may have written it since the CPU last had it, and the CPU has asked for it back.
  bool lent, wanted;

  /// Whether the next wait returns it to the CPU.
  bool isDue() const {
    return lent && (wanted || (use == wherry::runtime::gpu::Use::Shared && !apart));
  }
};

namespace wherry::runtime::gpu {

using Buffer = wherry_buffer;

/// What Vulkan guarantees, and so what every launch keeps to.
constexpr size_t kOffsetAlign = 256, kMaxGroups = 65535;

/// The views of the weights, from WHERRY_GPU_IMAGE_F32 on.
constexpr uint32_t kImages = 3, kTexelBytes[kImages] = {16, 8, 16};

/// A bit for each of those that a kernel reads.
uint32_t imagesOf(const wherry_gpu_kernel& kernel);

/// A module's kernels and weights on one device. Its instances share them.
struct Program {
  Program* next;
  const wherry_gpu_program* table;
  uint32_t references;
  /// The methods of a module have one such buffer among them, of the weights at `source`.
  Buffer weights;
  const void* source;
  /// The API's object for all kernels, and then that for each.
  uint64_t whole;
  uint64_t* kernels;
  uint64_t images[kImages];

  const char* at(uint32_t offset) const { return reinterpret_cast<const char*>(table) + offset; }
  const wherry_gpu_kernel& kernel(size_t number) const {
    return reinterpret_cast<const wherry_gpu_kernel*>(at(table->kernels))[number];
  }
  const char* layerName(size_t layer) const {
    return at(reinterpret_cast<const uint32_t*>(at(table->layer_names))[layer]);
  }
};

struct Binding {
  Buffer* buffer;
  size_t serial, offset, bytes;
};

/// One run of a kernel over some of its groups. It has no padding, and is compared as bytes.
struct Launch {
  uint32_t kernel, groups;
  uint32_t parameters[WHERRY_GPU_MAX_PARAMETERS];
  Binding bindings[WHERRY_GPU_MAX_BINDINGS];

  uint32_t layer() const { return parameters[1]; }
};

/// Launches that are submitted together, and run in order.
struct Batch {
  Launch* launches;
  size_t count, capacity;
  bool timed;
  /// The API's objects, once it is recorded.
  uint64_t handles[4];
};

/// In the order of preference.
enum class Kind : uint32_t { Software, Integrated, Discrete };

struct Facts {
  char name[128];
  Kind kind;
  /// As the API numbers them.
  uint32_t vendor;
  bool int64;
  /// The WHERRY_GPU_... features that work on it, and those of them that gain nothing there.
  uint32_t features, emulated;
  uint32_t imageTexels, usualSubgroup;
  /// Each is a sum of the powers of two that it allows.
  uint32_t subgroupSizes, matrixSides;
  uint32_t groupSize, sharedBytes, bindings;
  /// The most bytes in one binding, and in one buffer.
  uint32_t range, largestBuffer;
  /// The floats in a vector that it computes with best.
  uint32_t lanes;
  /// Changes with the driver's version.
  uint64_t identity;
};

class Lock {
public:
  explicit Lock(uint32_t& word);
  ~Lock();
  Lock(const Lock&) = delete;
  Lock& operator=(const Lock&) = delete;

private:
  uint32_t& word_;
};

class DiskCache;
struct Api;

/// The caller holds `lock` around each call after start(). What fails leaves nothing behind that
/// the matching call (close, free, discard, forget) would not release.
class Device {
public:
  static constexpr size_t kMaxFound = 16;

  /// Lists what a library offers in `found`. If that is nothing, it says why.
  virtual void probe(void* library, bool validate, Text& why) = 0;
  /// Opens `found[chosen]`.
  virtual wherry_status start(Report& report) = 0;
  /// Frees itself too.
  virtual void close() = 0;

  /// Of `buffer.bytes`, for `buffer.use`. Only weights have `contents`.
  virtual wherry_status allocate(Buffer& buffer, const void* contents, Report& report) = 0;
  virtual void free(Buffer& buffer) = 0;
  /// Lets the device see what the CPU has written to the view.
  virtual wherry_status handOver(Buffer& buffer, Report& report) = 0;
  /// Queues a copy between a buffer and a view that is apart.
  virtual wherry_status copy(Buffer& buffer, size_t offset, size_t bytes, bool toDevice,
                             Report& report) = 0;

  /// If this fails with what was in the cache, it is tried again without.
  virtual wherry_status build(Program& program, DiskCache& cache, Report& report) = 0;
  virtual void discard(Program& program) = 0;

  virtual wherry_status record(const Program&, Batch&, Report&) { return WHERRY_OK; }
  virtual void forget(Batch&) {}
  /// Starts a recorded batch. If that is timed, `times` is the device's until retire().
  virtual wherry_status submit(const Program& program, Batch& batch, uint64_t* times,
                               Report& report) = 0;
  /// Returns when all that anyone has queued is done, and the buffers that are due are the CPU's.
  virtual wherry_status wait(Report& report) = 0;
  /// Follows each submit() and a wait(), whether or not those failed, and fails unless the batch
  /// ran to its end. If that is timed, it gives each launch's nanoseconds.
  virtual wherry_status retire(Batch& batch, uint64_t* times, Report& report) = 0;

  /// Before a launch uses a buffer.
  wherry_status lend(Buffer& buffer, Report& report);
  /// Makes the device's bytes equal the CPU's for later launches, or the other way by the end of
  /// the next wait.
  wherry_status transfer(Buffer& buffer, size_t offset, size_t bytes, bool toDevice,
                         Report& report);
  /// Of one of the program's images.
  uint32_t texelsOf(const Program& program, size_t image) const;

  const Facts& facts() const { return found[chosen]; }

  /// Each words a failed call of the API.
  wherry_status failed(const char* call, const char* cause, int64_t code, Report& report) const;
  wherry_status exhausted(const char* call, Report& report) const;
  wherry_status wasLost(const char* call, const char* cause, int64_t code, Report& report);

  Facts found[kMaxFound] = {};
  size_t foundCount = 0, chosen = 0;
  /// Whether it has a clock. Set by start().
  bool timestamps = false;
  /// Whether a binding is a part of a buffer, and not always the whole.
  bool windows = false;
  /// Something has been queued since the last wait.
  bool busy = false;

  // What sharing.cpp keeps.
  const Api* api = nullptr;
  Device* next = nullptr;
  uint32_t references = 0, lock = 0;
  uint64_t libraryHash = 0;
  bool validates = false, lost = false;
  Buffer* buffers = nullptr;
  size_t serials = 0;
  Program* programs = nullptr;
};

struct Api {
  const char* name;  ///< As in `gpu=`.
  const char* title; ///< For messages.
  DLDeviceType dlpack;
  /// The variable that names a library to use in place of the system's.
  const char* variable;
  /// Where libraries are on each system, with commas. On Android, `@` stands for the system's root
  /// and `#` for lib or lib64.
  const char *onWindows, *onLinux, *onAndroid;
  Device* (*make)();
};

extern const Api kVulkan, kOpenCl; // NOLINT(bugprone-dynamic-static-initializers)

uint64_t hashOf(const void* data, size_t bytes, uint64_t seed = 0);
size_t lengthOf(const char* text);
/// What follows `prefix` in `text`, or null if that starts otherwise.
const char* after(const char* text, const char* prefix);
bool contains(const char* text, const char* part);

/// Between an API's handle, which is a pointer or 64 bits, and where it is kept.
template <typename Handle>
Handle handle(uint64_t kept) {
  Handle value;
  __builtin_memcpy(static_cast<void*>(&value), &kept, sizeof(Handle));
  return value;
}

template <typename Handle>
uint64_t keep(Handle value) {
  uint64_t kept = 0;
  __builtin_memcpy(&kept, static_cast<const void*>(&value), sizeof(Handle));
  return kept;
}

} // namespace wherry::runtime::gpu
