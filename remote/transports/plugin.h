// The client's end of our QEMU plugin, for one start of QEMU.
#pragma once

#include "base/os/descriptor.h"
#include "remote/transports/plugin_page.h"

#include <optional>
#include <string>

namespace wherry::remote {

struct PluginJobs {
  bool counts = false;
  bool checksAlignment = false;

  bool any() const { return counts || checksAlignment; }
};

class Plugin {
public:
  explicit Plugin(PluginJobs jobs);
  Plugin(const Plugin&) = delete;
  Plugin& operator=(const Plugin&) = delete;
  ~Plugin();

  /// The value of QEMU's -plugin.
  std::string option() const;
  bool loaded() const;

  /// `function` must not have run yet.
  void countBetweenCallsOf(uint64_t function);
  std::optional<int64_t> lastCount() const;

  /// The access for which it ended QEMU, or nothing.
  std::string fault() const;

private:
  PluginJobs jobs_;
  Descriptor file_;
  PluginPage* page_;
};

} // namespace wherry::remote
