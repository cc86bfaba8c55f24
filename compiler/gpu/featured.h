// Products that use a feature of the device. Each writes the kernel as a schedule does, or else
// writes nothing and gives nothing, if the target or the operands do not suit it.
#pragma once

#include "compiler/gpu/contraction.h"

namespace wherry::gpu {

/// dots.cpp: signed bytes, four products to an instruction.
std::optional<std::string> scheduleDots(Kernel& k, const Contraction& c);
/// matrices.cpp: float16, on a subgroup's cooperative matrices.
std::optional<std::string> scheduleMatrices(Kernel& k, const Contraction& c);
/// halves.cpp: float16, in an invocation's own float16 arithmetic.
std::optional<std::string> scheduleHalves(Kernel& k, const Contraction& c);

/// Whether both operands are float16, and the left one can be read in fours. Only
/// `--precision f16` makes such a product.
bool isOfHalves(const Kernel& k, const Contraction& c);
/// Whether to use a float16 feature that suits the product. A software driver only emulates it.
bool choosesHalves(const Kernel& k, const char* feature);

} // namespace wherry::gpu
