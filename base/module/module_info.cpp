#include "base/module/module_info.h"

#include "base/error.h"
#include "base/json.h"
#include "base/text.h"

#include <algorithm>
#include <charconv>

namespace wherry {

namespace {

Json write(const Size& size) {
  return size.isConstant() ? Json(size.constant()) : Json(size.text());
}
Json write(const std::optional<int64_t>& value) { return value ? Json(*value) : Json(); }
Json write(const Choice& choice) {
  return {{"name", choice.name}, {"candidates", choice.candidates}, {"taken", choice.taken}};
}
Json write(const TensorInfo& tensor);
Json write(const StateInfo& state);
Json write(const LayerInfo& layer);
Json write(const ModuleInfo& info);

template <typename T>
Json write(const std::vector<T>& items) {
  Json array = Json::array();
  for (const T& item : items)
    array.push_back(write(item));
  return array;
}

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

Json write(const TensorInfo& tensor) {
  Json json = {
      {"name", tensor.name}, {"dtype", nameOf(tensor.type)}, {"shape", write(tensor.shape)}};
  if (tensor.quantization)
    json.update(
        {{"scale", tensor.quantization->scale}, {"zero_point", tensor.quantization->zeroPoint}});
  if (tensor.initial)
    json["initial"] = writeElements(*tensor.initial);
  if (tensor.state)
    json.update(
        {{"fed_by", tensor.state->output}, {"first_shape", write(tensor.state->firstShape)}});
  if (!tensor.channels.empty())
    json["channels"] = tensor.channels;
  return json;
}

Json write(const StateInfo& state) {
  Json json = write(state.tensor);
  json.update({{"axis", write(state.axis)},
               {"input", write(std::optional<int64_t>(state.input))},
               {"output", write(std::optional<int64_t>(state.output))},
               {"by_rows", state.byRows},
               {"in_place", state.inPlace}});
  return json;
}

Json write(const LayerInfo& layer) {
  Json json = {{"name", layer.name},
               {"device", layer.device},
               {"operations", layer.operations},
               {"schedule", layer.schedule},
               {"macs", write(layer.macs)},
               {"weight_bytes", layer.weightBytes},
               {"dtype", nameOf(layer.type)},
               {"shape", write(layer.shape)},
               {"strides", write(layer.strides)},
               {"origin", write(layer.origin)},
               {"moved_bytes", write(layer.movedBytes)},
               {"live_bytes", write(layer.liveBytes)}};
  if (!layer.kernel.empty())
    json.update({{"kernel", layer.kernel}, {"choices", write(layer.choices)}});
  return json;
}

Json write(const ModuleInfo& info) {
  Json json = {
      {"inputs", write(info.inputs)}, {"outputs", write(info.outputs)}, {"macs", write(info.macs)}};
  if (!info.functions.empty())
    json["functions"] = info.functions;
  if (!info.target.empty())
    json.update({{"target", info.target},
                 {"arena_bytes", write(info.arenaBytes)},
                 {"scratch_bytes", write(info.scratchBytes)},
                 {"weight_bytes", info.weightBytes},
                 {"code_bytes", info.codeBytes},
                 {"stack_bytes", info.stackBytes},
                 {"kernels", write(info.layers)}});
  if (!info.variants.empty())
    json["variants"] = write(info.variants);
  json["method"] = info.method;
  if (!info.states.empty())
    json["states"] = write(info.states);
  if (!info.methods.empty())
    json["methods"] = write(info.methods);
  return json;
}

Size readSize(const Json& json) {
  return json.is_string() ? Size::parse(json.get<std::string>()) : Size(json.get<int64_t>());
}

std::optional<int64_t> readOptional(const Json& json) {
  return json.is_null() ? std::nullopt : std::optional(json.get<int64_t>());
}

DType readType(const Json& json) {
  if (std::optional<DType> type = dtypeNamed(json.get<std::string>()))
    return *type;
  throw Error(format("{} is not an element type", quote(json.get<std::string>())));
}

template <typename Read>
auto readEach(const Json& array, Read read) {
  std::vector<decltype(read(array))> items;
  for (const Json& item : array)
    items.push_back(read(item));
  return items;
}

TensorInfo readTensor(const Json& json) {
  TensorInfo tensor{json.at("name"), readType(json.at("dtype")),
                    readEach(json.at("shape"), readSize)};
  if (json.contains("scale"))
    tensor.quantization = Quantization{json.at("scale"), json.at("zero_point")};
  if (json.contains("initial"))
    tensor.initial =
        readElements(json.at("initial").get<std::string>(), tensor.type, evaluate(tensor.shape));
  if (json.contains("fed_by"))
    tensor.state = State{json.at("fed_by"), readEach(json.at("first_shape"), readSize)};
  tensor.channels = json.value("channels", "");
  return tensor;
}

Choice readChoice(const Json& json) {
  return {json.at("name"), json.at("candidates").get<std::vector<std::string>>(), json.at("taken")};
}

LayerInfo readLayer(const Json& json) {
  return {.name = json.at("name"),
          .operations = json.at("operations"),
          .schedule = json.at("schedule"),
          .device = json.at("device"),
          .macs = readSize(json.at("macs")),
          .weightBytes = json.at("weight_bytes"),
          .type = readType(json.at("dtype")),
          .shape = readEach(json.at("shape"), readSize),
          .strides = readEach(json.at("strides"), readSize),
          .origin = readOptional(json.at("origin")),
          // The first release wrote neither of these.
          .movedBytes = readSize(json.value("moved_bytes", Json(0))),
          .liveBytes = readSize(json.value("live_bytes", Json(0))),
          .kernel = json.value("kernel", ""),
          .choices = readEach(json.value("choices", Json::array()), readChoice)};
}

StateInfo readState(const Json& json) {
  return {readTensor(json),
          readOptional(json.at("axis")),
          readOptional(json.at("input")),
          readOptional(json.at("output")),
          json.at("by_rows"),
          json.at("in_place")};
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

/// The description of one target's code, without any variants.
ModuleInfo readCode(const Json& json) {
  ModuleInfo info{readEach(json.at("inputs"), readTensor), readEach(json.at("outputs"), readTensor),
                  readSize(json.at("macs")), json.value("functions", std::vector<std::string>())};
  info.method = json.value("method", info.method);
  info.states = json.contains("method") ? readEach(json.value("states", Json::array()), readState)
                                        : statesAtInputs(info);
  if (!json.contains("target"))
    return info;
  info.target = json.at("target");
  info.layers = readEach(json.at("kernels"), readLayer);
  info.arenaBytes = readOptional(json.at("arena_bytes"));
  info.scratchBytes = readOptional(json.at("scratch_bytes"));
  info.weightBytes = json.at("weight_bytes");
  info.codeBytes = json.at("code_bytes");
  info.stackBytes = json.at("stack_bytes");
  return info;
}

ModuleInfo readMethod(const Json& json) {
  ModuleInfo info = readCode(json);
  info.variants = readEach(json.value("variants", Json::array()), readCode);
  return info;
}

} // namespace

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

std::string toJson(const ModuleInfo& info) { return toText(write(info)); }

ModuleInfo moduleInfoFromJson(std::string_view text) {
  try {
    Json json = Json::parse(text);
    ModuleInfo info = readMethod(json);
    info.methods = readEach(json.value("methods", Json::array()), readMethod);
    return info;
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
