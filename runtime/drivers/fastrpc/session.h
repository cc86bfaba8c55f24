// The driver for a module that runs on the DSP.
#pragma once

#include "runtime/drivers/driver.h"

namespace wherry::fastrpc {

/// Whether or not it succeeds, the driver is the caller's to close.
wherry_status openSession(const wherry_module& module, const wherry_instance_options& options,
                          runtime::Driver*& driver, runtime::Report& report);

} // namespace wherry::fastrpc
