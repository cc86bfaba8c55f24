#include "compiler/target/spec.h"

#include "base/error.h"
#include "base/text.h"

#include <fmt/format.h>
#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringExtras.h>

namespace wherry {
namespace {

using llvm::StringRef;

constexpr const char* kKeysHint = "write PRESET[,key=value]... with the keys cpu, abi, arch, "
                                  "features, gpu and board, or triple=... in place of the preset";

const Preset& findPreset(std::string_view name) {
  std::vector<std::string_view> names;
  for (const Preset& preset : presets()) {
    if (name == preset.name || (!name.empty() && name == preset.alias))
      return preset;
    names.push_back(preset.name);
  }
  if (name == "hexagon")
    throw Error("-t hexagon means a device's own DSP, and there is no device to ask",
                "name its version, as in -t hexagon-v68, or give --on to a command that runs it");
  throw Error(format("there is no target named {}", quote(name)),
              format("{}the targets are {}, vulkan and opencl", suggest(name, names),
                     fmt::join(names, ", ")));
}

/// Reads "+a,-b", "+a+b" or a bare "a". A minus can only lead, since names contain it too.
void addFeatures(TargetSpec& spec, StringRef list) {
  for (StringRef group : llvm::split(list, ','))
    for (StringRef name : llvm::split(group.trim(), '+'))
      if (!name.empty())
        spec.features.push_back((name.starts_with("-") ? "" : "+") + name.str());
}

void setOnce(std::string& field, StringRef key, StringRef value) {
  if (value.empty())
    throw Error(format("the target gives no value for {}", quote(key)), kKeysHint);
  if (!field.empty() && field != value)
    throw Error(
        format("the target gives {} twice: {} and {}", quote(key), quote(field), quote(value)),
        "leave one of them out");
  field = value;
}

void setKey(TargetSpec& spec, StringRef key, StringRef value) {
  const std::pair<StringRef, std::string*> fields[] = {
      {"triple", &spec.triple}, {"cpu", &spec.cpu},     {"arch", &spec.arch},
      {"abi", &spec.abi},       {"board", &spec.board}, {"gpu", &spec.gpu}};
  if (key == "features")
    return addFeatures(spec, value);
  for (auto [name, field] : fields)
    if (key == name)
      return setOnce(*field, key, value);
  throw Error(format("a target has no key {}", quote(key)), kKeysHint);
}

TargetSpec readOurs(StringRef text) {
  TargetSpec spec;
  StringRef lastKey;
  for (StringRef untrimmed : llvm::split(text, ',')) {
    StringRef item = untrimmed.trim();
    if (auto [key, value] = item.split('='); item.contains('=')) {
      lastKey = key.trim();
      setKey(spec, lastKey, value.trim());
    } else if (untrimmed.begin() == text.begin()) {
      // These two are short for host,gpu=...
      if (llvm::is_contained({"vulkan", "opencl"}, item.split('+').first))
        spec.gpu = item;
      else
        spec.preset = &findPreset(item);
    } else if (lastKey == "features") {
      addFeatures(spec, item);
    } else {
      throw Error(format("{} in the target is not key=value", quote(item)), kKeysHint);
    }
  }
  if (spec.preset && !spec.triple.empty())
    throw Error("the target has both a preset and triple=", "leave one of them out");
  return spec;
}

/// Options that steer TVM's own schedules and runtime, and say nothing about the instructions.
bool isOnlyForTvm(StringRef key) {
  return llvm::is_contained({"device", "keys", "model", "num-cores", "opt-level", "runtime",
                             "system-lib", "link-params", "executor", "unpacked-api",
                             "interface-api", "vector-width", "jit", "tag"},
                            key);
}

TargetSpec readTvm(StringRef text) {
  TargetSpec spec;
  llvm::SmallVector<StringRef> words;
  llvm::SplitString(text, words);
  for (StringRef word : llvm::drop_begin(words)) {
    auto [key, quoted] = word.ltrim('-').split('=');
    StringRef value = quoted.trim("'\"");
    if (key == "mtriple" || key == "target")
      setOnce(spec.triple, key, value);
    else if (key == "mcpu")
      setOnce(spec.cpu, key, value);
    else if (key == "mabi" || key == "mfloat-abi")
      setOnce(spec.abi, key, value);
    else if (key == "march")
      setOnce(spec.arch, key, value);
    else if (key == "mattr")
      addFeatures(spec, value);
    else if (!isOnlyForTvm(key))
      throw Error(format("{} is not an option of a TVM target that Wherry knows", quote(word)),
                  "the options are -mtriple, -mcpu, -mattr, -mabi, -mfloat-abi and -march");
  }
  if (spec.triple.empty() && StringRef(spec.cpu).starts_with("cortex-m"))
    spec.preset = &findPreset("cortex-m0");
  return spec;
}

} // namespace

TargetSpec readSpec(std::string_view text) {
  StringRef trimmed = StringRef(text).trim();
  TargetSpec spec = llvm::getToken(trimmed).first == "llvm" ? readTvm(trimmed) : readOurs(trimmed);
  if (!spec.preset && spec.triple.empty())
    spec.preset = &findPreset("host");
  // A preset that is named after a CPU would mislead with another CPU in it.
  if (spec.preset && spec.preset->cpu == spec.preset->name)
    for (const Preset& other : presets())
      if (other.name == spec.cpu && other.triple == spec.preset->triple) {
        spec.preset = &other;
        spec.cpu.clear();
      }
  return spec;
}

std::string TargetSpec::text() const {
  std::string text = preset ? std::string(preset->name) : "triple=" + triple;
  const std::pair<const char*, std::string> keys[] = {
      {"cpu", cpu}, {"arch", arch},   {"features", llvm::join(features, ",")},
      {"abi", abi}, {"board", board}, {"gpu", gpu}};
  for (const auto& [key, value] : keys)
    if (!value.empty())
      text += format(",{}={}", key, value);
  return text;
}

std::string TargetSpec::chosenCpu() const {
  return cpu.empty() && preset ? std::string(preset->cpu) : cpu;
}

std::vector<std::string> TargetSpec::chosenFeatures() const {
  std::vector<std::string> all;
  if (preset && !preset->features.empty() && (preset->cpu.empty() || preset->cpu == chosenCpu()))
    for (StringRef feature : llvm::split(preset->features, ','))
      all.push_back(feature.str());
  llvm::append_range(all, features);
  return all;
}

} // namespace wherry
