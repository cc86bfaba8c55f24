// Walks the chain from this machine to a right answer on a device. It prints each link that holds,
// and the first that does not ends it with that link's own error and hint.
#include "base/error.h"
#include "driver/compiler.h"
#include "driver/progress.h"
#include "session/device.h"
#include "tools/command_line.h"
#include "tools/commands/probe_model.h"
#include "tools/table.h"

namespace wherry {
namespace {

using namespace session;

void holds(std::string_view fact) {
  wipeProgress();
  fmt::print("ok  {}\n", fact);
  std::fflush(stdout);
}

void describeDevice(const DeviceInfo& info) {
  holds(format("the server answers: {}, {} {}, {} of memory", info.target, info.cores,
               info.cores == 1 ? "core" : "cores", formatBytes(info.memoryBytes)));
}

void tryProbeModel(Device& device, const TargetInfo& target, int gpu = 0) {
  TemporaryFolder folder;
  ProbeModel probe = makeProbeModel();
  Form form = device.info().form;
  Path model = folder.path() / "probe.onnx";
  Path compiled = folder.path() / (form == Form::Firmware ? "probe.elf" : "probe.so");
  writeFileAtomically(model, probe.onnx);
  driver::compile(model, target, {}, form, compiled);
  holds(format("a tiny model compiles for {}", target.name));

  DeviceModule module = device.load(compiled);
  holds("it loads");

  std::vector<Tensor> outputs = device.run(module, {probe.input}, {.gpu = {gpu}});
  if (outputs.size() != 1 || outputs[0].toDoubles() != probe.expected.toDoubles())
    throw Error(
        format("a tiny matrix product gives the wrong answer on {}", device.info().name),
        "this is a fault in Wherry or in the device: please report it, with the lines above");
  const char* processor = gpuApiOf(target.name).empty() ? "CPU" : "GPU";
  holds(
      format("it gives the right answer on the {}", target.arch == "hexagon" ? "DSP" : processor));
}

/// A device need have no GPU, so what the search finds is only noted.
void tryGpus(Device& device, const std::string& cpuTarget, const char* api) {
  auto [gpus, report] = device.findGpus(api);
  for (const std::string& line : report)
    fmt::print("--  {}: {}\n", api, line);
  int number = 0;
  for (const DeviceGpu& gpu : gpus) {
    holds(format("{} device {} is {}", api, ++number, gpu.name));
    tryProbeModel(device, driver::describeTarget(format("{},gpu={}", cpuTarget, gpu.target)),
                  number);
  }
}

/// Nor need it have a DSP. One that it has and that does not work ends the walk.
void tryDsp(Device& device) {
  auto [dsps, report] = device.findGpus(kOwnDsp);
  for (const std::string& line : report)
    fmt::print("--  {}: {}\n", kOwnDsp, line);
  for (const DeviceGpu& dsp : dsps) {
    holds(format("the DSP is a {}", dsp.name));
    tryProbeModel(device, driver::describeTarget(dsp.target));
  }
}

void walk(const DeviceRequest& request, const std::string& targetText) {
  ConnectOptions options = {.onProgress = holds};
  options.target =
      driver::describeTarget(targetText.empty() ? "host" : provisionalTarget(targetText));
  holds("the compiler starts");

  Device device = connect(request, options);
  const DeviceInfo& info = device.info();
  if (info.form == Form::Firmware && info.emulated)
    holds("the emulator is installed");
  else
    describeDevice(info);

  if (info.form == Form::Firmware && !info.emulated) {
    fmt::print("This board runs only the model in its firmware. To try that one: wherry check "
               "MODEL --on {}\n",
               info.name);
    return;
  }
  tryProbeModel(device, driver::describeTarget(targetOn(device, targetText)));
  if (targetText.empty() && !info.emulated) {
    for (const char* api : kGpuApis)
      tryGpus(device, targetOn(device, ""), api);
    tryDsp(device);
  }
}

} // namespace

int doctorCommand(CommandLine& line) {
  DeviceRequest request;
  std::string target;
  line.add(optionsOf(request));
  line.add("-t,--target TARGET", target, parse::text(),
           "What to compile for; by default, what the device reports");
  line.parse();
  attend([&] { walk(request, target); });
  return 0;
}

} // namespace wherry
