#include "compiler/import/language/description.h"

#include "base/error.h"

#include <llvm/ADT/StringExtras.h>

namespace wherry::language {
namespace {

constexpr Architecture kArchitectures[] = {
    {.name = "llama"},
    {.name = "qwen2"},
    {.name = "qwen3", .normalizesHeads = true},
    {.name = "gemma3",
     .normalizesHeads = true,
     .normalizesResults = true,
     .scalesEmbeddings = true,
     .activation = "gelu_pytorch_tanh",
     .windowPeriod = 6},
    {.name = "phi3", .fused = true},
};

constexpr std::pair<std::string_view, Activation> kActivations[] = {
    {"silu", Activation::Silu},           {"swish", Activation::Silu},
    {"gelu", Activation::Gelu},           {"gelu_pytorch_tanh", Activation::GeluByTanh},
    {"gelu_new", Activation::GeluByTanh}, {"relu", Activation::Relu}};

} // namespace

const Architecture& architectureNamed(std::string_view name) {
  for (const Architecture& architecture : kArchitectures)
    if (architecture.name == name)
      return architecture;
  auto names = llvm::map_range(kArchitectures, std::mem_fn(&Architecture::name));
  throw Error(format("its architecture, {}, is not supported", quote(name.substr(0, 256))),
              "use a model of one of these: " + llvm::join(names, ", "));
}

std::optional<Activation> activationNamed(std::string_view name) {
  for (auto [known, activation] : kActivations)
    if (known == name)
      return activation;
  return std::nullopt;
}

std::vector<int64_t> periodicWindows(int64_t layers, int64_t window, int64_t period) {
  std::vector<int64_t> windows(layers, window);
  for (int64_t layer = period - 1; period > 0 && layer < layers; layer += period)
    windows[layer] = 0;
  return windows;
}

} // namespace wherry::language
