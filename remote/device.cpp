#include "remote/device.h"

#include "base/module/elf_note.h"
#include "base/text.h"
#include "remote/c/toolchain.h"
#include "remote/connection.h"
#include "remote/crash.h"
#include "remote/module_hash.h"
#include "remote/transports/emulator.h"
#include "remote/transports/transport.h"

#include <wherry/abi.h>
#include <wherry/runtime.h>

#include <algorithm>
#include <sstream>

namespace wherry {

using namespace remote;
using namespace std::chrono_literals;

namespace {

void putShape(Message& message, DType type, const Dims& dims) {
  if (dims.size() > WHERRY_MAX_RANK)
    throw Error(ErrorKind::Input, format("a tensor has {} dimensions, and the limit is {}",
                                         dims.size(), WHERRY_MAX_RANK));
  message.u32(static_cast<uint32_t>(type)).u32(dims.size()).bytes(std::as_bytes(std::span(dims)));
}

void putTensor(Message& message, const Tensor& tensor) {
  putShape(message.u32(0), tensor.type(), tensor.dims());
  message.bytes(tensor.bytes());
}

/// One that is left out is read from the state.
void putTensor(Message& message, const std::optional<Tensor>& tensor) {
  tensor ? putTensor(message, *tensor) : void(message.u32(kInState));
}

void putTensor(Message& message, const DeviceTensor& tensor) {
  if (tensor.handle == 0)
    throw Error(ErrorKind::Input, "a tensor of the call was never allocated on the device");
  message.u32(tensor.handle);
}

void putTensors(Message& message, const auto& tensors) {
  message.u32(tensors.size());
  for (const auto& tensor : tensors)
    putTensor(message, tensor);
}

std::pair<DType, Dims> takeShape(Connection& connection) {
  std::optional<DType> type = dtypeNumbered(connection.u32());
  uint32_t rank = connection.u32();
  if (!type || rank > WHERRY_MAX_RANK)
    connection.fail("it sent a tensor of no known type");
  Dims dims(rank);
  connection.bytes(std::as_writable_bytes(std::span(dims)));
  return {*type, dims};
}

Tensor takeTensor(Connection& connection) {
  auto [type, dims] = takeShape(connection);
  connection.expect(checkedByteSize(type, dims));
  Tensor tensor(type, std::move(dims));
  connection.bytes(tensor.bytes());
  return tensor;
}

std::vector<Tensor> takeOutputs(Connection& reply) {
  std::vector<Tensor> outputs;
  for (uint32_t count = std::min(reply.u32(), kMaxTensorsInCall); count > 0; --count)
    outputs.push_back(takeTensor(reply));
  reply.finish();
  return outputs;
}

double median(std::vector<double> values) {
  auto middle = values.begin() + values.size() / 2;
  std::nth_element(values.begin(), middle, values.end());
  return *middle;
}

/// A device knows a module by `alias`, perhaps at the end of a path. The user knows it by `name`.
std::string renamed(std::string text, const std::string& alias, const std::string& name) {
  for (size_t from = 0, at; (at = text.find(alias, from)) != std::string::npos;) {
    size_t start = text.find_last_of(" '\"\n", at) + 1;
    text.replace(start, at + alias.size() - start, name);
    from = start + name.size();
  }
  return text;
}

Count countOf(const Tally& tally) {
  return {static_cast<int64_t>(tally.instructions), static_cast<int64_t>(tally.cycles)};
}

} // namespace

class Device::Session {
public:
  Session(std::string_view on, const ConnectOptions& options) : on_(on) {
    info.name = printable(on);
    info.emulated = isEmulator(on);
    runLimit_ = options.timeout.value_or(info.emulated ? 600s : 60s);
    if (options.target && options.target->arch == "c") {
      toolchain_.emplace(on, options);
      info.form = Form::Firmware;
      info.target = options.target->name;
      return;
    }
    if (!info.emulated) {
      greet(openStream(on, options));
      return;
    }
    emulation_.emplace(on, options);
    replay_ = {.target = options.target, .timeout = options.timeout};
    if (emulation_->wholeBoard())
      info.form = Form::Firmware;
    else
      greet(emulation_->startServer());
    info.target = options.target->name;
  }

