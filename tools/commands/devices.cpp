#include "base/error.h"
#include "base/json.h"
#include "remote/tracker.h"
#include "session/device.h"
#include "tools/command_line.h"
#include "tools/table.h"

#include <fmt/format.h>

namespace wherry {
namespace {

void print(const Json& json) { fmt::print("{}\n", toText(json)); }

void showKeys(const std::vector<KeyStatus>& keys, bool json) {
  Json rows = Json::array();
  Table table("<>>><", {"key", "free", "busy", "waiting", "target"});
  for (const KeyStatus& key : keys) {
    rows.push_back({{"key", key.key},
                    {"free", key.free},
                    {"busy", key.busy},
                    {"waiting", key.waiting},
                    {"targets", key.targets}});
    std::string targets = format("{}", fmt::join(key.targets, "; "));
    table.add(
        {key.key, formatCount(key.free), formatCount(key.busy), formatCount(key.waiting), targets});
  }
  json ? print(rows) : table.print();
}

void showDevice(Device device, bool json) {
  const DeviceInfo& info = device.info();
  std::vector<std::string> names;
  Json details = Json::array();
  Table gpus("<><<", {"API", "--gpu", "name", "gpu="});
  for (const char* api : session::kGpuApis) {
    int number = 0;
    for (const DeviceGpu& gpu : device.findGpus(api).gpus) {
      names.push_back(format("{}: {}", api, gpu.name));
      gpus.add({api, std::to_string(++number), gpu.name, gpu.target});
      details.push_back({{"api", api},
                         {"number", number},
                         {"name", gpu.name},
                         {"target", gpu.target},
                         {"preferred", gpu.preferred}});
    }
  }
  if (json)
    return print(Json::array({{{"name", info.name},
                               {"target", info.target},
                               {"architecture", info.architecture},
                               {"abi", info.abi},
                               {"features", info.features},
                               {"cores", info.cores},
                               {"memory_bytes", info.memoryBytes},
                               {"gpus", names},
                               {"gpu_devices", details}}}));
  Table table("<<<>><", {"device", "architecture", "ABI", "cores", "memory", "target"});
  table.add({info.name, info.architecture, info.abi, formatCount(info.cores),
             formatBytes(info.memoryBytes), info.target});
  table.print();
  if (!names.empty()) {
    fmt::print("\n");
    gpus.print();
  }
}

} // namespace

void devicesCommand(CommandLine& line) {
  std::string on = "local";
  Path tokenFile;
  line.add("--on DEVICE", on, parse::text(),
           "tracker://HOST:PORT for all of its devices, or one device");
  line.add("--token-file FILE", tokenFile, parse::path(), "The secret for tcp:// and tracker://");
  line.addJson();
  line.parse();

  if (isEmulator(on))
    throw UsageError("an emulator is whatever -t makes it", "`wherry targets` lists the choices");
  if (on.starts_with("tracker://"))
    showKeys(listDevices(on, tokenFile), line.json);
  else
    showDevice(session::connect({on, tokenFile}), line.json);
}

} // namespace wherry
