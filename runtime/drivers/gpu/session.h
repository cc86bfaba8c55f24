// The driver of an instance whose module has GPU kernels. The module's own code runs on the CPU as
// ever: it works out sizes, branches and loops, computes the layers that the GPU cannot, and asks
// for the others to be launched.
#pragma once

#include "runtime/drivers/gpu/search.h"

namespace wherry::runtime::gpu {

wherry_status openSession(const Api& api, wherry_module& module,
                          const wherry_instance_options& options, Driver*& driver, Report& report);

} // namespace wherry::runtime::gpu