  DeviceInfo info;

  /// Returns the connection at the reply's fields.
  Connection& call(Message& request, bool runs, const std::function<void(Kind)>& onEvent = {}) {
    if (toolchain_)
      throw Error(ErrorKind::Device,
                  format("the C of {} is built and started afresh for each call, so it keeps "
                         "nothing between calls",
                         info.target),
                  "use `run`, `check` or `bench`, or choose a CPU with -t");
    if (!connection_)
      throw Error(ErrorKind::Device,
                  format("{} starts its board only when firmware is loaded", info.name),
                  "load the firmware first");
    connection_->patience = runs ? runLimit_ : std::max<Connection::Duration>(runLimit_, 60s);
    try {
      connection_->call(request, onEvent);
    } catch (const Refusal& refusal) {
      std::string message = refusal.what();
      for (const auto& [alias, name] : names_)
        message = renamed(message, alias, name);
      throw Refusal(refusal.kind(), message, refusal.hint());
    }
    return *connection_;
  }

  /// For the requests whose reply is one number.
  uint32_t ask(Message& request) {
    Connection& reply = call(request, /*runs=*/false);
    uint32_t value = reply.u32();
    reply.finish();
    return value;
  }

  /// The start of a request about a method, whose GPU options the device is told first.
  Message modelMessage(Kind kind, const DeviceModule& module, const RunOptions& options) {
    if (options.gpu != gpu_)
      ask(Message(Kind::Configure)
              .u32(options.gpu.number)
              .u32(options.gpu.flags())
              .u32(options.gpu.batchLength));
    gpu_ = options.gpu;
    uint64_t cores = 0;
    for (int core : options.cores) {
      if (core < 0 || core >= 64)
        throw Error(ErrorKind::Usage, format("cannot choose core {}", core),
                    "cores are numbered from 0 to 63");
      cores |= uint64_t{1} << core;
    }
    Message message(kind);
    message.u32(module.handle).u32(module.method).u32(options.threads).u64(cores);
    return message;
  }

  /// The fields that Run and Time share.
  template <typename Inputs>
  Message callMessage(Kind kind, const DeviceModule& module, const RunOptions& options,
                      const Inputs& inputs, const std::vector<DeviceTensor>& outputs,
                      uint32_t flags) {
    Message message = modelMessage(kind, module, options);
    putTensors(message, inputs);
    putTensors(message, outputs);
    message.u32(flags);
    return message;
  }

  DeviceModule load(const Path& file, const std::string& name) {
    if (toolchain_) {
      toolchain_->load(file);
      return {1};
    }
    if (info.form == Form::Firmware)
      return findFirmware(file);
    FileContents contents(file);
    if (findFirmwareDescription(contents.text()))
      throw Error(ErrorKind::Incompatible,
                  format("{} is firmware, which only a board runs", quote(name)),
                  "run it with --on qemu and no -t, with --on 'exec:SIMULATOR {elf}', or flash it "
                  "and use --on serial:PATH");
    // A pipe has been read by now, and a name such as /dev/fd/3 means nothing to another process.
    std::error_code error;
    Path path = std::filesystem::canonical(file, error);
    if (capabilities_ & kLoadsPaths && std::filesystem::is_regular_file(path, error)) {
      names_[printable(path.string())] = printable(name);
      return {ask(Message(Kind::LoadPath).text(path.string()))};
    }
    Hash hash = contentHash(contents.bytes());
    names_[hexOf(hash)] = printable(name);
    if (uint32_t handle = ask(Message(Kind::Find).bytes(hash)))
      return {handle};
    return {ask(Message(Kind::Load).bytes(hash).bytes(contents.bytes())), /*sent=*/true};
  }

