#include "tests/remote/daemon.h"

#include "base/error.h"

#include <unistd.h>

#include <fstream>
#include <thread>

namespace wherry {
namespace {

using namespace std::chrono_literals;

// The tests say for themselves who has a token.
[[maybe_unused]] const int kNoAmbientToken = unsetenv("WHERRY_TOKEN");

/// Its state and its parent, or nothing if it has gone.
std::pair<char, int> statusOf(const Path& process) {
  std::string line;
  std::getline(std::ifstream(process / "stat"), line);
  size_t end = line.rfind(") ");
  if (end == line.npos)
    return {'Z', 0};
  return {line[end + 2], std::stoi(line.substr(end + 4))};
}

} // namespace

std::unique_ptr<Daemon> Daemon::server(const Command& flags, const std::string& token) {
  Command command = {installRoot() / "bin/wherry-server", "--listen", "127.0.0.1:0"};
  command.insert(command.end(), flags.begin(), flags.end());
  return std::make_unique<Daemon>(command, token);
}

std::unique_ptr<Daemon> Daemon::tracker(const std::string& token, const std::string& listen) {
  return std::make_unique<Daemon>(
      Command{installRoot() / "bin/wherry", "tracker", "--listen", listen}, token);
}

Daemon::Daemon(Command command, const std::string& token) {
  command.insert(command.begin(), {"env", "WHERRY_CACHE=" + folder.path().string()});
  if (!token.empty()) {
    tokenFile = folder.path() / "token";
    writeFileAtomically(tokenFile, token);
    command.insert(command.end(), {"--token-file", tokenFile});
  }
  process.emplace(command);
  char line[128];
  waitFor(process->output.get(), POLLIN, Clock::now() + 20s);
  std::string said(line, std::max<ssize_t>(0, read(process->output.get(), line, sizeof line)));
  if (!said.starts_with("listening on "))
    throw Error(format("{} did not start", command[2]));
  address = said.substr(13, said.size() - 14);
}

std::vector<int> Daemon::children() const {
  std::vector<int> found;
  for (const Path& entry : std::filesystem::directory_iterator("/proc"))
    if (std::isdigit(entry.filename().c_str()[0]) && statusOf(entry).second == process->id())
      found.push_back(std::stoi(entry.filename()));
  return found;
}

void Daemon::kill() {
  process->kill();
  process->wait();
}

bool eventually(const std::function<bool()>& condition) {
  for (Deadline deadline = Clock::now() + 10s; Clock::now() < deadline;
       std::this_thread::sleep_for(5ms))
    if (condition())
      return true;
  return false;
}

bool isRunning(int process) { return statusOf(format("/proc/{}", process)).first != 'Z'; }

} // namespace wherry
