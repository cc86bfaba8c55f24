#include "compiler/link/self_test.h"

#include "compiler/link/self_test/judge.h"

#include <cmath>
#include <cstring>
#include <numeric>

namespace wherry {
namespace {

using self_test::kAxes;

/// That of `wherry check`.
constexpr double kTolerance = 1e-4;

/// Fills in the axes in the order of memory, merged where they can be, and returns that order.
/// Nothing if they are too many.
std::optional<Dims> describeAxes(const LayerInfo& layer, self_test::Layer& entry) {
  Dims dims = evaluate(layer.shape), strides = evaluate(layer.strides), order(dims.size());
  std::iota(order.begin(), order.end(), 0);
  llvm::stable_sort(order, [&](int64_t a, int64_t b) { return strides[a] > strides[b]; });
  std::ranges::fill(entry.dims, 1);
  int at = kAxes;
  for (int64_t axis : llvm::reverse(order)) {
    int64_t stride = strides[axis] * byteWidth(layer.type);
    if (dims[axis] == 1)
      continue;
    if (at == kAxes || stride != int64_t{entry.strides[at]} * entry.dims[at]) {
      if (--at < 0)
        return std::nullopt;
      entry.strides[at] = stride;
    }
    entry.dims[at] *= dims[axis];
  }
  return order;
}

void describeResult(const LayerInfo& layer, const Tensor& reference, self_test::Layer& entry) {
  if (!isStatic(layer.shape) || !isStatic(layer.strides) ||
      (isFloat(layer.type) && layer.type != DType::F32) ||
      product(layer.shape) != reference.count())
    return;
  std::optional<Dims> order = describeAxes(layer, entry);
  if (!order)
    return;
  Tensor value = reference.recoded(layer.type).reshaped(evaluate(layer.shape)).transposed(*order);
  entry.elementBytes = byteWidth(layer.type);
  if (layer.type == DType::F32) {
    float largest = std::numeric_limits<float>::min();
    for (float x : std::span(value.data<float>(), value.count()))
      largest = std::max(largest, std::isfinite(x) ? std::abs(x) : 0);
    auto bits = std::bit_cast<uint32_t>(largest);
    entry.exponent = bits >> 23;
    entry.allowed = std::lround((kTolerance * self_test::fixedPoint(bits, entry.exponent) + 2) *
                                std::sqrt(value.count()));
  }
  self_test::Sum sum(entry);
  for (int64_t at = 0; at < value.count(); ++at)
    sum.add(value.data<uint8_t>() + at * entry.elementBytes);
  entry.sum = sum.value;
}

Tensor bytesOf(const void* data, size_t count) {
  return Tensor::fromBytes(DType::U8, {static_cast<int64_t>(count)},
                           {static_cast<const std::byte*>(data), count});
}

} // namespace

int64_t appendWeight(Program& program, Tensor tensor) {
  int64_t offset = roundUp(program.info.weightBytes, int64_t{8});
  program.info.weightBytes = offset + tensor.bytes().size();
  program.weights.push_back({offset, std::move(tensor)});
  return offset;
}

int64_t addSelfTestTables(Program& program, const SelfTest& test) {
  std::vector<uint8_t> weights(program.info.weightBytes);
  for (const auto& [offset, value] : program.weights)
    std::copy_n(value.data<uint8_t>(), value.bytes().size(), weights.begin() + offset);
  std::vector<self_test::Layer> entries;
  for (auto [layer, reference] : llvm::zip(program.info.layers, test.results)) {
    uint32_t start = entries.empty() ? 0 : entries.back().weightsEnd;
    self_test::Layer& entry = entries.emplace_back();
    entry.name = appendWeight(program, bytesOf(layer.name.c_str(), layer.name.size() + 1));
    entry.weightsEnd = start + layer.weightBytes;
    entry.weightsHash = self_test::hash(weights.data() + start, layer.weightBytes);
    if (reference)
      describeResult(layer, *reference, entry);
  }
  return appendWeight(program, bytesOf(entries.data(), entries.size() * sizeof entries[0]));
}

} // namespace wherry
