#include "runtime/drivers/driver.h"

#include "runtime/drivers/fastrpc/session.h"
#include "runtime/drivers/gpu/session.h"

namespace wherry::runtime {

bool needsDriver(const wherry_module& module) {
  return module.dsp || gpu::apiOfTarget(module.target);
}

wherry_status openDriver(wherry_module& module, const wherry_instance_options& options,
                         Driver*& driver, Report& report) {
  driver = nullptr;
  if (module.dsp)
    return fastrpc::openSession(module, options, driver, report);
  if (const gpu::Api* api = gpu::apiOfTarget(module.target))
    return gpu::openSession(*api, module, options, driver, report);
  return WHERRY_OK;
}

} // namespace wherry::runtime
