#include "compiler/link/metadata.h"

#include "base/error.h"
#include "base/module/state.h"

#include <fmt/format.h>
#include <wherry/abi.h>

#include <bit>
#include <cstring>

namespace wherry {
namespace {

static_assert(std::endian::native == std::endian::little,
              "metadata is written as it lies in memory");

/// Bytes under construction. Adding something returns its offset.
struct Bytes {
  std::string text;

  uint32_t add(const void* data, size_t size) {
    uint32_t offset = text.size();
    text.append(static_cast<const char*>(data), size);
    text.resize(roundUp(text.size(), 4));
    return offset;
  }
  uint32_t add(const std::string& string) { return add(string.c_str(), string.size() + 1); }
};

wherry_manifest_tensor addTensor(Bytes& bytes, const TensorInfo& tensor) {
  std::vector<int64_t> dims;
  for (const Size& size : tensor.shape)
    dims.push_back(size.isConstant() ? size.constant() : -1);
  return {.name = bytes.add(tensor.name),
          .type = static_cast<uint32_t>(tensor.type),
          .rank = static_cast<uint32_t>(dims.size()),
          .dims = bytes.add(dims.data(), dims.size() * sizeof(int64_t)),
          .shape_text = bytes.add(toString(tensor.shape))};
}

/// As wherry_manifest_state::first_dims has it.
int32_t firstSizeOf(const Size& size, const ModuleInfo& info) {
  int32_t slot = 0;
  for (const TensorInfo& input : info.inputs) {
    for (const Size& other : input.shape) {
      if (!size.isConstant() && !input.state && other == size)
        return -1 - slot;
      ++slot;
    }
  }
  return static_cast<int32_t>(size.constant());
}

wherry_manifest_state addState(Bytes& bytes, const StateInfo& state, const ModuleInfo& info,
                               bool withFirstValue) {
  auto orNone = [](auto number) { return number ? static_cast<int32_t>(*number) : -1; };
  wherry_manifest_state entry = {.tensor = addTensor(bytes, state.tensor),
                                 .axis = orNone(state.axis),
                                 .input = orNone(state.input),
                                 .output = orNone(state.output),
                                 .flags = (state.byRows ? WHERRY_STATE_BY_ROWS : 0U) |
                                          (state.inPlace ? WHERRY_STATE_IN_PLACE : 0U)};
  if (state.input)
    for (auto [size, to] :
         llvm::zip(info.inputs[*state.input].state.value().firstShape, entry.first_dims))
      to = firstSizeOf(size, info);
  if (const std::optional<Tensor>& first = state.tensor.initial;
      withFirstValue && first && !isAllZeros(*first)) {
    entry.first_bytes = first->bytes().size();
    entry.first = bytes.add(first->bytes().data(), entry.first_bytes);
  }
  return entry;
}

std::string manifestOf(const ModuleInfo& info, bool isFirst, const Target& target,
                       const std::string& suffix, int64_t gpuWeightBytes) {
  Bytes bytes{std::string(sizeof(wherry_manifest), 0)};
  std::vector<wherry_manifest_tensor> tensors;
  for (const auto* list : {&info.inputs, &info.outputs})
    for (const TensorInfo& tensor : *list)
      tensors.push_back(addTensor(bytes, tensor));
  std::vector<wherry_manifest_state> states;
  states.reserve(info.states.size());
  for (const StateInfo& state : info.states)
    states.push_back(addState(bytes, state, info, isFirst));
  wherry_manifest manifest = {
      .format_version = WHERRY_FORMAT_VERSION,
      .size = sizeof manifest,
      .target = bytes.add(info.target),
      .arch = bytes.add(target.arch),
      .abi = bytes.add(target.abi),
      .features = bytes.add(format("{}", fmt::join(target.required, ","))),
      .vector_bits = static_cast<uint32_t>(target.vectorBits),
      .input_count = static_cast<uint32_t>(info.inputs.size()),
      .output_count = static_cast<uint32_t>(info.outputs.size()),
      .tensors = bytes.add(tensors.data(), tensors.size() * sizeof(wherry_manifest_tensor)),
      .layer_count = static_cast<uint32_t>(info.layers.size()),
      .method = bytes.add(info.method),
      .suffix = bytes.add(suffix),
      .functions = bytes.add(format("{}", fmt::join(info.functions, ","))),
      .state_count = static_cast<uint32_t>(states.size()),
      .states = bytes.add(states.data(), states.size() * sizeof(wherry_manifest_state)),
      .stack_bytes = static_cast<uint32_t>(std::min<int64_t>(info.stackBytes, UINT32_MAX)),
      .gpu_weight_bytes =
          static_cast<uint32_t>(std::min<int64_t>(gpuWeightBytes, UINT32_MAX) & -16)};
  std::memcpy(bytes.text.data(), &manifest, sizeof manifest);
  return bytes.text;
}

} // namespace

std::string suffixOf(size_t number, size_t count) { return count > 1 ? format(".{}", number) : ""; }

void Metadata::addVariant(const std::vector<ModuleInfo>& methods, const Target& target,
                          const std::string& suffix, int64_t weightBytes) {
  bool sharesOnGpu = methods.size() > 1 && target.gpu;
  for (auto [number, method] : llvm::enumerate(methods))
    parts_.emplace_back(variants_, manifestOf(method, number == 0, target,
                                              suffixOf(number, methods.size()) + suffix,
                                              sharesOnGpu ? weightBytes : 0));
  ++variants_;
}

void Metadata::addVariant(std::string module) {
  parts_.emplace_back(variants_++, std::move(module));
}

Dims Metadata::offsets() const {
  Dims offsets;
  int64_t end = sizeof(wherry_metadata_header) + parts_.size() * sizeof(wherry_part);
  for (const auto& [variant, part] : parts_)
    end = offsets.emplace_back(roundUp(end, int64_t{8})) + std::ssize(part);
  return offsets;
}

std::string Metadata::bytes(const std::string& description, const Attachments& attachments) const {
  wherry_metadata_header header = {.format_version = WHERRY_FORMAT_VERSION,
                                   .part_count = static_cast<uint32_t>(parts_.size())};
  std::memcpy(header.magic, WHERRY_METADATA_MAGIC, sizeof header.magic);
  Bytes bytes{std::string(sizeof header, 0)};
  Dims places = offsets();
  for (auto [part, offset] : llvm::zip(parts_, places)) {
    wherry_part entry = {part.first, static_cast<uint32_t>(offset),
                         static_cast<uint32_t>(part.second.size())};
    bytes.add(&entry, sizeof entry);
  }
  for (auto [part, offset] : llvm::zip(parts_, places)) {
    bytes.text.resize(offset);
    bytes.text += part.second;
  }
  header.description = bytes.add(description);
  for (const auto& [name, contents] : attachments) {
    size_t start = roundUp(bytes.text.size(), 8);
    const uint32_t sizes[] = {static_cast<uint32_t>(contents.size()),
                              static_cast<uint32_t>(8 + roundUp(name.size() + 1, 8))};
    bytes.text.resize(start);
    bytes.add(sizes, sizeof sizes);
    bytes.add(name);
    bytes.text.resize(start + sizes[1]);
    bytes.text += contents;
  }
  if (bytes.text.size() > INT32_MAX)
    throw Error("the module's code for DSPs and its first states take more than 2 GB",
                "compile a module for each DSP");
  header.bytes = bytes.text.size();
  std::memcpy(bytes.text.data(), &header, sizeof header);
  return std::move(bytes.text);
}

} // namespace wherry
