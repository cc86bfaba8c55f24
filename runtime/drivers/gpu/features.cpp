#include "runtime/drivers/gpu/features.h"

namespace wherry::runtime::gpu {
namespace {

struct Family {
  const char* word;
  /// Vulkan gives the PCI vendor. OpenCL's number is often another, so the name counts too.
  uint32_t vendor;
  const char* inName;
  /// WHERRY_GPU_... features.
  uint32_t faulty, gainless;
};

// Subgroup operations give garbage on some Adrenos (github.com/Tencent/ncnn/issues/6778). Only
// there do images reach a cache that buffers miss.
constexpr Family kOther = {"", 0, "", 0, WHERRY_GPU_IMAGES};
constexpr Family kFamilies[] = {
    {"+adreno", 0x5143, "Adreno", WHERRY_GPU_SUBGROUPS | WHERRY_GPU_MATRICES, 0},
    {"+mali", 0x13b5, "Mali", 0, WHERRY_GPU_IMAGES},
    {"+powervr", 0x1010, "PowerVR", 0, WHERRY_GPU_IMAGES},
    {"+v3d", 0x14e4, "V3D", 0, WHERRY_GPU_IMAGES}};

const Family& familyOf(const Facts& facts) {
  // A software driver may name its CPU's vendor.
  if (facts.kind != Kind::Integrated)
    return kOther;
  for (const Family& family : kFamilies)
    if (facts.vendor == family.vendor || contains(facts.name, family.inName))
      return family;
  return kOther;
}

/// Whether a sum of powers of two has this one.
bool allows(uint32_t sizes, uint32_t size) { return (sizes & size) && !(size & (size - 1)); }

/// What the device lacks of the program's features, or null.
const char* missingFeature(const Facts& facts, const wherry_gpu_program& table) {
  if (!table.features)
    return nullptr;
  const struct {
    uint32_t feature;
    bool fits;
    const char* what;
  } features[] = {
      {WHERRY_GPU_FLOAT16, true, "float16 arithmetic"},
      {WHERRY_GPU_DOT, true, "integer dot products"},
      {WHERRY_GPU_IMAGES, table.image_texels <= facts.imageTexels, "images of its weights' size"},
      {WHERRY_GPU_MATRICES, allows(facts.matrixSides, table.matrix_side),
       "cooperative matrices of its size"},
      {WHERRY_GPU_SUBGROUPS, allows(facts.subgroupSizes, table.subgroup_size),
       "subgroups of its size"}};
  for (const auto& [feature, fits, what] : features)
    if (table.features & feature && !(facts.features & feature && fits))
      return what;
  return table.features & ~facts.features ? "a feature that this runtime does not know" : nullptr;
}

} // namespace

void dropFaultyFeatures(Facts& facts) { facts.features &= ~familyOf(facts).faulty; }

void spell(const Api& api, const Facts& facts, Text& text) {
  const Family& family = familyOf(facts);
  uint32_t offered = facts.features & ~facts.emulated & ~family.gainless;
  const char* kind = facts.kind == Kind::Software   ? "+software"
                     : facts.kind == Kind::Discrete ? "+discrete"
                                                    : family.word;
  text.add(api.name, kind, facts.int64 ? "+int64" : "",
           offered & WHERRY_GPU_FLOAT16 ? "+float16" : "", offered & WHERRY_GPU_DOT ? "+dot" : "",
           "+group:", facts.groupSize, "+shared:", facts.sharedBytes, "+buffers:", facts.bindings,
           "+range:", facts.range);
  if (facts.lanes > 4)
    text.add("+lanes:", facts.lanes);
  if (offered & WHERRY_GPU_IMAGES)
    text.add("+images:", facts.imageTexels);
  if (offered & WHERRY_GPU_SUBGROUPS)
    text.add("+subgroup:", facts.usualSubgroup);
  if (offered & WHERRY_GPU_MATRICES)
    text.add("+matrix:", facts.matrixSides & 16 ? 16 : facts.matrixSides & -facts.matrixSides);
}

wherry_status checkNeeds(const Device& device, const wherry_gpu_program& table, Report& report) {
  const Facts& facts = device.facts();
  auto refuse = [&](auto... what) {
    spell(*device.api, facts,
          report.hint.add("wherry compile MODEL -t ", wherry_this_device()->target, ",gpu="));
    return report.fail(WHERRY_ERROR_INCOMPATIBLE, report.subject, " needs ", what...);
  };
  const struct {
    const char* what;
    uint32_t needed, present;
  } limits[] = {{"invocations in a group", table.group_size, facts.groupSize},
                {"bytes of shared memory", table.shared_bytes, facts.sharedBytes},
                {"buffers in a kernel", table.bindings, facts.bindings},
                {"bits in an integer", table.integer_bits, facts.int64 ? 64U : 32U}};
  for (const auto& [what, needed, present] : limits)
    if (needed > present)
      return refuse(needed, " ", what, ", and ", Quoted{facts.name}, " has ", present);
  if (const char* what = missingFeature(facts, table))
    return refuse(what, ", which ", Quoted{facts.name}, " does not offer");
  return WHERRY_OK;
}

} // namespace wherry::runtime::gpu
