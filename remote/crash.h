// Finds the layer in which a module crashed. A run cannot say where it is without becoming slower,
// so the call is made again on a fresh emulator, with an observer.
#pragma once

#include "base/error.h"
#include "remote/device.h"

namespace wherry::remote {

/// `crash`, which came of running `file` on `inputs`, with the layer's name if it comes again.
Error withLayerOfCrash(const Error& crash, Device fresh, const Path& file, uint32_t method,
                       const std::vector<Tensor>& inputs, const RunOptions& options);

} // namespace wherry::remote
