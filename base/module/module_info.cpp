#include "base/module/module_info.h"

#include "base/error.h"
#include "base/json.h"
#include "base/text.h"

#include <algorithm>
#include <charconv>

namespace wherry {
namespace {

/// The bytes of all elements in hexadecimal, or of just one if they are all the same.
std::string writeElements(const Tensor& tensor) {
  std::span<const std::byte> bytes = tensor.bytes();
  size_t width = std::min<size_t>(byteWidth(tensor.type()), bytes.size());
  if (std::equal(bytes.begin() + width, bytes.end(), bytes.begin()))
    bytes = bytes.first(width);
  return hexOf(bytes);
}

Tensor readElements(std::string_view text, DType type, const Dims& dims) {
  Tensor tensor(type, dims);
  for (size_t at = 0; text.size() >= 2 && at < tensor.bytes().size(); ++at) {
    const char* digits = &text[at % (text.size() / 2) * 2];
    std::from_chars(digits, digits + 2, tensor.data<uint8_t>()[at], 16);
  }
  return tensor;
}

/// Formats 1 and 2, which name no method, tell of a state only at its input.
std::vector<StateInfo> statesAtInputs(const ModuleInfo& info) {
  std::vector<StateInfo> states;
  for (size_t at = 0; at < info.inputs.size(); ++at) {
    const TensorInfo& input = info.inputs[at];
    if (!input.state)
      continue;
    auto output = std::ranges::find(info.outputs, input.state->output, &TensorInfo::name);
    if (output == info.outputs.end())
      throw Error(format("the state {} has no output", quote(input.name)));
    states.push_back({input, std::nullopt, at, output - info.outputs.begin()});
  }
  return states;
}

template <typename T>
T& present(std::optional<T>& value) {
  return value ? *value : value.emplace();
}

} // namespace

// These are outside the anonymous namespace, where the JSON library would not look for them.

static void to_json(Json& json, const Size& size) {
  json = size.isConstant() ? Json(size.constant()) : Json(size.text());
}

static void from_json(const Json& json, Size& size) {
  size = json.is_string() ? Size::parse(json.get<std::string>()) : Size(json.get<int64_t>());
}

static void to_json(Json& json, DType type) { json = nameOf(type); }

static void from_json(const Json& json, DType& type) {
  std::optional<DType> named = dtypeNamed(json.get<std::string>());
  if (!named)
    throw Error(format("{} is not an element type", quote(json.get<std::string>())));
  type = *named;
}

static void listKeys(auto& key, Choice& choice) {
  key("name", choice.name);
  key("candidates", choice.candidates);
  key("taken", choice.taken);
}

static void listKeys(auto& key, TensorInfo& tensor) {
  key("name", tensor.name);
  key("dtype", tensor.type);
  key("shape", tensor.shape);
  if (key.has("scale", tensor.quantization.has_value())) {
    key("scale", present(tensor.quantization).scale);
    key("zero_point", present(tensor.quantization).zeroPoint);
  }
  if (key.has("initial", tensor.initial.has_value())) {
    std::string elements = tensor.initial ? writeElements(*tensor.initial) : "";
    key("initial", elements);
    if (!tensor.initial)
      tensor.initial = readElements(elements, tensor.type, evaluate(tensor.shape));
  }
  if (key.has("fed_by", tensor.state.has_value())) {
    key("fed_by", present(tensor.state).output);
    key("first_shape", present(tensor.state).firstShape);
  }
  if (key.has("channels", !tensor.channels.empty()))
    key("channels", tensor.channels);
}

static void listKeys(auto& key, StateInfo& state) {
  listKeys(key, state.tensor);
  key("axis", state.axis);
  key("input", state.input);
  key("output", state.output);
  key("by_rows", state.byRows);
  key("in_place", state.inPlace);
}

static void listKeys(auto& key, LayerInfo& layer) {
  key("name", layer.name);
  key("device", layer.device);
  key("operations", layer.operations);
  key("schedule", layer.schedule);
  key("macs", layer.macs);
  key("weight_bytes", layer.weightBytes);
  key("dtype", layer.type);
  key("shape", layer.shape);
  key("strides", layer.strides);
  key("origin", layer.origin);
  // The first release wrote neither of these.
  if (key.has("moved_bytes", true)) {
    key("moved_bytes", layer.movedBytes);
    key("live_bytes", layer.liveBytes);
  }
  if (key.has("kernel", !layer.kernel.empty())) {
    key("kernel", layer.kernel);
    key("choices", layer.choices);
  }
}

static void listKeys(auto& key, ModuleInfo& info) {
  key("inputs", info.inputs);
  key("outputs", info.outputs);
  key("macs", info.macs);
  if (key.has("functions", !info.functions.empty()))
    key("functions", info.functions);
  if (key.has("target", !info.target.empty())) {
    key("target", info.target);
    key("arena_bytes", info.arenaBytes);
    key("scratch_bytes", info.scratchBytes);
    key("weight_bytes", info.weightBytes);
    key("code_bytes", info.codeBytes);
    key("stack_bytes", info.stackBytes);
    key("kernels", info.layers);
  }
  if (key.has("variants", !info.variants.empty()))
    key("variants", info.variants);
  if (key.has("method", true))
    key("method", info.method);
  else
    info.states = statesAtInputs(info);
  if (key.has("states", !info.states.empty()))
    key("states", info.states);
  if (key.has("methods", !info.methods.empty()))
    key("methods", info.methods);
}

ModuleInfo describeWhole(std::vector<ModuleInfo> methods) {
  ModuleInfo info = methods.front();
  if (methods.size() > 1)
    info.methods = std::move(methods);
  return info;
}

size_t findMethod(const ModuleInfo& info, std::string_view name) {
  if (name.empty() || name == info.method)
    return 0;
  std::string names = info.methods.empty() ? quote(info.method) : "";
  for (size_t at = 0; at < info.methods.size(); ++at) {
    if (info.methods[at].method == name)
      return at;
    names += (at ? ", " : "") + quote(info.methods[at].method);
  }
  throw UsageError(format("the module has no method named {}", quote(name)), "it has " + names);
}

const ModuleInfo& methodOf(const ModuleInfo& info, std::string_view name) {
  size_t at = findMethod(info, name);
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): the result is part of it either way.
  return info.methods.empty() ? info : info.methods[at];
}

const ModuleInfo& variantFor(const ModuleInfo& info, std::string_view target) {
  auto found = std::ranges::find(info.variants, target, &ModuleInfo::target);
  return found == info.variants.end() ? info : *found;
}

std::string toJson(const ModuleInfo& info) { return toText(info); }

ModuleInfo moduleInfoFromJson(std::string_view text) {
  try {
    return Json::parse(text).get<ModuleInfo>();
  } catch (const Json::exception& problem) {
    throw Error(format("the module's description is damaged: {}", problem.what()),
                "compile the model again");
  }
}

Bindings bindSymbols(const std::vector<TensorInfo>& inputs, const std::vector<Dims>& dims) {
  Bindings bindings;
  for (size_t input = 0; input < std::min(inputs.size(), dims.size()); ++input)
    for (size_t axis = 0; axis < std::min(inputs[input].shape.size(), dims[input].size()); ++axis)
      if (const Size::Atom* symbol = inputs[input].shape[axis].asSymbol())
        bindings.emplace(symbol->name, dims[input][axis]);
  return bindings;
}

} // namespace wherry
