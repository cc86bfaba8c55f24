// How long work tells its caller what it is doing, and hears that it should stop. Whatever takes
// long waits for a child or a device, and those waits wake ten times a second, so this needs no
// thread of its own.
#pragma once

#include <functional>
#include <string>

namespace wherry {

/// A Log is what a child printed.
enum class Level { Log, Note, Warning };

/// Any of these may be empty. They are called on the thread that does the work.
struct Watcher {
  std::function<void(Level, const std::string&)> note;
  /// A line that replaces the last one, or none to wipe it. Only work that is slow has any.
  std::function<void(const std::string&)> progress;
  /// Once this says true, the work ends with an Error of the kind Cancelled.
  std::function<bool()> cancelled;
};

/// Does `work`, with `watcher` hearing all that this thread says meanwhile.
void watch(const Watcher& watcher, const std::function<void()>& work);

/// For a caller that prints in the middle of its work.
void wipeProgress();

void tell(Level level, const std::string& text);
inline void note(const std::string& text) { tell(Level::Note, text); }
inline void warn(const std::string& text) { tell(Level::Warning, text); }

/// Names what this thread does, for as long as it lives: "compiling 'pose.onnx'". The line of
/// progress lists all that do. Starting or changing one throws if the work is cancelled.
class Step {
public:
  explicit Step(std::string text);
  Step(const Step&) = delete;
  Step& operator=(const Step&) = delete;
  ~Step();

  void update(std::string text);

private:
  size_t depth_;
};

} // namespace wherry
