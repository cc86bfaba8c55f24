// The device server where there is an operating system. It is freestanding, like the runtime under
// it, so that clang alone builds it for every target.
#pragma once

namespace wherry::server {

struct HostedOptions {
  /// A folder in which modules are kept by hash, so that none is sent twice. May be null.
  const char* store = nullptr;
  /// The client started this process on its own machine, and may name modules by path.
  bool local = false;
  /// Memory starts poisoned and ends at a guard page, so that a module's slips show.
  bool strict = false;
  /// The folder of our library for a Hexagon DSP. May be null.
  const char* dspFolder = nullptr;
};

/// Serves one client on the standard streams, and ends the process when that client goes, even
/// if a module is still running.
[[noreturn]] void serveStandardStreams(const HostedOptions& options);

} // namespace wherry::server
