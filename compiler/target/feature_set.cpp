#include "compiler/target/feature_set.h"

#include "base/error.h"
#include "base/text.h"

#include <fmt/format.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/TargetSelect.h>

namespace wherry {
namespace {

const llvm::SubtargetFeatureKV* findFeature(const llvm::MCSubtargetInfo& info,
                                            std::string_view name) {
  for (const llvm::SubtargetFeatureKV& feature : info.getAllProcessorFeatures())
    if (name == feature.Key)
      return &feature;
  return nullptr;
}

/// There are hundreds of features, so the hint names those that are spelled most alike.
std::vector<std::string_view> featuresLike(const llvm::MCSubtargetInfo& info,
                                           llvm::StringRef name) {
  std::vector<std::pair<unsigned, std::string_view>> ranked;
  for (const llvm::SubtargetFeatureKV& feature : info.getAllProcessorFeatures())
    ranked.emplace_back(name.take_front(64).edit_distance(feature.Key), feature.Key);
  llvm::sort(ranked);
  std::vector<std::string_view> names;
  for (const auto& [distance, key] : llvm::ArrayRef(ranked).take_front(8))
    names.push_back(key);
  return names;
}

} // namespace

const llvm::Target& findBackend(const std::string& triple) {
  [[maybe_unused]] static const bool registered = [] {
    llvm::InitializeAllTargetInfos();
    llvm::InitializeAllTargets();
    llvm::InitializeAllTargetMCs();
    llvm::InitializeAllAsmPrinters();
    llvm::InitializeAllAsmParsers();
    return true;
  }();
  std::string problem;
  if (const llvm::Target* backend =
          llvm::TargetRegistry::lookupTarget(llvm::Triple(triple), problem))
    return *backend;
  throw Error(format("LLVM has no back end for the triple {}", quote(triple)),
              "a triple looks like aarch64-linux-gnu; `wherry targets` lists the presets");
}

FeatureSet::FeatureSet(const std::string& triple, const std::string& cpu)
    : info_(findBackend(triple).createMCSubtargetInfo(llvm::Triple(triple), cpu, "")) {}

FeatureSet FeatureSet::ofCpu(const std::string& triple, const std::string& cpu,
                             const Filter& suits) {
  FeatureSet plain(triple, "");
  if (cpu.empty())
    return plain;
  bool known = plain.info_->isCPUStringValid(cpu);
  if (known)
    if (FeatureSet set(triple, cpu); !suits || suits(set))
      return set;
  std::vector<std::string_view> choices;
  for (const llvm::SubtargetSubTypeKV& other : plain.info_->getAllProcessorDescriptions())
    if (!suits || suits(FeatureSet(triple, other.Key)))
      choices.emplace_back(other.Key);
  throw Error(
      known ? format("the CPU {} does not go with this target's architecture", quote(cpu))
            : format("there is no CPU named {} in this target's architecture", quote(cpu)),
      format("{}the CPUs are {}", known ? "" : suggest(cpu, choices), fmt::join(choices, ", ")));
}

void FeatureSet::apply(const std::vector<std::string>& changes) {
  for (const std::string& change : changes) {
    std::string name = change.substr(1);
    if (!findFeature(*info_, name))
      throw Error(
          format("there is no CPU feature named {} in this target's architecture", quote(name)),
          format("features go by LLVM's names; the nearest are {}",
                 fmt::join(featuresLike(*info_, name), ", ")));
    info_->ApplyFeatureFlag(change);
  }
}

bool FeatureSet::has(std::string_view name) const {
  const llvm::SubtargetFeatureKV* feature = findFeature(*info_, name);
  return feature && info_->hasFeature(feature->Value);
}

std::vector<std::string> FeatureSet::among(std::span<const std::string_view> names) const {
  std::vector<std::string> present;
  for (std::string_view name : names)
    if (has(name))
      present.emplace_back(name);
  return present;
}

std::string enabling(const std::vector<std::string>& names) {
  return names.empty() ? "" : format("+{}", fmt::join(names, ",+"));
}

} // namespace wherry
