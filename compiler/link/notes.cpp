#include "compiler/link/notes.h"

#include "base/error.h"
#include "base/module/state.h"
#include "compiler/target/gpu.h"

#include <fmt/format.h>
#include <wherry/abi.h>

#include <bit>
#include <cstring>

namespace wherry {
namespace {

static_assert(std::endian::native == std::endian::little,
              "notes are written as they lie in memory");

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

std::string note(uint32_t type, const std::string& contents) {
  Bytes bytes;
  const uint32_t header[] = {sizeof WHERRY_NOTE_OWNER, static_cast<uint32_t>(contents.size()),
                             type};
  bytes.add(header, sizeof header);
  bytes.add(WHERRY_NOTE_OWNER);
  bytes.add(contents.data(), contents.size());
  return bytes.text;
}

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

std::string manifestOf(const ModuleInfo& info, const Target& target) {
  Bytes bytes{std::string(sizeof(wherry_manifest), 0)};
  std::vector<wherry_manifest_tensor> tensors;
  for (const auto* list : {&info.inputs, &info.outputs})
    for (const TensorInfo& tensor : *list)
      tensors.push_back(addTensor(bytes, tensor));
  wherry_manifest manifest = {
      .format_version = gpuOf(target) || !info.functions.empty()
                            ? uint32_t{WHERRY_NEWEST_FORMAT_VERSION}
                            : WHERRY_FORMAT_VERSION,
      .size = sizeof manifest,
      .target = bytes.add(info.target),
      .arch = bytes.add(target.arch),
      .abi = bytes.add(target.abi),
      .features = bytes.add(format("{}", fmt::join(target.required, ","))),
      .vector_bits = static_cast<uint32_t>(target.vectorBits),
      .input_count = static_cast<uint32_t>(info.inputs.size()),
      .output_count = static_cast<uint32_t>(info.outputs.size()),
      .tensors = bytes.add(tensors.data(), tensors.size() * sizeof(wherry_manifest_tensor)),
      .layer_count = static_cast<uint32_t>(info.layers.size())};
  std::memcpy(bytes.text.data(), &manifest, sizeof manifest);
  return bytes.text;
}

/// As wherry_manifest_state::dims has it.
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

} // namespace

std::string manifestNote(const ModuleInfo& info, const Target& target) {
  return note(WHERRY_NOTE_MANIFEST, manifestOf(info, target));
}

std::string variantNote(const ModuleInfo& info, const Target& target) {
  return note(WHERRY_NOTE_VARIANT, manifestOf(info, target));
}

std::string variantNote(const std::string& module) { return note(WHERRY_NOTE_VARIANT, module); }

std::string instanceNotes(const ModuleInfo& info) {
  std::string notes;
  for (auto [input, output] : statesOf(info)) {
    const TensorInfo& tensor = info.inputs[input];
    wherry_manifest_state state = {static_cast<uint32_t>(input), static_cast<uint32_t>(output)};
    for (auto [size, to] : llvm::zip(tensor.state.value_or(State()).firstShape, state.dims))
      to = firstSizeOf(size, info);
    std::string body(reinterpret_cast<const char*>(&state), sizeof state);
    if (tensor.initial)
      body.append(tensor.initial->data<char>(), tensor.initial->bytes().size());
    notes += note(WHERRY_NOTE_STATE, body);
  }
  for (const std::string& function : info.functions)
    notes += note(WHERRY_NOTE_FUNCTION, function + '\0');
  return notes;
}

std::string stackNote(const ModuleInfo& info) {
  return note(WHERRY_NOTE_STACK,
              {reinterpret_cast<const char*>(&info.stackBytes), sizeof info.stackBytes});
}

std::string descriptionNote(const ModuleInfo& info) {
  return note(WHERRY_NOTE_DESCRIPTION, toJson(info));
}

} // namespace wherry