  template <typename Inputs>
  Timing time(const DeviceModule& module, const Inputs& inputs, const TimingOptions& options) {
    if (options.warmUps < 0 || options.leastRuns < 1 || options.mostRuns < options.leastRuns)
      throw Error(ErrorKind::Usage, "timing needs at least one run, and bounds that are in order");
    auto measure = [&](const TimingOptions& how, bool layers) {
      Message request =
          callMessage(Kind::Time, module, how.run, inputs, {}, layers ? kSendsLayers : 0U);
      request.u32(how.warmUps).u32(how.leastRuns).u32(how.mostRuns);
      return collectSamples(request.u64(std::chrono::nanoseconds(how.budget).count()));
    };
    Timing timing = measure(options, false);
    Plugin* counter = emulation_ ? emulation_->counter() : nullptr;
    // With more threads, a count would include however long each happened to spin.
    TimingOptions once = {.run = {.threads = 1, .gpu = gpu_}, .leastRuns = 1, .mostRuns = 1};
    TimingOptions again = counter ? once : options;
    again.warmUps = 0;
    if (counter) {
      if (timing.threads > 1)
        measure(again, false);
      if (std::optional<Tally> tally = counter->lastCount())
        timing.count = countOf(*tally);
      timing.core = emulation_->core();
      counter->startLayers();
    }
    if (options.layers)
      timing.layerSeconds = measure(again, true).layerSeconds;
    if (counter)
      std::ranges::transform(counter->layers(timing.layerSeconds.size()),
                             std::back_inserter(timing.layerCounts), countOf);
    return timing;
  }

  /// Does `work`, which runs `module`. If that crashes an emulator, the error names the layer.
  auto namingLayer(const DeviceModule& module, const std::vector<Tensor>& inputs,
                   const RunOptions& options, const auto& work) {
    bool replays = replay_ && !emulation_->crashed();
    try {
      return work();
    } catch (const Error& error) {
      if (!replays || !emulation_->crashed())
        throw;
      Device fresh = connect(on_, *replay_);
      fresh.session_->replay_.reset();
      throw withLayerOfCrash(error, std::move(fresh), files_[module.handle], module.method, inputs,
                             options);
    }
  }

private:
  void greet(std::unique_ptr<Stream> stream) {
    connection_.emplace(info.name, std::move(stream));
    Connection& reply = call(Message(Kind::Hello).u32(kProtocolVersion), /*runs=*/false);
    reply.expectOurVersion();
    capabilities_ = reply.u32();
    info.form = capabilities_ & kLoadsModules ? Form::Module : Form::Firmware;
    for (std::string* field : {&info.target, &info.architecture, &info.abi, &info.features})
      *field = printable(reply.text());
    info.cores = reply.u32();
    info.memoryBytes = reply.u64();
    uint64_t mark = reply.u64();
    reply.finish();
    reply.silenceHint = info.form == Form::Firmware && !info.emulated
                            ? "reset the board; if the model is only slow, raise --timeout"
                            : "if the model is only slow, raise --timeout";
    if (emulation_)
      emulation_->greeted(mark);
  }

  DeviceModule findFirmware(const Path& file) {
    Hash hash = firmwareHash(file);
    if (emulation_) {
      connection_.reset();
      greet(emulation_->startBoard(file));
    }
    if (uint32_t handle = ask(Message(Kind::Find).bytes(hash)))
      return {handle};
    throw Error(ErrorKind::Incompatible,
                format("{} runs firmware for another model, or from another release", info.name),
                format("flash the board with what `wherry compile MODEL -t {} -o OUT.elf` writes",
                       info.target));
  }

  Timing collectSamples(Message& request) {
    Timing timing;
    std::vector<std::vector<double>> layers;
    std::vector<double> cycles;
    Connection& reply = call(request, /*runs=*/true, [&](Kind kind) {
      if (kind != Kind::Sample || connection_->u32() == 0)
        return;
      timing.seconds.push_back(connection_->u64() / 1e9);
      for (size_t i = 0, count = connection_->u32(); i < count; ++i) {
        layers.resize(std::max(layers.size(), i + 1));
        layers[i].push_back(connection_->u64() / 1e9);
      }
      if (uint64_t count = connection_->u64())
        cycles.push_back(count);
    });
    timing.threads = reply.u32();
    if (uint64_t stackBytes = reply.u64())
      timing.stackBytes = stackBytes;
    reply.finish();
    if (timing.seconds.empty())
      reply.fail("it timed no run");
    if (!cycles.empty())
      timing.cycles = median(cycles);
    for (std::vector<double>& samples : layers)
      timing.layerSeconds.push_back(median(std::move(samples)));
    return timing;
  }

