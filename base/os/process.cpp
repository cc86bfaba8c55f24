#include "base/os/process.h"

#include "base/error.h"
#include "base/os/interrupt.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>
#include <functional>
#include <semaphore>
#include <thread>

namespace wherry {
namespace {

using namespace std::chrono_literals;

[[noreturn]] void failToStart(const std::string& program, const char* cause) {
  throw Error(format("cannot start {}: {}", quote(program), cause));
}

struct Pipe {
  explicit Pipe(const std::string& program) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
      failToStart(program, std::strerror(errno));
    reading = Descriptor(ends[0]);
    writing = Descriptor(ends[1]);
  }
  Descriptor reading, writing;
};

/// Everything that the child needs, made ready beforehand because it must not allocate.
struct Launch {
  std::string path;
  std::vector<char*> arguments;
  std::array<int, 3> streams;
  bool ownGroup, ignoresInterrupt;
  int report; ///< Receives errno if the program does not start.
  pid_t parent = getpid();
};

[[noreturn]] void becomeChild(Launch& launch) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != launch.parent)
    _exit(127);
  if (launch.ownGroup)
    setpgid(0, 0);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  signal(SIGPIPE, SIG_DFL);
  if (launch.ignoresInterrupt)
    signal(SIGINT, SIG_IGN);
  // A caller whose own standard streams are closed gets those numbers for its pipes.
  int report = fcntl(launch.report, F_DUPFD_CLOEXEC, 3);
  for (int& stream : launch.streams)
    stream = fcntl(stream, F_DUPFD_CLOEXEC, 3);
  for (int i = 0; i < 3; ++i)
    dup2(launch.streams[i], i);
  execv(launch.path.c_str(), launch.arguments.data());
  int cause = errno;
  _exit(write(report, &cause, sizeof cause) < 0 ? 126 : 127);
}

void collect(Descriptor& from, std::string& text) {
  char block[1 << 16];
  ssize_t got = read(from.get(), block, sizeof block);
  if (got > 0)
    text.append(block, got);
  else if (got == 0 || (errno != EAGAIN && errno != EINTR))
    from.close();
}

} // namespace

/// Linux kills a child when the *thread* that forked it ends, so a thread other than the main one
/// leaves the fork to this one, which lives as long as the Process.
class Process::Keeper {
public:
  explicit Keeper(const std::function<void()>& start)
      : thread_([&start, this] {
          start();
          started_.release();
          finished_.acquire();
        }) {
    started_.acquire();
  }
  ~Keeper() {
    finished_.release();
    thread_.join();
  }

private:
  std::binary_semaphore started_{0}, finished_{0};
  std::thread thread_;
};

std::string ExitStatus::text() const {
  return signal ? format("was killed by signal {} ({})", signal, strsignal(signal))
                : format("exited with status {}", code);
}

Process::Process(const Command& command, const ProcessOptions& options)
    : ownGroup_(options.ownGroup) {
  const std::string& program = command.at(0);
  auto path = program.find('/') == std::string::npos ? findProgram(program) : program;
  if (!path)
    failToStart(program, "it is not on PATH");
  Pipe report(program);
  Launch launch = {*path,
                   {},
                   {options.input, options.output, options.errors},
                   ownGroup_,
                   options.ignoresInterrupt,
                   report.writing.get()};
  for (const std::string& word : command)
    launch.arguments.push_back(const_cast<char*>(word.c_str()));
  launch.arguments.push_back(nullptr);

  Descriptor* ours[] = {&input, &output, &errors};
  Descriptor theirs[3];
  for (int i = 0; i < 3; ++i) {
    if (launch.streams[i] != ProcessOptions::kPipe)
      continue;
    Pipe pipe(program);
    *ours[i] = std::move(i == 0 ? pipe.writing : pipe.reading);
    theirs[i] = std::move(i == 0 ? pipe.reading : pipe.writing);
    setBlocking(ours[i]->get(), false);
    launch.streams[i] = theirs[i].get();
  }

  int cause = 0;
  auto start = [&] {
    id_ = fork();
    if (id_ == 0)
      becomeChild(launch);
    cause = errno;
  };
  if (syscall(SYS_gettid) == getpid())
    start();
  else
    keeper_ = std::make_unique<Keeper>(start);
  if (id_ < 0)
    failToStart(program, std::strerror(cause));
  report.writing.close();
  if (TEMP_FAILURE_RETRY(read(report.reading.get(), &cause, sizeof cause)) > 0) {
    wait();
    failToStart(program, std::strerror(cause));
  }
}

