#include "compiler/link/self_test.h"

#include "compiler/link/self_test/judge.h"

#include <cmath>
#include <cstring>
#include <numeric>

namespace wherry {
namespace {

using self_test::kAxes;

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

/// The signs are random, so the elements' bounds add as squares.
uint32_t allowedInSum(const Expected& reference, uint32_t exponent) {
  auto termOf = [&](double x) -> double {
    return self_test::companded(std::bit_cast<uint32_t>(float(x)), exponent);
  };
  double squares = 0;
  for (int64_t at = 0; at < reference.value.count(); ++at) {
    double x = std::abs(reference.value.getDouble(at));
    // Two steps more for the truncation of each side.
    if (std::isfinite(x))
      squares += std::pow(termOf(x) - termOf(x - reference.bounds.value().getDouble(at)) + 2, 2);
  }
  return std::min(std::sqrt(squares), 0x1p30);
}

void describeResult(LayerInfo layer, const Bindings& bindings, const Expected& reference,
                    self_test::Layer& entry) {
  if (isLate(layer.shape) || isLate(layer.strides) ||
      (isFloat(layer.type) && layer.type != DType::F32))
    return;
  for (Size& size : llvm::concat<Size>(layer.shape, layer.strides))
    size = size.evaluate(bindings);
  if (product(layer.shape) != reference.value.count())
    return;
  std::optional<Dims> order = describeAxes(layer, entry);
  if (!order)
    return;
  Tensor value =
      reference.value.recoded(layer.type).reshaped(evaluate(layer.shape)).transposed(*order);
  entry.elementBytes = byteWidth(layer.type);
  if (layer.type == DType::F32) {
    entry.exponent = std::max(std::bit_cast<uint32_t>(float(typicalMagnitude(value))) >> 23, 1u);
    entry.allowed = allowedInSum(reference, entry.exponent);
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

int64_t addSelfTestTables(Program& program, const ModuleInfo& method, const SelfTest& test,
                          uint32_t start) {
  std::vector<uint8_t> weights(program.info.weightBytes);
  for (const auto& [offset, value] : program.weights)
    std::copy_n(value.data<uint8_t>(), value.bytes().size(), weights.begin() + offset);
  std::vector<self_test::Layer> entries;
  std::vector<Dims> dims(test.inputs.size());
  llvm::transform(test.inputs, dims.begin(), [](const Tensor& input) { return input.dims(); });
  Bindings bindings = bindSymbols(method.inputs, dims);
  for (auto [layer, reference] : llvm::zip(method.layers, test.results)) {
    self_test::Layer& entry = entries.emplace_back();
    std::string name = method.method == kOnlyMethod ? layer.name : method.method + ":" + layer.name;
    entry.name = appendWeight(program, bytesOf(name.c_str(), name.size() + 1));
    entry.weightsEnd = start + layer.weightBytes;
    entry.weightsHash = self_test::hash(weights.data() + start, layer.weightBytes);
    start = entry.weightsEnd;
    if (reference)
      describeResult(layer, bindings, *reference, entry);
  }
  return appendWeight(program, bytesOf(entries.data(), entries.size() * sizeof entries[0]));
}

} // namespace wherry