  friend class Device;
  std::string on_;
  std::optional<ConnectOptions> replay_; ///< For a second emulator, if this is a first.
  std::map<uint32_t, Path> files_;       ///< Of modules, by handle.
  std::optional<Emulation> emulation_;
  std::optional<Toolchain> toolchain_; ///< For C, in place of a connection.
  std::optional<Connection> connection_;
  Connection::Duration runLimit_;
  uint32_t capabilities_ = 0;
  GpuOptions gpu_;
  std::map<std::string, std::string> names_; ///< Of modules, by what the device calls them.
};

Device::Device(std::unique_ptr<Session> session) : session_(std::move(session)) {}
Device::Device(Device&&) noexcept = default;
Device& Device::operator=(Device&&) noexcept = default;
Device::~Device() = default;

Device Device::connect(std::string_view on, const ConnectOptions& options) {
  return Device(std::make_unique<Session>(on, options));
}

const DeviceInfo& Device::info() const { return session_->info; }

GpuSearch Device::findGpus(std::string_view api) {
  if (info().form == Form::Firmware)
    return {.report = {"a bare board has no GPU drivers"}};
  Connection& reply = session_->call(Message(Kind::FindGpus).text(api), /*runs=*/false);
  GpuSearch found;
  std::istringstream report(reply.text());
  for (std::string line; std::getline(report, line);)
    found.report.push_back(printable(line));
  for (uint32_t count = std::min(reply.u32(), 256U); count > 0; --count)
    found.gpus.push_back({printable(reply.text()), printable(reply.text()), reply.u32() != 0});
  reply.finish();
  return found;
}

DeviceModule Device::load(const Path& file, const std::string& name) {
  DeviceModule module = session_->load(file, name.empty() ? file.string() : name);
  session_->files_[module.handle] = file;
  return module;
}

void Device::unload(const DeviceModule& module) {
  session_->ask(Message(Kind::Unload).u32(module.handle));
  session_->files_.erase(module.handle);
}

uint32_t GpuOptions::flags() const {
  return (validate ? WHERRY_GPU_VALIDATE : 0) | (ifFaster ? WHERRY_GPU_IF_FASTER : 0);
}

DeviceVariant Device::variantOf(const DeviceModule& module, const RunOptions& options) {
  Message request = session_->modelMessage(Kind::Choose, module, options);
  Connection& reply = session_->call(request, /*runs=*/true);
  DeviceVariant variant{printable(reply.text()), printable(reply.text())};
  reply.finish();
  return variant;
}

DeviceTensor Device::allocate(DType type, const Dims& dims) {
  checkedByteSize(type, dims);
  Message request(Kind::Allocate);
  putShape(request, type, dims);
  return {session_->ask(request), type, dims};
}

void Device::write(const DeviceTensor& tensor, const Tensor& value) {
  if (value.type() != tensor.type || value.dims() != tensor.dims)
    throw Error(ErrorKind::Input,
                format("cannot write {} {} into a tensor of {} {}", nameOf(value.type()),
                       toString(value.dims()), nameOf(tensor.type), toString(tensor.dims)));
  std::span<const std::byte> bytes = value.bytes();
  session_->ask(Message(Kind::Write).u32(tensor.handle).u64(0).u64(bytes.size()).bytes(bytes));
}

Tensor Device::read(const DeviceTensor& tensor) {
  Tensor value(tensor.type, tensor.dims);
  read(tensor, value);
  return value;
}

void Device::read(const DeviceTensor& tensor, Tensor& value) {
  if (value.type() != tensor.type || value.dims() != tensor.dims)
    throw Error(ErrorKind::Input,
                format("cannot read {} {} into a tensor of {} {}", nameOf(tensor.type),
                       toString(tensor.dims), nameOf(value.type()), toString(value.dims())));
  Connection& reply = session_->call(
      Message(Kind::Read).u32(tensor.handle).u64(0).u64(value.bytes().size()), /*runs=*/false);
  reply.bytes(value.bytes());
  reply.finish();
}

void Device::free(const DeviceTensor& tensor) {
  session_->ask(Message(Kind::Free).u32(tensor.handle));
}

std::vector<Tensor> Device::run(const DeviceModule& module, const std::vector<Tensor>& inputs,
                                const RunOptions& options, const LayerObserver& observer) {
  if (session_->toolchain_)
    return session_->toolchain_->run(module.method, inputs, observer);
  bool observing = observer != nullptr;
  Message request =
      session_->callMessage(Kind::Run, module, options, inputs, {}, observing ? kSendsLayers : 0U);
  auto onEvent = [&](Kind kind) {
    if (kind != Kind::Layer || !observing)
      return;
    Connection& event = *session_->connection_;
    size_t layer = event.u32();
    int64_t bytes = event.u64();
    event.expect(bytes);
    Tensor result(DType::U8, {bytes});
    event.bytes(result.bytes());
    event.finish();
    observing = observer(layer, result.bytes());
  };
  return session_->namingLayer(module, inputs, options, [&] {
    return takeOutputs(session_->call(request, /*runs=*/true, onEvent));
  });
}

void Device::run(const DeviceModule& module, const std::vector<DeviceTensor>& inputs,
                 const std::vector<DeviceTensor>& outputs, const RunOptions& options) {
  if (outputs.empty())
    throw Error(ErrorKind::Input, "the call has no tensors for the model's outputs");
  Message request = session_->callMessage(Kind::Run, module, options, inputs, outputs, kKeepsState);
  session_->call(request, /*runs=*/true).finish();
}

std::vector<Tensor> Device::step(const DeviceModule& module,
                                 const std::vector<std::optional<Tensor>>& inputs,
                                 const std::vector<bool>& wanted, const RunOptions& options) {
  Message request = session_->modelMessage(Kind::Run, module, options);
  putTensors(request, inputs);
  request.u32(wanted.size());
  for (bool sent : wanted)
    request.u32(sent ? 0 : kInState);
  return takeOutputs(session_->call(request.u32(kKeepsState), /*runs=*/true));
}

Dims Device::stateShape(const DeviceModule& module, uint32_t state, const RunOptions& options) {
  Message request = session_->modelMessage(Kind::Shape, module, options);
  Connection& reply = session_->call(request.u32(state), /*runs=*/true);
  Dims dims = takeShape(reply).second;
  reply.finish();
  return dims;
}

Tensor Device::saveState(const DeviceModule& module, uint32_t state, const RunOptions& options) {
  Message request = session_->modelMessage(Kind::Save, module, options);
  Connection& reply = session_->call(request.u32(state), /*runs=*/true);
  Tensor value = takeTensor(reply);
  reply.finish();
  return value;
}

void Device::restoreState(const DeviceModule& module, uint32_t state,
                          const std::optional<Tensor>& value, const RunOptions& options) {
  Message request = session_->modelMessage(Kind::Restore, module, options);
  std::vector<Tensor> values(value ? 1 : 0, value.value_or(Tensor()));
  putTensors(request.u32(state), values);
  session_->ask(request);
}

void Device::rewind(const DeviceModule& module, std::optional<uint32_t> state, uint32_t length,
                    const RunOptions& options) {
  Message request = session_->modelMessage(Kind::Rewind, module, options);
  session_->ask(request.u32(state.value_or(kAllStates)).u32(length));
}

Timing Device::time(const DeviceModule& module, const std::vector<Tensor>& inputs,
                    const TimingOptions& options) {
  if (session_->toolchain_)
    return session_->toolchain_->time(module.method, inputs, options);
  return session_->namingLayer(module, inputs, options.run,
                               [&] { return session_->time(module, inputs, options); });
}

Timing Device::time(const DeviceModule& module, const std::vector<DeviceTensor>& inputs,
                    const TimingOptions& options) {
  return session_->time(module, inputs, options);
}

} // namespace wherry
