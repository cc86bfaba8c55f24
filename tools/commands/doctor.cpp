// Walks the chain from this machine to a right answer on a device. It prints each link that holds,
// and the first that does not ends it with that link's own error and hint.
#include "base/text.h"
#include "driver/compiler.h"
#include "driver/progress.h"
#include "session/device.h"
#include "tools/command_line.h"
#include "tools/table.h"

namespace wherry {
namespace {

using namespace session;

// Enough to fill vector registers, and little enough for a board with 16 KB of memory.
constexpr int kRows = 8, kDepth = 16, kColumns = 32;
constexpr const char* kProbe = R"(func.func @probe(%x: tensor<8x16xf32>) -> tensor<8x32xf32> {{
  %w = arith.constant dense<"0x{}"> : tensor<16x32xf32>
  %0 = arith.constant dense<0.0> : tensor<8x32xf32>
  %y = linalg.matmul ins(%x, %w : tensor<8x16xf32>, tensor<16x32xf32>)
                     outs(%0 : tensor<8x32xf32>) -> tensor<8x32xf32>
  return %y : tensor<8x32xf32>
}})";

/// So small that every device must multiply and add them exactly.
Tensor wholeNumbers(int rows, int columns, int period) {
  Tensor matrix(DType::F32, {rows, columns});
  for (int at = 0; at < matrix.count(); ++at)
    matrix.setInteger(at, at * 3 % period - period / 2);
  return matrix;
}

void holds(std::string_view fact) {
  wipeProgress();
  fmt::print("ok  {}\n", fact);
  std::fflush(stdout);
}

void tryProbeModel(Device& device, const std::string& targetText, int gpu = 0) {
  Tensor x = wholeNumbers(kRows, kDepth, 7), weights = wholeNumbers(kDepth, kColumns, 11);
  std::vector<double> product(size_t{kRows} * kColumns);
  for (int at = 0; at < kRows * kColumns; ++at)
    for (int k = 0; k < kDepth; ++k)
      product[at] +=
          x.getDouble(at / kColumns * kDepth + k) * weights.getDouble(k * kColumns + at % kColumns);

  TemporaryFolder folder;
  Path model = folder.path() / "probe.mlir";
  writeFileAtomically(model, format(kProbe, hexOf(weights.bytes())));
  TargetInfo target = driver::describeTarget(targetText);
  driver::Compiled compiled = driver::compileCached(model, target, {}, device.info().form);
  holds(format("a tiny model compiles for {}", target.name));

  DeviceModule module = device.load(compiled.path, "the tiny model");
  holds("it loads");

  std::vector<Tensor> outputs = device.run(module, {x}, {.gpu = {gpu}});
  if (outputs.size() != 1 || outputs[0].toDoubles() != product)
    throw Error(
        format("a tiny matrix product gives the wrong answer on {}", device.info().name),
        "this is a fault in Wherry or in the device: please report it, with the lines above");
  const char* processor = gpuApiOf(target.name).empty() ? "CPU" : "GPU";
  holds(
      format("it gives the right answer on the {}", target.arch == "hexagon" ? "DSP" : processor));
}

/// A device need have no GPU, so what the search finds is only noted.
void tryGpus(Device& device, const char* api) {
  auto [gpus, report] = device.findGpus(api);
  for (const std::string& line : report)
    fmt::print("--  {}: {}\n", api, line);
  int number = 0;
  for (const DeviceGpu& gpu : gpus) {
    holds(format("{} device {} is {}", api, ++number, gpu.name));
    tryProbeModel(device, format("{},gpu={}", targetOn(device, ""), gpu.target), number);
  }
}

/// Nor need it have a DSP. One that it has and that does not work ends the walk.
void tryDsp(Device& device) {
  auto [dsps, report] = device.findGpus(kOwnDsp);
  for (const std::string& line : report)
    fmt::print("--  {}: {}\n", kOwnDsp, line);
  for (const DeviceGpu& dsp : dsps) {
    holds(format("the DSP is a {}", dsp.name));
    tryProbeModel(device, dsp.target);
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
    holds(format("the server answers: {}, {} {}, {} of memory", info.target, info.cores,
                 info.cores == 1 ? "core" : "cores", formatBytes(info.memoryBytes)));

  if (info.form == Form::Firmware && !info.emulated) {
    fmt::print("This board runs only the model in its firmware. To try that one: wherry check "
               "MODEL --on {}\n",
               info.name);
    return;
  }
  tryProbeModel(device, targetOn(device, targetText));
  if (targetText.empty() && !info.emulated) {
    for (const char* api : kGpuApis)
      tryGpus(device, api);
    tryDsp(device);
  }
}

} // namespace

void doctorCommand(CommandLine& line) {
  DeviceRequest request;
  std::string target;
  line.add(optionsOf(request));
  line.add("-t,--target TARGET", target, parse::text(),
           "What to compile for; by default, what the device reports");
  line.parse();
  attend([&] { walk(request, target); });
}

} // namespace wherry
