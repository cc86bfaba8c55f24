// 32-bit Arm: application cores, and Cortex-M microcontrollers.
#include "base/error.h"
#include "compiler/target/family.h"
#include "compiler/target/feature_set.h"

#include <llvm/TargetParser/ARMTargetParser.h>
#include <llvm/TargetParser/Triple.h>

namespace wherry {
namespace {

using llvm::Triple;

// VFPv4 is left out: its fused multiply-add cannot take a factor from a lane, as VMLA can.
constexpr std::string_view kCheckable[] = {"vfp3", "d32", "neon", "hwdiv-arm"};

/// What sets one Cortex-M apart from another, for checking a target against a board.
constexpr std::string_view kMicrocontrollerFeatures[] = {
    "hwdiv",     "thumb2",        "dsp",  "v8m.main", "v8.1m.main",
    "vfp4d16sp", "fp-armv8d16sp", "fp64", "mve",      "mve.fp"};

std::string chooseFloatAbi(const TargetSpec& spec, const Target& target, bool hasFpu) {
  Triple triple(target.triple);
  if (!hasFpu) {
    if (spec.abi == "hard" || spec.abi == "softfp" || (spec.abi.empty() && triple.isHardFloatABI()))
      throw Error(format("the ABI {} needs an FPU, and this target has none",
                         quote(spec.abi.empty() ? "hard" : spec.abi)),
                  "the only ABI that it can use is soft");
    return chooseAbi(spec, "soft", {"soft"});
  }
  if (target.system == System::Android)
    return chooseAbi(spec, "softfp", {"soft", "softfp"});
  // Firmware that is built for a soft-float triple may never have switched the FPU on.
  const char* otherwise = target.system == System::BareMetal ? "soft" : "softfp";
  return chooseAbi(spec, spec.preset || triple.isHardFloatABI() ? "hard" : otherwise,
                   {"soft", "softfp", "hard"});
}

std::string spellTriple(const std::string& architecture, const Target& target) {
  if (target.system == System::Android)
    return architecture + "-unknown-linux-androideabi24";
  const char* system = target.system == System::Linux ? "linux-gnueabi" : "none-eabi";
  return format("{}-unknown-{}{}", architecture, system, target.abi == "hard" ? "hf" : "");
}

void resolveMicrocontroller(const TargetSpec& spec, Target& target) {
  FeatureSet features = FeatureSet::ofCpu("thumb", target.cpu,
                                          [](const FeatureSet& cpu) { return cpu.has("mclass"); });
  std::vector<std::string> changes = spec.chosenFeatures();
  features.apply(changes);
  target.abi = chooseFloatAbi(spec, target, features.has("fpregs"));
  if (target.abi == "soft") {
    changes.insert(changes.end(), {"-fpregs", "-fp64"});
    features.apply(changes);
  }
  target.baseCpu = target.cpu;
  // Firmware may set CCR.UNALIGN_TRP, and a library cannot know whether it has.
  target.features = "+strict-align";
  for (const std::string& change : changes)
    target.features += "," + change;
  target.required = features.among(kMicrocontrollerFeatures);
  llvm::StringRef version = llvm::ARM::getSubArch(llvm::ARM::parseCPUArch(target.cpu));
  target.triple = spellTriple("thumb" + version.str(), target);

  bool helium = features.has("mve.fp"), fpu = features.has("vfp2sp");
  // Software floats live in the few integer registers that a call preserves.
  int scalarRegisters = fpu ? 32 : 8;
  target.processor = {.vectorBytes = helium ? 16 : 0,
                      .registers = helium ? 8 : scalarRegisters,
                      .fusedMultiplyAdd = helium,
                      .multiplyByScalar = helium,
                      .small = true};
}

void resolveApplicationCore(const TargetSpec& spec, Target& target) {
  unsigned version = llvm::ARM::parseArchVersion(Triple(target.triple).getArchName());
  bool old = version > 0 && version < 7;
  std::string architecture = old ? Triple(target.triple).getArchName().str() : "armv7a";
  FeatureSet features = FeatureSet::ofCpu(
      target.cpu.empty() ? architecture : "arm", target.cpu,
      [&](const FeatureSet& cpu) { return old ? !cpu.has("mclass") : cpu.has("aclass"); });
  if (target.cpu.empty()) {
    target.cpu = "generic";
    if (!old || Triple(target.triple).isHardFloatABI())
      features.apply({old ? "+vfp2" : "+neon"});
  }
  features.apply(spec.chosenFeatures());
  target.abi = chooseFloatAbi(spec, target, features.has("vfp2"));
  if (target.abi == "soft")
    features.apply({"-fpregs", "-d32"});
  target.baseCpu = "generic";
  target.triple = spellTriple(architecture, target);

  // LLVM's "vfp3" means 32 registers too, which Linux reports apart.
  target.required = features.among(kCheckable);
  if (features.has("vfp3d16") && !features.has("vfp3"))
    target.required.insert(target.required.begin(), "vfp3");
  constexpr std::string_view kUsed[] = {"vfp2", "vfp3d16", "vfp3", "neon", "hwdiv-arm"};
  std::string used = enabling(features.among(kUsed));
  target.features = "-fpregs,-d32" + (used.empty() ? "" : "," + used);

  bool neon = features.has("neon"), fpu = features.has("vfp2");
  int scalarRegisters = fpu ? 32 : 8;
  target.processor = {.vectorBytes = neon ? 16 : 0,
                      .registers = neon ? 16 : scalarRegisters,
                      .fusedMultiplyAdd = fpu,
                      .multiplyByLane = neon,
                      .prefetch = neon};
}

void resolve(const TargetSpec& spec, Target& target) {
  target.arch = "arm";
  target.cpu = spec.chosenCpu();
  std::string named = Triple(target.triple).getArchName().str();
  bool tripleIsM = llvm::ARM::parseArchProfile(named) == llvm::ARM::ProfileKind::M;
  if (target.cpu.empty() && tripleIsM)
    target.cpu = llvm::ARM::getDefaultCPU(named);
  if (target.system == System::BareMetal &&
      (spec.preset || tripleIsM || target.cpu.starts_with("cortex-m")))
    resolveMicrocontroller(spec, target);
  else
    resolveApplicationCore(spec, target);
}

std::string qemuCpu(const Target& target) {
  return target.needs("hwdiv-arm") ? "cortex-a15" : "cortex-a9";
}

} // namespace

const FamilyRules kArmRules = {resolve, qemuCpu, kCheckable};

} // namespace wherry
