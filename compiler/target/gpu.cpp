#include "compiler/target/gpu.h"

#include "base/error.h"
#include "compiler/target/gpu_family.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/MathExtras.h>

namespace wherry {
namespace {

constexpr struct {
  const char* name;
  bool Gpu::* field;
} kFlags[] = {{"software", &Gpu::software},
              {"discrete", &Gpu::discrete},
              {"int64", &Gpu::int64},
              {"float16", &Gpu::float16},
              {"dot", &Gpu::dot}};

constexpr struct {
  const char* name;
  int64_t Gpu::* field;
  int64_t least, most;
} kLimits[] = {{"group", &Gpu::groupSize, 1, INT32_MAX},
               {"shared", &Gpu::sharedBytes, 0, INT32_MAX},
               {"buffers", &Gpu::buffers, 4, 8},
               {"range", &Gpu::range, 4096, INT32_MAX},
               {"lanes", &Gpu::lanes, 4, 16},
               {"images", &Gpu::images, 0, INT32_MAX},
               {"subgroup", &Gpu::subgroup, 4, 128},
               {"matrix", &Gpu::matrix, 8, 32}};

/// The families that have a word of their own, and are not told by a flag.
constexpr GpuFamily kVendors[] = {GpuFamily::Adreno, GpuFamily::Mali, GpuFamily::PowerVr,
                                  GpuFamily::V3d};

const GpuTraits& rowOf(GpuFamily family) { return gpuFamilies()[static_cast<int>(family)]; }

std::string allProperties() {
  std::vector<std::string> words;
  for (GpuFamily family : kVendors)
    words.emplace_back(rowOf(family).name);
  for (const auto& flag : kFlags)
    words.emplace_back(flag.name);
  for (const auto& limit : kLimits)
    words.push_back(format("{}:N", limit.name));
  return llvm::join(words, ", ");
}

void readProperty(Gpu& gpu, llvm::StringRef word) {
  auto [name, number] = word.split(':');
  for (GpuFamily family : kVendors) {
    if (word != rowOf(family).name)
      continue;
    if (gpu.family != GpuFamily::AnyPhone && gpu.family != family)
      throw Error(
          format("the target's gpu= has both {} and {}", rowOf(gpu.family).name, word.str()),
          "name one family, or none for kernels that suit any phone");
    gpu.family = family;
    return;
  }
  for (const auto& flag : kFlags)
    if (word == flag.name) {
      gpu.*flag.field = true;
      return;
    }
  for (const auto& limit : kLimits) {
    if (name != limit.name)
      continue;
    int64_t& value = gpu.*limit.field;
    if (number.getAsInteger(10, value) || value < limit.least || value > limit.most)
      throw Error(format("the target's gpu= has {}", quote(word)),
                  format("write {}:N, with N from {} to {}", limit.name, limit.least, limit.most));
    return;
  }
  throw Error(
      format("a GPU has no property {}", quote(word)),
      format("the properties are {}; `wherry doctor` spells a device's own", allProperties()));
}

} // namespace

Gpu parseGpu(std::string_view text) {
  auto words = llvm::to_vector(llvm::split(text, '+'));
  if (words[0] != "vulkan" && words[0] != "opencl")
    throw Error(format("there is no GPU API named {}", quote(words[0])),
                "write gpu=vulkan or gpu=opencl");
  Gpu gpu{.api = words[0] == "vulkan" ? Gpu::Vulkan : Gpu::OpenCl};
  for (llvm::StringRef word : llvm::drop_begin(words))
    readProperty(gpu, word);
  if (gpu.lanes > gpu.can().widestVector || 16 % gpu.lanes != 0)
    throw Error(format("{} has no vectors of {} floats", gpu.apiName(), gpu.lanes),
                "lanes is 4, or for opencl also 8 or 16");
  for (int64_t size : {gpu.subgroup, gpu.matrix})
    if (size != 0 && !llvm::isPowerOf2_64(size))
      throw Error(format("a GPU has no subgroups or matrices of size {}", size),
                  "write the power of two that `wherry devices` prints");
  if (gpu.discrete && gpu.family == GpuFamily::AnyPhone)
    gpu.family = GpuFamily::Discrete;
  const GpuTraits& traits = rowOf(gpu.family);
  gpu.images = traits.images ? gpu.images : 0;
  // OpenCL has no portable way to fix a subgroup's size, and no cooperative matrices.
  gpu.subgroup = traits.subgroups && gpu.api == Gpu::Vulkan ? gpu.subgroup : 0;
  gpu.matrix = traits.matrices && gpu.api == Gpu::Vulkan ? gpu.matrix : 0;
  return gpu;
}

GpuCapabilities Gpu::can() const {
  // Mesa's lavapipe ends an invocation's loops, silently, after 65,535 rounds.
  constexpr GpuCapabilities kByApi[] = {{4, true, true, true, 60'000},
                                        {16, false, false, false, 1 << 20}};
  return kByApi[api];
}

std::string Gpu::text() const {
  std::string text = apiName();
  if (llvm::is_contained(kVendors, family))
    text += format("+{}", rowOf(family).name);
  for (const auto& flag : kFlags)
    if (this->*flag.field)
      text += format("+{}", flag.name);
  for (const auto& limit : kLimits)
    if (this->*limit.field != Gpu().*limit.field)
      text += format("+{}:{}", limit.name, this->*limit.field);
  return text;
}

} // namespace wherry
