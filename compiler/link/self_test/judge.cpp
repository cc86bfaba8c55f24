// The device's side of NAME_self_test. It is compiled to bitcode that suits any CPU.
#include "compiler/link/self_test/judge.h"

namespace {

using namespace wherry::self_test;

using Hook = int32_t (*)(void* context, size_t layer, const void* data, size_t bytes);

struct Trial {
  const Layer* layers;
  /// That of the last layer that ended.
  size_t last;
  bool wrong;
};

bool isRight(const Layer& layer, const uint8_t* data) {
  static_assert(kAxes == 4);
  Sum sum(layer);
  const uint32_t *dims = layer.dims, *strides = layer.strides;
  for (uint32_t a = 0; a < dims[0]; ++a)
    for (uint32_t b = 0; b < dims[1]; ++b)
      for (uint32_t c = 0; c < dims[2]; ++c)
        for (uint32_t d = 0; d < dims[3]; ++d)
          sum.add(data + (a * strides[0] + b * strides[1] + c * strides[2] + d * strides[3]));
  return sum.value - layer.sum + layer.allowed <= 2 * layer.allowed;
}

int32_t afterLayer(void* context, size_t number, const void* data, size_t) {
  auto& trial = *static_cast<Trial*>(context);
  const Layer& layer = trial.layers[number];
  trial.last = number;
  trial.wrong = layer.elementBytes && !isRight(layer, static_cast<const uint8_t*>(data));
  return trial.wrong;
}

} // namespace

/// The name of the first layer that is wrong, or null. The weights are checked before any is used.
extern "C" const char* wherry_judge(const uint8_t* weights, size_t start, const Layer* layers,
                                    size_t count,
                                    int32_t (*run)(void* memory, Hook hook, void* context),
                                    void* memory) {
  auto nameOf = [&](size_t layer) {
    return reinterpret_cast<const char*>(weights + layers[layer].name);
  };
  for (size_t layer = 0; layer < count; start = layers[layer++].weightsEnd)
    if (hash(weights + start, layers[layer].weightsEnd - start) != layers[layer].weightsHash)
      return nameOf(layer);
  Trial trial = {layers, ~size_t{0}, false};
  if (run(memory, afterLayer, &trial) == 0)
    return nullptr;
  // A layer that fails outright does not reach the hook.
  return nameOf(trial.wrong || trial.last + 1 == count ? trial.last : trial.last + 1);
}
