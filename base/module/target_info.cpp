#include "base/module/target_info.h"

#include "base/error.h"
#include "base/json.h"

namespace wherry {

static void listKeys(auto& key, Emulator& emulator) {
  key("program", emulator.program);
  key("package", emulator.package);
  key("arguments", emulator.arguments);
}

static void listKeys(auto& key, TargetInfo& info) {
  key("name", info.name);
  key("summary", info.summary);
  key("triple", info.triple);
  key("cpu", info.cpu);
  key("arch", info.arch);
  key("abi", info.abi);
  key("system", info.system);
  key("features", info.features);
  key("vector_bits", info.vectorBits);
  key("board", info.board);
  key("emulator", info.emulator);
}

template <typename T>
static T parse(std::string_view text) {
  try {
    return Json::parse(text).get<T>();
  } catch (const Json::exception& problem) {
    throw Error(format("the description of a target is damaged: {}", problem.what()),
                "reinstall Wherry, so that its programs come from one release");
  }
}

std::string toJson(const TargetInfo& info) { return toText(info); }
std::string toJson(const std::vector<TargetInfo>& infos) { return toText(infos); }
TargetInfo targetInfoFromJson(std::string_view text) { return parse<TargetInfo>(text); }

std::vector<TargetInfo> targetInfosFromJson(std::string_view text) {
  return parse<std::vector<TargetInfo>>(text);
}

} // namespace wherry
