#include "base/module/outline.h"

#include "base/json.h"

namespace wherry {
namespace {

Json writePorts(const std::vector<Outline::Port>& ports) {
  Json all = Json::array();
  for (const auto& [name, type, shape, keys] : ports) {
    Json sizes = shape ? Json::array() : Json();
    for (size_t axis = 0; shape && axis < shape->size(); ++axis) {
      if (const auto* named = std::get_if<std::string>(&(*shape)[axis]))
        sizes.push_back(named->empty() ? Json() : Json(*named));
      else
        sizes.push_back(std::get<int64_t>((*shape)[axis]));
    }
    all.push_back({{"name", name}, {"dtype", type}, {"shape", sizes}});
    if (!keys.empty())
      all.back()["keys"] = keys;
  }
  return all;
}

std::vector<Outline::Port> readPorts(const Json& all) {
  std::vector<Outline::Port> ports;
  for (const Json& json : all) {
    Outline::Port& port = ports.emplace_back(Outline::Port{json.at("name"), json.at("dtype")});
    port.keys = json.value("keys", port.keys);
    if (json.at("shape").is_null())
      continue;
    auto& shape = port.shape.emplace();
    for (const Json& size : json.at("shape"))
      if (size.is_number())
        shape.emplace_back(size.get<int64_t>());
      else
        shape.emplace_back(size.is_null() ? "" : size.get<std::string>());
  }
  return ports;
}

} // namespace

std::string toJson(const Outline& outline, const Error* refusal) {
  Json operators = Json::array();
  for (const auto& [name, domain, count, supported] : outline.operators)
    operators.push_back(
        {{"name", name}, {"domain", domain}, {"count", count}, {"supported", supported}});
  Json json = {{"inputs", writePorts(outline.inputs)},
               {"outputs", writePorts(outline.outputs)},
               {"operators", operators},
               {"producer", outline.producer}};
  if (refusal)
    json.update({{"error", refusal->what()}, {"hint", refusal->hint()}});
  return toText(json);
}

Outline outlineFromJson(std::string_view text) {
  Json json = Json::parse(text);
  Outline outline{
      readPorts(json.at("inputs")), readPorts(json.at("outputs")), {}, json.at("producer")};
  for (const Json& op : json.at("operators"))
    outline.operators.push_back(
        {op.at("name"), op.at("domain"), op.at("count"), op.at("supported")});
  return outline;
}

} // namespace wherry
