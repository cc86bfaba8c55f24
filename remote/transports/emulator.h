// `qemu` and `exec:`. Where the target has an operating system, the emulator runs our static device
// server; on bare metal it runs the firmware, with the serial line on its standard streams.
#pragma once

#include "base/os/process.h"
#include "remote/device.h"
#include "remote/stream.h"
#include "remote/transports/count_page.h"

namespace wherry::remote {

/// Our end of the page that we share with the QEMU plugin.
class InstructionCounter {
public:
  InstructionCounter();
  InstructionCounter(const InstructionCounter&) = delete;
  InstructionCounter& operator=(const InstructionCounter&) = delete;
  ~InstructionCounter();

  /// The value of QEMU's -plugin.
  std::string pluginOption() const;
  /// `function` must not have run yet.
  void countBetweenCallsOf(uint64_t function);
  std::optional<int64_t> lastRun() const;

private:
  Descriptor file_;
  CountPage* page_;
};

class Emulation {
public:
  /// Throws if the emulator is missing, so that this is known before anything is compiled.
  Emulation(std::string_view on, const ConnectOptions& options);

  bool wholeBoard() const { return target_.system == "none"; }
  std::unique_ptr<Stream> startServer() const;
  std::unique_ptr<Stream> startBoard(const Path& firmware);

  /// Null unless instructions are being counted.
  InstructionCounter* counter() { return counter_ ? &*counter_ : nullptr; }

private:
  std::unique_ptr<Stream> start(const Path& program) const;

  TargetInfo target_;
  bool qemu_;
  Command command_;
  std::optional<InstructionCounter> counter_;
};

} // namespace wherry::remote
