// Somewhere that runs modules: this machine, an emulator, a board or a phone. Every transport ends
// in the same protocol, so whatever is written against Device works on all of them.
//
//   Device device = Device::connect("ssh://pi");
//   ... compile for device.info().target, to device.info().form ...
//   std::vector<Tensor> outputs = device.run(device.load("pose.so"), inputs);
//
// Every failure is an Error that names the device and carries what it logged. Its kind is Device
// unless the module (Module, Incompatible) or a tensor (Input) is to blame. After the device
// refuses a request it stays usable; after a crash, a timeout or a lost link, connect again. One
// thread uses a Device at a time.
#pragma once

#include "base/module/target_info.h"
#include "base/options/compile.h"
#include "base/os/file.h"
#include "base/tensor.h"

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace wherry {

struct ConnectOptions {
  /// Needed where isEmulator() holds, and for C, which only the user's own compiler can build.
  std::optional<TargetInfo> target;
  /// Makes `qemu` fill in Timing::count.
  bool countInstructions = false;
  /// --token-file. If empty, the token is WHERRY_TOKEN's value, if that is set.
  Path tokenFile;
  /// --timeout: how long one run of a model may take, and how long to queue at a tracker. The
  /// default is 60 s for a run (600 s under an emulator), and 600 s in a queue.
  std::optional<std::chrono::milliseconds> timeout;
  /// Hears of each link of the chain to the device that holds: "the device is reachable".
  std::function<void(std::string_view fact)> onProgress;
};

/// Whether `--on` names a device that has no target of its own: `qemu` and `exec:`.
bool isEmulator(std::string_view on);

struct DeviceInfo {
  std::string name;   ///< For messages: "ssh://pi".
  std::string target; ///< What to compile for, as -t spells it.
  /// What load() takes. Firmware means that the model is linked into the device's own program.
  Form form = Form::Module;
  bool emulated = false; ///< Its times mean nothing.

  // An emulated board starts only when its firmware is loaded, and says these then.
  std::string architecture, abi;
  std::string features; ///< By LLVM's names, with commas.
  int cores = 1;
  int64_t memoryBytes = 0;
};

struct DeviceGpu {
  std::string name;
  std::string target; ///< The value of `gpu=` that makes the most of it.
  bool preferred = false;
};

struct GpuSearch {
  /// RunOptions numbers them from 1.
  std::vector<DeviceGpu> gpus;
  /// What became of each library that was tried.
  std::vector<std::string> report;
};

/// As in wherry_instance_options.
struct GpuOptions {
  int number = 0;
  bool validate = false;
  int batchLength = 0;
  bool ifFaster = false;

  uint32_t flags() const;
  bool operator==(const GpuOptions&) const = default;
};

struct DeviceModule {
  uint32_t handle = 0;
  /// Its bytes had to be sent, because the device had not seen them before.
  bool sent = false;
  /// Which of its methods a call runs.
  uint32_t method = 0;
};

/// Which of a module's variants a device runs.
struct DeviceVariant {
  std::string target;
  std::string why; ///< Lines on why it is not a better one.
};

/// A tensor in the device's memory. It lives until it is freed or the connection ends.
struct DeviceTensor {
  uint32_t handle = 0;
  DType type = DType::F32;
  Dims dims;

  /// Stands for an input or an output that is state, and is left to that.
  static DeviceTensor inState() { return {UINT32_MAX}; }
};

struct RunOptions {
  /// 0 lets the device choose.
  int threads = 0;
  /// The cores that the threads may use, or empty for all.
  std::vector<int> cores;
  GpuOptions gpu;
};

/// Receives what `after_layer` in abi.h does, which LayerInfo says how to read. The bytes last
/// until it returns. Returning false skips the remaining layers' calls.
using LayerObserver = std::function<bool(size_t layer, std::span<const std::byte> result)>;

struct TimingOptions {
  RunOptions run;
  int warmUps = 3;
  /// Runs go on until `budget` is spent, within these bounds.
  int leastRuns = 5, mostRuns = 10'000;
  std::chrono::milliseconds budget{1000};
  /// Also times each layer, in further runs so that the whole call's time is not disturbed.
  bool layers = false;
};

/// What an emulator has counted.
struct Count {
  int64_t instructions = 0;
  /// An estimate, from the published timings of Timing::core. 0 if there is no such core.
  int64_t cycles = 0;
};

struct Timing {
  int threads = 1;                  ///< How many the device used.
  std::vector<double> seconds;      ///< Of each run, by the device's clock; 0 if it has none.
  std::vector<double> layerSeconds; ///< The median for each layer, if asked for.
  /// Of one run on one thread, with ConnectOptions::countInstructions.
  std::optional<Count> count;
  std::vector<Count> layerCounts; ///< Likewise, if layers were asked for.
  std::string core;
  /// The most stack that a warm-up run used, where the device can measure it.
  std::optional<int64_t> stackBytes;
  /// The median of the runs, on a board whose CPU counts them.
  std::optional<int64_t> cycles;
};

class Device {
public:
  /// `on` is the text of --on. Text that names no transport is a UsageError.
  static Device connect(std::string_view on, const ConnectOptions& options = {});
  Device(Device&&) noexcept;
  Device& operator=(Device&&) noexcept;
  ~Device();

  const DeviceInfo& info() const;
  /// `api` is "vulkan" or "opencl", or "hexagon" for a DSP.
  GpuSearch findGpus(std::string_view api);

  /// Loads a file of the form that info() asks for. Firmware starts an emulated board afresh; on a
  /// real board it must be the image that is already running there. Errors call the module `name`,
  /// if there is one.
  DeviceModule load(const Path& file, const std::string& name = {});
  void unload(const DeviceModule& module);
  /// Not for firmware, which has no variants.
  DeviceVariant variantOf(const DeviceModule& module, const RunOptions& options = {});

  /// Filled with zeros.
  DeviceTensor allocate(DType type, const Dims& dims);
  void write(const DeviceTensor& tensor, const Tensor& value);
  Tensor read(const DeviceTensor& tensor);
  /// Into memory that the caller already has, which is faster for a large tensor.
  void read(const DeviceTensor& tensor, Tensor& value);
  void free(const DeviceTensor& tensor);

  /// One round trip. Inputs and outputs are in the model's order.
  std::vector<Tensor> run(const DeviceModule& module, const std::vector<Tensor>& inputs,
                          const RunOptions& options = {}, const LayerObserver& observer = {});
  /// Likewise, with tensors that stay on the device.
  void run(const DeviceModule& module, const std::vector<DeviceTensor>& inputs,
           const std::vector<DeviceTensor>& outputs, const RunOptions& options = {});

  /// As the first, on the module's state. An input that is left out reads that, and only the
  /// outputs that are `wanted` come back.
  std::vector<Tensor> step(const DeviceModule& module,
                           const std::vector<std::optional<Tensor>>& inputs,
                           const std::vector<bool>& wanted, const RunOptions& options = {});

  // The module's states, by number, as in runtime.h.
  Dims stateShape(const DeviceModule& module, uint32_t state, const RunOptions& options = {});
  Tensor saveState(const DeviceModule& module, uint32_t state, const RunOptions& options = {});
  void restoreState(const DeviceModule& module, uint32_t state, const std::optional<Tensor>& value,
                    const RunOptions& options = {});
  void rewind(const DeviceModule& module, std::optional<uint32_t> state, uint32_t length,
              const RunOptions& options = {});

  /// Times whole calls on the device itself, so the link's speed plays no part.
  Timing time(const DeviceModule& module, const std::vector<Tensor>& inputs,
              const TimingOptions& options = {});
  Timing time(const DeviceModule& module, const std::vector<DeviceTensor>& inputs,
              const TimingOptions& options = {});

private:
  class Session;
  explicit Device(std::unique_ptr<Session> session);

  std::unique_ptr<Session> session_;
};

} // namespace wherry
