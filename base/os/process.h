// Child processes. No shell is involved, so an argument is always one word of text, and a child
// never outlives the program that started it, even if that program is killed.
#pragma once

#include "base/os/descriptor.h"

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace wherry {

/// A program, found on PATH unless it contains a slash, and then its arguments.
using Command = std::vector<std::string>;

struct ExitStatus {
  int code = 0;   ///< Meaningful if `signal` is 0.
  int signal = 0; ///< What killed it, if anything did.

  bool ok() const { return code == 0 && signal == 0; }
  /// "exited with status 3", "was killed by signal 11 (Segmentation fault)"
  std::string text() const;
};

struct ProcessOptions {
  static constexpr int kPipe = -1;
  /// Each standard stream is a new pipe, or a copy of the caller's descriptor of this number.
  int input = kPipe, output = kPipe, errors = kPipe;
  /// Lets kill() reach the child's own children. Such a child cannot prompt on the terminal.
  bool ownGroup = false;
  /// Leaves Ctrl-C to the caller, which may want to go on using the child.
  bool ignoresInterrupt = false;
};

class Process {
public:
  /// Throws if the program cannot be started.
  explicit Process(const Command& command, const ProcessOptions& options = {});
  /// Kills the child if it still runs.
  ~Process();

  /// Our ends of the pipes, which do not block. One that is not a pipe is closed.
  Descriptor input, output, errors;

  int id() const { return id_; }
  void kill();
  ExitStatus wait();
  /// Nothing, if the child still runs after that long.
  std::optional<ExitStatus> wait(std::chrono::milliseconds limit);

private:
  class Keeper;
  bool reap(int flags);

  int id_ = -1;
  bool ownGroup_;
  std::optional<ExitStatus> status_;
  std::unique_ptr<Keeper> keeper_;
};

struct ProcessResult {
  ExitStatus status;
  std::string output, errors;
};

/// Runs a program to its end, with `input` on its standard input. Throws if it cannot be started,
/// or has not ended within `limit`.
ProcessResult runProcess(const Command& command, std::string_view input = {},
                         std::optional<std::chrono::milliseconds> limit = {});

/// The path that `program` stands for in a Command, if that is an executable file.
std::optional<std::string> findProgram(const std::string& program);

} // namespace wherry
