#include "compiler/link/variants.h"

#include "base/error.h"
#include "compiler/link/module.h"
#include "compiler/link/notes.h"
#include "compiler/target/gpu.h"

#include <llvm/ObjCopy/ConfigManager.h>
#include <llvm/ObjCopy/ObjCopy.h>
#include <llvm/Object/ObjectFile.h>

namespace wherry {
namespace {

constexpr size_t kMostVariants = 16;

bool isDsp(const Target& target) { return target.family == Family::Hexagon; }

/// Variants of one kind differ only in what they ask of it.
std::string kindOf(const Target& target) {
  std::optional<Gpu> gpu = gpuOf(target);
  return isDsp(target) ? "dsp" : !gpu ? "" : gpu->api == Gpu::Vulkan ? "vulkan" : "opencl";
}

void requireOneArchitecture(const std::vector<Target>& targets) {
  auto host = llvm::find_if_not(targets, isDsp);
  for (const Target& target : targets) {
    if (isDsp(target))
      continue;
    if (target.system == System::BareMetal)
      throw UsageError(format("{} has no loader to choose among variants", target.name),
                       "compile a library for each CPU");
    if (target.arch != host->arch || target.abi != host->abi)
      throw UsageError(
          format("one module's variants must have one architecture and ABI: {} is {} ({}), and {} "
                 "is {} ({})",
                 host->name, host->arch, host->abi, target.name, target.arch, target.abi),
          "compile a module for each architecture, as an app has a library for each");
  }
}

/// Gives every symbol that `objects` define the suffix, wherever they mention it.
void rename(std::vector<Object>& objects, const std::string& suffix) {
  using llvm::cantFail;
  using llvm::object::SymbolRef;
  auto open = [](const Object& object) {
    return cantFail(llvm::object::ObjectFile::createELFObjectFile({object.bytes, "object"}));
  };
  std::map<std::string, std::string> names;
  for (const Object& object : objects) {
    auto file = open(object);
    for (const SymbolRef& symbol : file->symbols())
      if (uint32_t flags = cantFail(symbol.getFlags());
          flags & SymbolRef::SF_Global && !(flags & SymbolRef::SF_Undefined))
        names[cantFail(symbol.getName()).str()] = cantFail(symbol.getName()).str() + suffix;
  }
  llvm::objcopy::ConfigManager config;
  for (const auto& [from, to] : names)
    config.Common.SymbolsToRename[from] = to;
  for (Object& object : objects) {
    std::string renamed;
    llvm::raw_string_ostream stream(renamed);
    cantFail(llvm::objcopy::executeObjcopyOnBinary(config, *open(object), stream));
    object.bytes = std::move(renamed);
  }
}

} // namespace

std::vector<Target> orderVariants(std::vector<Target> targets) {
  if (targets.size() > kMostVariants)
    throw UsageError(
        format("-t is given {} times, and the limit is {}", targets.size(), kMostVariants),
        "keep the CPUs whose features differ");
  requireOneArchitecture(targets);
  // GPUs and the DSP keep the order that they were given in, before any CPU.
  std::map<std::string, size_t> turn{{"", targets.size()}};
  for (auto [at, target] : llvm::enumerate(targets))
    turn.emplace(kindOf(target), at);
  auto rank = [&](const Target& target) {
    return std::tuple(turn[kindOf(target)], -std::ssize(target.required), -target.vectorBits);
  };
  llvm::stable_sort(targets, [&](const Target& a, const Target& b) { return rank(a) < rank(b); });

  std::vector<Target> kept;
  for (const Target& target : targets) {
    auto twin = llvm::find_if(kept, [&](const Target& other) {
      return other.name == target.name ||
             (rank(other) == rank(target) && !gpuOf(target) && other.required == target.required);
    });
    if (twin == kept.end())
      kept.push_back(target);
    else
      fmt::print(stderr, "note: {} is left out, since {} needs the same features and comes first\n",
                 target.name, twin->name);
  }
  if (isDsp(kept.back()) && !llvm::all_of(kept, isDsp))
    throw UsageError("a DSP cannot be the last resort of a module that has code for a GPU",
                     "add a -t for the CPU alone, or put the DSP first");
  return kept;
}

void VariantLinker::demoteLast() {
  if (!lastTarget_)
    return;
  rename(lastCode_, format(".{}", variants_.size()));
  llvm::append_range(code_, lastCode_);
  notes_ += variantNote(last_.info, *lastTarget_);
  ModuleInfo& variant = variants_.emplace_back(last_.info);
  variant.weightBytes -= std::exchange(countedWeights_, last_.info.weightBytes);
  lastTarget_.reset();
}

void VariantLinker::add(Program program, const Target& target, const Path& dumpFolder) {
  demoteLast();
  last_ = std::move(program);
  lastCode_ = generateCode(last_, target, dumpFolder);
  lastTarget_ = target;
}

void VariantLinker::addModule(const Path& module, ModuleInfo info) {
  demoteLast();
  notes_ += variantNote(std::string(FileContents(module).text()));
  variants_.push_back(std::move(info));
}

ModuleInfo VariantLinker::write(const OutputOptions& options, const Path& output) {
  const Target& target = lastTarget_.value();
  Parts parts{lastCode_, weightsSection(last_, target)};
  llvm::append_range(parts.code, code_);
  ModuleInfo info = last_.info;
  info.weightBytes -= countedWeights_;
  info.variants = variants_;
  PendingFile file(output);
  writeModule(parts, info, target, options, file, notes_);
  file.commit();
  return info;
}

} // namespace wherry
