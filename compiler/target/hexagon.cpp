// Hexagon, the DSP in a Snapdragon. Its vector unit, HVX, has floats only from v68 on, and QEMU
// runs only v66's vector instructions. Every default has to have been run, so vector code keeps to
// those and floats are scalar, unless the target asks for HVX's floats.
#include "base/error.h"
#include "compiler/target/family.h"
#include "compiler/target/feature_set.h"

#include <llvm/ADT/STLExtras.h>

namespace wherry {
namespace {

/// Oldest first. The Snapdragon 855's v66 is the first that runs code which nobody has signed.
constexpr std::string_view kVersions[] = {"v66", "v67", "v68", "v69", "v71",
                                          "v73", "v75", "v79", "v81"};
constexpr std::string_view kFloatUnits[] = {"hvx-qfloat", "hvx-ieee-fp"};

/// The tiny cores, which serve audio, have no HVX.
bool isComputeDsp(const FeatureSet& features) {
  return features.has("v66") && !features.has("tinycore");
}

void resolve(const TargetSpec& spec, Target& target) {
  // The DSP's own system is reached only through our library, and Linux is what QEMU offers. With
  // this triple LLVM also saves registers inline, and not by calling the SDK's routines.
  target.triple = "hexagon-unknown-linux-musl";
  target.system = System::Linux;
  target.arch = "hexagon";
  target.abi = chooseAbi(spec, "default", {"default"});
  target.cpu = target.baseCpu = spec.chosenCpu().empty() ? "hexagonv66" : spec.chosenCpu();

  FeatureSet features = FeatureSet::ofCpu(target.triple, target.cpu, isComputeDsp);
  std::string version = features.among(kVersions).back();
  features.apply({"+hvxv66"});
  features.apply(spec.chosenFeatures());
  if (features.has("hvx-length64b"))
    throw Error("HVX kernels use vectors of 128 bytes", "leave hvx-length64b out of the target");
  bool hvx = features.has("hvx");
  std::vector<std::string> floats = features.among(kFloatUnits);
  if (!floats.empty() && (!hvx || version < "v68"))
    throw Error(format("{} needs HVX of v68 or later", floats[0]),
                "start from hexagon-v68 or a later preset, or leave that feature out");

  target.required = {version};
  if (hvx) {
    target.required.emplace_back("hvx");
    target.features = format("+hvx{},+hvx-length128b", floats.empty() ? "v66" : version);
  }
  for (const std::string& unit : floats)
    target.features += ",+" + unit;
  llvm::append_range(target.required, floats);
  target.processor = {.vectorBytes = floats.empty() ? 0 : 128,
                      .registers = floats.empty() ? 20 : 32,
                      .fusedMultiplyAdd = floats.empty(),
                      .l1Bytes = 16 << 10,
                      .l2Bytes = 512 << 10};
}

/// QEMU 7.2 knows no other, and runs every version's code on it.
std::string qemuCpu(const Target&) { return "v67"; }

} // namespace

const FamilyRules kHexagonRules = {resolve, qemuCpu, {}};

} // namespace wherry
