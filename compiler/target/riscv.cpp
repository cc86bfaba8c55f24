#include "base/error.h"
#include "compiler/target/family.h"
#include "compiler/target/feature_set.h"

#include <fmt/format.h>
#include <llvm/TargetParser/RISCVISAInfo.h>

namespace wherry {
namespace {

constexpr std::string_view kCheckable[] = {"m",   "a",   "f",   "d",   "c",   "v",
                                           "zba", "zbb", "zbs", "zfh", "zvfh"};

std::vector<std::string> readIsaString(const std::string& text, unsigned bits) {
  auto isa = llvm::RISCVISAInfo::parseArchString(llvm::StringRef(text).lower(), false);
  if (!isa)
    throw Error(
        format("{} is not a RISC-V ISA string: {}", quote(text), llvm::toString(isa.takeError())),
        "write one such as rv32imac, rv32imafc, rv64gc or rv64gcv_zvl256b");
  if ((*isa)->getXLen() != bits)
    throw Error(
        format("arch={} is {}-bit, but the target is riscv{}", text, (*isa)->getXLen(), bits),
        format("start the target with riscv{}, or the ISA string with rv{}", (*isa)->getXLen(),
               bits));
  return (*isa)->toFeatures();
}

/// The ISA is that of arch=, or else of cpu=, or else the usual one for the width and system.
FeatureSet chooseIsa(const TargetSpec& spec, const Target& target, unsigned bits) {
  std::string width = format("{}bit", bits);
  FeatureSet features = FeatureSet::ofCpu(target.triple, target.cpu,
                                          [&](const FeatureSet& cpu) { return cpu.has(width); });
  bool bareMetal = target.system == System::BareMetal;
  // TVM's strings name the generic CPU and then list every extension.
  bool listed = bareMetal && spec.cpu == target.baseCpu && !spec.features.empty();
  if (!spec.arch.empty()) {
    features = FeatureSet::ofCpu(target.triple, target.baseCpu);
    features.apply(readIsaString(spec.arch, bits));
  } else if (target.cpu == target.baseCpu && !listed) {
    features.apply(
        readIsaString(bits == 32 && bareMetal ? "rv32imac" : format("rv{}gc", bits), bits));
  }
  features.apply(spec.chosenFeatures());
  return features;
}

std::string chooseRiscVAbi(const TargetSpec& spec, const FeatureSet& features, unsigned bits) {
  std::string soft = bits == 32 ? "ilp32" : "lp64", single = soft + "f", twice = soft + "d";
  std::vector<std::string_view> choices = {soft};
  if (features.has("f"))
    choices.push_back(single);
  if (features.has("d"))
    choices.push_back(twice);
  if (features.has("e") || spec.abi == "ilp32e" || spec.abi == "lp64e")
    throw Error(
        format("the 16-register base RV{}E and its ABI {}e are not supported", bits, soft),
        format("use a core with 32 registers, and one of the ABIs {}", fmt::join(choices, ", ")));
  if ((spec.abi == single || spec.abi == twice) && !llvm::is_contained(choices, spec.abi))
    throw Error(format("the ABI {} needs the {} extension, which this target lacks", spec.abi,
                       spec.abi == single ? "F" : "D"),
                format("its ABIs are {}; if the CPU has an FPU, say so with arch=rv{}imaf{}c",
                       fmt::join(choices, ", "), bits, spec.abi == single ? "" : "d"));
  return chooseAbi(spec, choices.back(), choices);
}

Processor describe(const Target& target) {
  // A group of four registers quarters the instructions, and still leaves eight groups.
  if (target.vectorBits)
    return {.vectorBytes = std::min(target.vectorBits, 256) / 8 * 4,
            .registers = 8,
            .fusedMultiplyAdd = true,
            .multiplyByScalar = true};
  // Software floats live in the twelve integer registers that a call preserves, beside pointers.
  return {.registers = target.needs("f") ? 32 : 8,
          .fusedMultiplyAdd = target.needs("f"),
          .small = target.system == System::BareMetal && target.arch == "riscv32"};
}

void resolve(const TargetSpec& spec, Target& target) {
  unsigned bits = target.triple.starts_with("riscv32") ? 32 : 64;
  target.arch = format("riscv{}", bits);
  target.baseCpu = format("generic-rv{}", bits);
  target.cpu = spec.chosenCpu();
  if (target.cpu.empty() || target.cpu == "generic")
    target.cpu = target.baseCpu;
  FeatureSet features = chooseIsa(spec, target, bits);
  target.abi = chooseRiscVAbi(spec, features, bits);
  if (!features.has("v"))
    features.apply({"-zvfh"});
  target.required = features.among(kCheckable);
  target.features = enabling(target.required);
  if (features.has("v")) {
    for (int length = 128; features.has(format("zvl{}b", length)); length *= 2)
      target.vectorBits = length;
    target.features += format(",+zvl{}b", target.vectorBits);
  }
  target.processor = describe(target);
}

std::string qemuCpu(const Target& target) {
  std::string cpu = target.arch == "riscv32" ? "rv32" : "rv64";
  // The server that runs a module under Linux needs all of rv64gc itself.
  if (target.system == System::BareMetal)
    for (const char* extension : {"m", "a", "f", "d", "c"})
      if (!target.needs(extension))
        cpu += format(",{}=false", extension);
  for (const char* extension : {"zba", "zbb", "zbs"})
    cpu += format(",{}={}", extension, target.needs(extension));
  if (target.needs("zfh"))
    cpu += ",Zfh=true";
  if (target.vectorBits)
    cpu += format(",v=true,vext_spec=v1.0,vlen={}", target.vectorBits);
  return cpu;
}

} // namespace

const FamilyRules kRiscVRules = {resolve, qemuCpu, kCheckable};

} // namespace wherry
