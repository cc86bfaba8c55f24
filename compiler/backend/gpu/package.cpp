#include "compiler/backend/gpu/package.h"

#include "base/error.h"
#include "base/size.h"

#include <llvm/Support/xxhash.h>

#include <cstring>

namespace wherry::gpu {
namespace {

template <typename T>
std::string bytesOf(const std::vector<T>& items) {
  return {reinterpret_cast<const char*>(items.data()), items.size() * sizeof(T)};
}

} // namespace

/// An image is only another way to load, so every schedule's weights can come through one.
void Package::bindImages(Shader& shader, const std::vector<int64_t>& weightEnds) {
  std::vector<int> kept;
  for (auto [operand, binding, end] : llvm::enumerate(shader.bindingOf, weightEnds)) {
    std::optional<int> image = end ? shader.imageFor(static_cast<int>(operand)) : std::nullopt;
    int64_t texels = image ? ceilDiv(end, int64_t{texelBytesOf(*image)}) : 0;
    if (image && texels <= shader.gpu.images) {
      binding = *image;
      needs_.image_texels = std::max<uint32_t>(needs_.image_texels, texels);
      continue;
    }
    if (!llvm::is_contained(kept, binding))
      kept.push_back(binding);
    binding = static_cast<int>(llvm::find(kept, binding) - kept.begin());
  }
  shader.bindingCount = static_cast<int>(kept.size());
}

int64_t Package::add(Shader shader, int64_t layer, const std::vector<int64_t>& weightEnds) {
  bindImages(shader, weightEnds);
  std::string code = api_ == Gpu::Vulkan ? bytesOf(emitSpirv(shader)) : emitOpenCl(shader);
  // Code says nothing of an operand that it never reads.
  std::string identity = format("{} {}", shader.sizeCount, bytesOf(shader.bindingOf) + code);
  auto [entry, isNew] = numbers_.try_emplace({shader.groupSize, identity}, kernels_.size());
  if (!isNew)
    return entry->second;
  wherry_gpu_kernel info = {.layer = static_cast<uint32_t>(layer),
                            .group_size = static_cast<uint32_t>(shader.groupSize),
                            .binding_count = static_cast<uint32_t>(shader.bindingCount),
                            .operand_count = static_cast<uint32_t>(shader.bindingOf.size()),
                            .size_count = static_cast<uint32_t>(shader.sizeCount)};
  llvm::copy(shader.bindingOf, info.binding_of);
  kernels_.push_back({info, std::move(code)});
  needs_.group_size = std::max(needs_.group_size, info.group_size);
  needs_.shared_bytes = std::max<uint32_t>(needs_.shared_bytes, shader.sharedBytes());
  needs_.bindings = std::max(needs_.bindings, info.binding_count);
  if (shader.uses(Scalar::U64))
    needs_.integer_bits = 64;
  needs_.features |= shader.features();
  needs_.subgroup_size = needs_.features & WHERRY_GPU_SUBGROUPS ? shader.gpu.subgroup : 0;
  needs_.matrix_side = needs_.features & WHERRY_GPU_MATRICES ? shader.gpu.matrix : 0;
  return entry->second;
}

std::string Package::source() const {
  std::string text = openClPreamble(needs_.features);
  for (auto [number, kernel] : llvm::enumerate(kernels_))
    text += format("__kernel __attribute__((reqd_work_group_size({}, 1, 1)))\nvoid k{}{}\n",
                   kernel.info.group_size, number, kernel.code);
  return text;
}

std::string Package::bytes(const std::vector<std::string>& layerNames, int64_t weightBytes) const {
  wherry_gpu_program program = needs_;
  std::string all(sizeof program, 0);
  auto append = [&](const std::string& bytes) {
    auto offset = static_cast<uint32_t>(all.size());
    all += bytes;
    all.resize(roundUp(all.size() + 1, 4));
    return offset;
  };
  std::vector<wherry_gpu_kernel> kernels;
  for (auto [number, kernel] : llvm::enumerate(kernels_)) {
    std::string code = api_ == Gpu::Vulkan ? kernel.code : format("k{}", number);
    kernels.push_back(kernel.info);
    kernels.back().code = append(code);
    kernels.back().code_bytes = code.size();
  }
  if (api_ == Gpu::OpenCl)
    program.source = append(source());
  program.hash = llvm::xxh3_64bits(all);
  program.weight_bytes = roundUp(weightBytes, 16);
  program.kernel_count = kernels.size();
  program.kernels = append(bytesOf(kernels));
  std::vector<uint32_t> names(layerNames.size());
  llvm::transform(layerNames, names.begin(), append);
  program.layer_names = append(bytesOf(names));
  std::memcpy(all.data(), &program, sizeof program);
  return all;
}

void Package::dump(const Path& folder) const {
  if (api_ == Gpu::OpenCl)
    return writeFileAtomically(folder / "kernels.cl", source());
  for (auto [number, kernel] : llvm::enumerate(kernels_))
    writeFileAtomically(folder / format("k{}.spv", number), kernel.code);
}

} // namespace wherry::gpu
