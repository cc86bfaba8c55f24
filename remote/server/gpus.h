// The requests about GPUs, which only a server with an operating system knows.
#pragma once

#include "remote/server/core.h"

namespace wherry::server {

/// What the instances of a connection's modules are made with, as in wherry_instance_options.
struct GpuChoices {
  uint32_t number, flags, batchLength;

  bool operator==(const GpuChoices&) const = default;
};

Failure findGpus(Reader& in, Channel& channel);
Failure configure(Reader& in, Channel& channel, GpuChoices& choices);

} // namespace wherry::server