Process::~Process() {
  kill();
  wait();
}

void Process::kill() {
  if (!status_)
    ::kill(ownGroup_ ? -id_ : id_, SIGKILL);
}

bool Process::reap(int flags) {
  if (status_)
    return true;
  // The child is left a zombie at first, so that its group's number cannot be someone else's yet.
  siginfo_t info = {};
  if (TEMP_FAILURE_RETRY(waitid(P_PID, id_, &info, WEXITED | WNOWAIT | flags)) != 0) {
    status_.emplace(); // SIGCHLD is ignored, so the kernel kept no status.
    return true;
  }
  if (info.si_pid == 0)
    return false;
  kill();
  waitpid(id_, nullptr, 0);
  status_ = info.si_code == CLD_EXITED ? ExitStatus{.code = info.si_status}
                                       : ExitStatus{.signal = info.si_status};
  return true;
}

ExitStatus Process::wait() {
  reap(0);
  return *status_;
}

std::optional<ExitStatus> Process::wait(std::chrono::milliseconds limit) {
  // Many boards' kernels are too old for pidfd_open.
  Deadline deadline = Clock::now() + limit;
  for (auto pause = 50us; !reap(WNOHANG) && Clock::now() < deadline;
       pause = std::min(pause * 2, 20'000us))
    std::this_thread::sleep_for(pause);
  return status_;
}

ProcessResult runProcess(const Command& command, std::string_view input,
                         std::optional<std::chrono::milliseconds> limit) {
  Deadline deadline = limit ? Clock::now() + *limit : kNever;
  auto late = [&] {
    return Error(format("{} did not end within {} s", quote(command[0]), limit->count() / 1e3));
  };
  Process child(command);
  ProcessResult result;
  while (child.output || child.errors) {
    if (input.empty())
      child.input.close();
    pollfd watched[] = {
        {child.input.get(), POLLOUT}, {child.output.get(), POLLIN}, {child.errors.get(), POLLIN}};
    // A daemon that the child started, as adb and ssh do, may hold the pipes open after it.
    bool ended = child.wait(0ms).has_value();
    if (!waitFor(watched, Clock::now() + (ended ? 0ms : 100ms)) && ended)
      break;
    if (Clock::now() > deadline)
      throw late();
    if (InterruptScope::interrupted())
      throw Error(format("{} was interrupted", quote(command[0])));
    if (watched[0].revents) {
      ssize_t written = writeWithoutSignal(child.input.get(), input.data(), input.size());
      if (written >= 0 || errno != EAGAIN)
        input.remove_prefix(written >= 0 ? written : input.size());
    }
    if (watched[1].revents)
      collect(child.output, result.output);
    if (watched[2].revents)
      collect(child.errors, result.errors);
  }
  child.input.close();
  if (limit && !child.wait(std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now())))
    throw late();
  result.status = child.wait();
  return result;
}

std::optional<std::string> findProgram(const std::string& program) {
  auto isProgram = [](const std::string& path) {
    struct stat status;
    return stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) &&
           access(path.c_str(), X_OK) == 0;
  };
  if (program.find('/') != std::string::npos)
    return isProgram(program) ? std::optional(program) : std::nullopt;
  const char* variable = std::getenv("PATH");
  for (std::string_view rest = variable ? variable : "/usr/bin:/bin"; !rest.empty();) {
    std::string_view folder = rest.substr(0, rest.find(':'));
    rest.remove_prefix(std::min(folder.size() + 1, rest.size()));
    if (std::string path = format("{}/{}", folder, program); !folder.empty() && isProgram(path))
      return path;
  }
  return std::nullopt;
}

} // namespace wherry
