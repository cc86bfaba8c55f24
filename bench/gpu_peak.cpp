// Times a kernel of nothing but multiply-adds on the preferred GPU, through the runtime's own
// driver:
//
//   gpu_peak API CODE GROUP_SIZE MULTIPLY_ADDS
//
// CODE is SPIR-V, or OpenCL C with a kernel `peak`, each of whose invocations makes so many. It
// takes one buffer and two words. gpu_share.py writes it. The result is multiply-adds a second.
#include "runtime/drivers/gpu/queue.h"
#include "runtime/drivers/gpu/search.h"
#include "runtime/drivers/gpu/sharing.h"

#include <algorithm>
#include <cstdio>
#include <fstream>
#include <iterator>
#include <string>
#include <vector>

namespace {

namespace gpu = wherry::runtime::gpu;

/// A wherry_gpu_program with all that its offsets point to, but for the code, which follows.
struct Table {
  wherry_gpu_program program;
  wherry_gpu_kernel kernel;
  uint32_t layerName;
  char name[8];
};

std::vector<uint64_t> tableOf(const std::string& code, bool isSource, uint32_t groupSize) {
  uint32_t name = offsetof(Table, name), start = sizeof(Table), bytes = code.size();
  Table table = {.program = {.kernel_count = 1,
                             .kernels = offsetof(Table, kernel),
                             .layer_names = offsetof(Table, layerName),
                             .source = start,
                             .group_size = groupSize},
                 .kernel = {.code = isSource ? name : start,
                            .code_bytes = bytes,
                            .group_size = groupSize,
                            .binding_count = 1},
                 .layerName = name,
                 .name = "peak"};
  std::vector<uint64_t> words((start + bytes) / sizeof(uint64_t) + 1);
  auto* all = reinterpret_cast<char*>(words.data());
  std::ranges::copy(code, std::copy_n(reinterpret_cast<const char*>(&table), start, all));
  return words;
}

wherry_status measure(char** arguments, double& best, wherry::runtime::Report& report) {
  const gpu::Api* api = gpu::apiOfTarget((std::string("gpu=") + arguments[1]).c_str());
  std::ifstream file(arguments[2], std::ios::binary);
  if (!api || !file)
    return report.fail(WHERRY_ERROR_ARGUMENT, "the API is unknown, or the code cannot be read");
  size_t groupSize = std::stoul(arguments[3]), work = groupSize * std::stoul(arguments[4]);
  static std::vector<uint64_t> table =
      tableOf({std::istreambuf_iterator(file), {}}, api == &gpu::kOpenCl, groupSize);

  gpu::Device* device = nullptr;
  gpu::Program* program = nullptr;
  gpu::Buffer* result = nullptr;
  static gpu::Queue queue;
  WHERRY_TRY(gpu::acquireDevice(*api, {}, device, report));
  WHERRY_TRY(gpu::acquireProgram(*device, *reinterpret_cast<wherry_gpu_program*>(table.data()),
                                 nullptr, 0, "", program, report));
  WHERRY_TRY(gpu::allocateBuffer(*device, 16, gpu::Use::Working, result, report));
  if (!queue.open(*device, 32))
    return report.outOfMemory(sizeof queue);

  // Launches double until one fills the device for long enough, and then its clock gets time to
  // rise.
  constexpr uint64_t kLongEnough = 50'000'000;
  for (size_t groups = 16, repeats = 0; repeats < 8;) {
    gpu::Launch launch = {.bindings = {{result, result->serial, 0, result->bytes}}};
    uint64_t nanoseconds = 0;
    queue.restart(*program, &nanoseconds);
    WHERRY_TRY(queue.add(launch, groups, work, report));
    WHERRY_TRY(queue.finish(report));
    if (nanoseconds < kLongEnough) {
      groups *= 2;
      continue;
    }
    best =
        std::max(best, 1e9 * static_cast<double>(groups * work) / static_cast<double>(nanoseconds));
    ++repeats;
  }
  return WHERRY_OK;
}

} // namespace

int main(int count, char** arguments) {
  if (count != 5) {
    std::fprintf(stderr, "usage: gpu_peak API CODE GROUP_SIZE MULTIPLY_ADDS\n");
    return 2;
  }
  wherry_error error;
  wherry::runtime::Report report(&error, "the kernel");
  double best = 0;
  if (measure(arguments, best, report) != WHERRY_OK) {
    std::fprintf(stderr, "error: %s\n", error.message);
    return 1;
  }
  std::printf("%.0f\n", best);
  return 0;
}
