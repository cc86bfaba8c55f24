// wherry-server: offers this machine, or a device attached to it, over TCP.
#include "remote/device.h"
#include "remote/network/registration.h"
#include "remote/network/worker.h"
#include "remote/server/hosted.h"
#include "remote/tracker.h"

#include <sys/prctl.h>
#include <wherry/runtime.h>

#include <algorithm>
#include <thread>

namespace wherry::remote {
namespace {

constexpr int kMaxWorkers = 128;

constexpr const char* kHelp =
    R"(Runs modules for `wherry --on tcp://HOST:PORT`, each connection in a process of its own.

usage: wherry-server [--listen HOST:PORT] [--tracker HOST:PORT --key KEY] [--device DEVICE]

  --listen HOST:PORT   where to listen (default 127.0.0.1:9090; with --tracker, any free port).
                       Port 0 picks a free one. With no token it listens only on loopback, and
                       serves only the user who started it.
  --token-file FILE    the secret shared with clients and the tracker (default: $WHERRY_TOKEN)
  --tracker HOST:PORT  register with this tracker,
  --key KEY            under this key
  --device DEVICE      offer this device, spelt as for --on, in place of this machine

example: WHERRY_TOKEN=$(cat token) wherry-server --listen 0.0.0.0:9090
)";

struct Settings {
  std::string listen, tokenFile, tracker, key, device;
  bool help = false;
  /// Not for users: this process is a worker, with its client on the standard streams.
  bool worker = false;
};

Settings parseArguments(std::span<char*> words) {
  Settings settings;
  const std::pair<std::string_view, std::string*> valued[] = {
      {"--listen", &settings.listen},   {"--token-file", &settings.tokenFile},
      {"--tracker", &settings.tracker}, {"--key", &settings.key},
      {"--device", &settings.device},
  };
  const char* hint = "`wherry-server --help` lists the options";
  for (size_t i = 0; i < words.size(); ++i) {
    std::string_view word = words[i], flag = word.substr(0, word.find('='));
    auto* option = std::ranges::find(valued, flag, [](auto& entry) { return entry.first; });
    if (word == "--help" || word == "-h") {
      settings.help = true;
    } else if (word == "--worker") {
      settings.worker = true;
    } else if (option == std::end(valued)) {
      throw UsageError(format("unknown option {}", quote(word)), hint);
    } else {
      std::string& value = *option->second;
      value = flag != word ? word.substr(flag.size() + 1) : ++i < words.size() ? words[i] : "";
      if (value.empty())
        throw UsageError(format("{} needs a value", flag), hint);
    }
  }
  if (settings.tracker.empty() != settings.key.empty())
    throw UsageError("--tracker and --key go together", hint);
  if (isEmulator(settings.device))
    throw UsageError(
        format("{} has no target of its own, so a server cannot offer it", quote(settings.device)),
        "give it to the client's --on, with -t");
  if (settings.device == "local")
    settings.device.clear();
  return settings;
}

/// Empty if this user has nowhere to keep files, and then modules are held in memory.
std::string storeFolder() {
  for (auto [variable, below] :
       {std::pair("WHERRY_CACHE", ""), std::pair("XDG_CACHE_HOME", "/wherry"),
        std::pair("HOME", "/.cache/wherry")})
    if (const char* value = std::getenv(variable); value && *value)
      return format("{}{}/received", value, below);
  return {};
}

void work(const Settings& settings) {
  prctl(PR_SET_NAME, "wherry-worker"); // It would be "exe".
  if (!settings.device.empty())
    return relayToDevice(settings.device, settings.tokenFile);
  std::string store = storeFolder();
  std::string dsp = installRoot() / "share/wherry/dsp";
  server::serveStandardStreams(
      {.store = store.empty() ? nullptr : store.c_str(), .dspFolder = dsp.c_str()});
}

/// A device that is unplugged now may be there for the first client, so only a misspelling stops
/// us.
std::string targetOffered(const Settings& settings) {
  if (settings.device.empty())
    return wherry_this_device()->target;
  try {
    return Device::connect(settings.device, {.tokenFile = settings.tokenFile}).info().target;
  } catch (const UsageError&) {
    throw;
  } catch (const Error& error) {
    logLine(error.report() + "each connection will try the device again");
    return {};
  }
}

[[noreturn]] void serve(Settings settings) {
  if (settings.listen.empty())
    settings.listen = settings.tracker.empty() ? "127.0.0.1:9090" : "127.0.0.1:0";
  std::optional<Address> tracker;
  if (!settings.tracker.empty()) {
    std::string_view text = settings.tracker, prefix = "tracker://";
    tracker = Address::parse(text.substr(text.starts_with(prefix) ? prefix.size() : 0));
    checkKey(settings.key);
  }
  std::optional<Token> token = Token::find(settings.tokenFile);
  Listener listener(Address::parse(settings.listen), Service::Device, token);
  std::string target = targetOffered(settings);

  std::optional<Registration> registration;
  if (tracker) {
    registration.emplace(
        Registration::Terms{*tracker, token, settings.key, target, listener.address()});
    std::thread(&Registration::maintain, &*registration).detach();
  }

  Command command = {"/proc/self/exe", "--worker"};
  if (!settings.device.empty())
    command.push_back("--device=" + settings.device);
  if (!settings.tokenFile.empty())
    command.push_back("--token-file=" + settings.tokenFile);
  listener.serve(kMaxWorkers, [&](Link& client) {
    Registration::Session session(registration ? &*registration : nullptr);
    superviseWorker(client, token.has_value(), command);
  });
}

} // namespace
} // namespace wherry::remote

int main(int argc, char** argv) {
  using namespace wherry;
  try {
    remote::Settings settings = remote::parseArguments(std::span(argv, argc).subspan(1));
    if (settings.help)
      std::fputs(remote::kHelp, stdout);
    else if (settings.worker)
      remote::work(settings);
    else
      remote::serve(settings);
    return 0;
  } catch (const Error& error) {
    std::fputs(error.report().c_str(), stderr);
    return dynamic_cast<const UsageError*>(&error) ? 2 : 1;
  } catch (const std::exception& error) {
    std::fputs(Error(error.what()).report().c_str(), stderr);
    return 1;
  }
}
