#include "base/module/target_info.h"

#include "base/error.h"
#include "base/json.h"

namespace wherry {

namespace {

Json write(const TargetInfo& info) {
  return {{"name", info.name},
          {"summary", info.summary},
          {"triple", info.triple},
          {"cpu", info.cpu},
          {"arch", info.arch},
          {"abi", info.abi},
          {"system", info.system},
          {"features", info.features},
          {"vector_bits", info.vectorBits},
          {"board", info.board},
          {"emulator",
           {{"program", info.emulator.program},
            {"package", info.emulator.package},
            {"arguments", info.emulator.arguments}}}};
}

TargetInfo read(const Json& json) {
  const Json& emulator = json.at("emulator");
  return {.name = json.at("name"),
          .summary = json.at("summary"),
          .triple = json.at("triple"),
          .cpu = json.at("cpu"),
          .arch = json.at("arch"),
          .abi = json.at("abi"),
          .system = json.at("system"),
          .features = json.at("features"),
          .vectorBits = json.at("vector_bits"),
          .board = json.at("board"),
          .emulator = {emulator.at("program"), emulator.at("package"), emulator.at("arguments")}};
}

[[noreturn]] void fail(const Json::exception& problem) {
  throw Error(format("the description of a target is damaged: {}", problem.what()),
              "reinstall Wherry, so that its programs come from one release");
}

} // namespace

std::string toJson(const TargetInfo& info) { return toText(write(info)); }

std::string toJson(const std::vector<TargetInfo>& infos) {
  Json array = Json::array();
  for (const TargetInfo& info : infos)
    array.push_back(write(info));
  return toText(array);
}

TargetInfo targetInfoFromJson(std::string_view text) {
  try {
    return read(Json::parse(text));
  } catch (const Json::exception& problem) {
    fail(problem);
  }
}

std::vector<TargetInfo> targetInfosFromJson(std::string_view text) {
  try {
    std::vector<TargetInfo> infos;
    for (const Json& item : Json::parse(text))
      infos.push_back(read(item));
    return infos;
  } catch (const Json::exception& problem) {
    fail(problem);
  }
}

} // namespace wherry
