// A module's distinct kernels, laid out as abi.h's wherry_gpu_program.
#pragma once

#include "base/os/file.h"
#include "compiler/backend/gpu/shader.h"
#include "compiler/target/gpu.h"

#include <wherry/abi.h>

#include <map>

namespace wherry::gpu {

class Package {
public:
  explicit Package(Gpu::Api api) : api_(api) {}

  /// The kernel's number, which is that of an earlier one if they are equal. `weightEnds`
  /// has, for each operand, where it ends in the weights, or else 0.
  int64_t add(Shader shader, int64_t layer, const std::vector<int64_t>& weightEnds);

  std::string bytes(const std::vector<std::string>& layerNames, int64_t weightBytes) const;
  /// Writes kernels.cl, or a .spv file for each kernel.
  void dump(const Path& folder) const;

private:
  struct Kernel {
    wherry_gpu_kernel info;
    std::string code;
  };

  void bindImages(Shader& shader, const std::vector<int64_t>& weightEnds);
  std::string source() const;

  Gpu::Api api_;
  wherry_gpu_program needs_ = {.integer_bits = 32};
  std::vector<Kernel> kernels_;
  std::map<std::pair<int64_t, std::string>, int64_t> numbers_;
};

} // namespace wherry::gpu
