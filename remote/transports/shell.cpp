#include "remote/transports/shell.h"

#include "base/text.h"
#include "remote/module_hash.h"
#include "remote/transports/child.h"
#include "remote/transports/server_choice.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <sstream>

namespace wherry::remote {
namespace {

using namespace std::chrono_literals;

/// Login scripts print too, so every answer starts with this.
constexpr std::string_view kMark = "wherry-says:";
constexpr size_t kMostNoise = 1 << 20;

constexpr std::chrono::seconds kPatience = 20s;
/// For the first answer, when somebody may be there to type a password.
constexpr std::chrono::seconds kPatienceAtTerminal = 120s;

// The scripts use only what dash, BusyBox and Android 7 all have, and hold nothing of the user's.

constexpr std::string_view kDescribe =
    R"sh(say() {{ echo; echo "{mark}$*"; }}; found=; )sh"
    R"sh(for f in {interpreters}; do [ -e $f ] && found="$found $f"; done; )sh"
    R"sh(abi=$(getprop ro.product.cpu.abi 2>/dev/null </dev/null); )sh"
    R"sh(api=$(getprop ro.build.version.sdk 2>/dev/null </dev/null); )sh"
    R"sh(say "$(uname -s)" "$(uname -m)" "${{abi:--}}" "${{api:-0}}" $found)sh";

/// Takes the first folder that is ours alone, and from which a program may run. It tries an empty
/// script, since BusyBox's `[ -x ]` says yes on a noexec mount.
constexpr std::string_view kFindFolder =
    R"sh(umask 077; cache=${XDG_CACHE_HOME:-$HOME/.cache}/wherry/device; )sh"
    R"sh(spare=${TMPDIR:-/tmp}/wherry-$(id -u); )sh"
    R"sh([ -z "$abi" ] || { cache=${TMPDIR:-/data/local/tmp}/wherry; spare=$cache-$(id -u); }; )sh"
    R"sh(home=; for d in "$cache" "$spare"; do )sh"
    R"sh(mkdir -p "$d" && [ ! -L "$d" ] && [ -O "$d" ] && : >>"$d/may-run" || continue; )sh"
    R"sh(chmod 700 "$d/may-run" && "$d/may-run" </dev/null && { home=$d; break; }; done; )sh"
    R"sh(say "$home")sh";

constexpr std::string_view kIsThere =
    R"sh(file=$home/{name}; )sh"
    R"sh(if [ -x "$file" ] && [ $(wc -c <"$file") -eq {size} ]; then say yes; else say no; fi)sh";

/// Nothing that is everywhere stops at an exact count, so dd takes what has come until all has. If
/// the disk is full, tee still passes it on to be counted, or the shell would run the rest.
constexpr std::string_view kReceive =
    R"sh(say go; new=$file.$$; rm -f "$new"; left={size}; while [ $left -gt 0 ]; do )sh"
    R"sh(got=$(($(dd bs=65536 count=1 2>/dev/null | tee -a "$new" | wc -c))); )sh"
    R"sh([ $got -gt 0 ] || break; left=$((left - got)); done; )sh"
    R"sh(if [ $(wc -c <"$new") -eq {size} ] && chmod 700 "$new" && mv -f "$new" "$file"; )sh"
    R"sh(then say yes; else rm -f "$new"; say no; exit 1; fi)sh";

/// The server answers a flag that it does not know with its usage.
constexpr std::string_view kStarts =
    R"sh(server=$file; said=$("$server" --help 2>&1 </dev/null); )sh"
    R"sh(case $said in usage:*) say yes;; *) echo "$said" >&2; say no;; esac)sh";

/// Android may hide its DSP from a listing, so any phone counts. FastRPC's library may also have
/// been put on LD_LIBRARY_PATH.
constexpr std::string_view kMayHaveDsp =
    R"sh(dsp=; may=${abi:+yes}; for f in /dev/fastrpc-cdsp* /dev/adsprpc-smd* )sh"
    R"sh("${LD_LIBRARY_PATH%%:*}/libcdsprpc.so"; do [ -e "$f" ] && may=yes; done; say "$may")sh";

constexpr std::string_view kMakeDspFolder = R"sh(dsp=$home/{folder}; mkdir -p "$dsp"; say yes)sh";

/// Not by exec, since neither ssh nor adb would say which signal ended it.
constexpr std::string_view kServe =
    R"sh(say go; "$server" --store "$home/modules" --dsp "$dsp"; )sh"
    R"sh(status=$?; [ $status -le 128 ] || )sh"
    R"sh(echo "the server was killed by signal $((status - 128)) ($(kill -l $status))" >&2; )sh"
    R"sh(exit $status)sh";

std::string indented(std::string_view log) {
  std::string text;
  std::istringstream lines(printable(log));
  for (std::string line; std::getline(lines, line);) {
    if (line.ends_with("\\x0d") || line.ends_with("\\r"))
      line.erase(line.rfind('\\'));
    if (!line.empty())
      text += "\n  " + line;
  }
  return text;
}

std::string shortHash(const FileContents& file) {
  Hash hash = contentHash(file.bytes());
  return hexOf(std::span(hash).first(8));
}

class Installer {
public:
  Installer(const ShellRoute& route, const ConnectOptions& options)
      : route_(route), options_(options) {}

  std::unique_ptr<Stream> start() {
    std::vector<Path> servers = chooseServers(logIn(), route_.device);
    try {
      findFolder();
      if (std::ranges::none_of(servers, [&](const Path& server) { return install(server); }))
        fail(format("the server does not start on {}", route_.device),
             "check that the device lets this user run programs from " + folder_);
      if (ask(kMayHaveDsp) == "yes")
        installDspLibrary();
      ask(kServe);
    } catch (const LinkError& error) {
      fail(format("lost the connection to {} while starting its server: {}", route_.device,
                  error.what()),
           route_.otherwise);
    }
    stream_->takeLog();
    return std::move(stream_);
  }

private:
  void tell(const std::string& fact) const {
    if (options_.onProgress)
      options_.onProgress(fact);
  }

  [[noreturn]] void fail(const std::string& message, const std::string& hint) {
    throw Error(ErrorKind::Device, message + indented(stream_->takeLog()), hint);
  }

  void send(std::span<const std::byte> bytes) {
    while (!bytes.empty()) {
      size_t written = stream_->write(bytes, Clock::now() + kPatience);
      if (written == 0)
        throw LinkError(format("it took nothing for {} s", kPatience.count()));
      bytes = bytes.subspan(written);
    }
  }

  std::string answer(std::chrono::seconds patience = kPatience) {
    Deadline deadline = Clock::now() + patience;
    std::string line;
    for (size_t count = 0; count < kMostNoise; ++count) {
      std::byte next{};
      if (Clock::now() >= deadline || stream_->read({&next, 1}, deadline) == 0)
        throw LinkError(format("it gave no answer within {} s", patience.count()));
      if (next != std::byte{'\n'})
        line += static_cast<char>(next);
      else if (line.starts_with(kMark))
        return line.substr(kMark.size());
      else
        line.clear();
    }
    throw LinkError("it prints without end");
  }

  std::string ask(std::string_view script, std::chrono::seconds patience = kPatience) {
    std::string line = std::string(script) + "\n";
    send(std::as_bytes(std::span(line)));
    return answer(patience);
  }

  [[noreturn]] void explain(const LinkError& error) {
    std::string log = stream_->takeLog();
    auto symptom = std::ranges::find_if(
        route_.symptoms, [&](const Symptom& known) { return log.find(known.text) != log.npos; });
    bool known = symptom != route_.symptoms.end(), reached = known && symptom->reached;
    if (reached)
      tell("the device is reachable");
    throw Error(ErrorKind::Device,
                format("cannot {} {}: {}{}", reached ? "log in to" : "reach", route_.device,
                       error.what(), indented(log)),
                known ? symptom->hint : route_.otherwise);
  }

  DeviceFacts logIn() {
    const std::string& tool = route_.command[0];
    std::optional<std::string> path = findProgram(tool);
    if (!path)
      throw Error(ErrorKind::Device,
                  format("cannot find {}, which is needed to reach {}", tool, route_.device),
                  format("put it on PATH, or install it: sudo apt install {}", route_.package));
    tell(format("{} is installed: {}", tool, *path));

    stream_ = startServer(tool, route_.command, /*ownGroup=*/false, route_.otherwise);
    std::istringstream words;
    try {
      words.str(ask(format(kDescribe, fmt::arg("mark", kMark),
                           fmt::arg("interpreters", fmt::join(knownInterpreters(), " "))),
                    isatty(STDERR_FILENO) ? kPatienceAtTerminal : kPatience));
    } catch (const LinkError& error) {
      explain(error);
    }
    tell("the device is reachable");
    tell("it lets us in");
    stream_->takeLog();

    DeviceFacts facts;
    std::string kernel;
    words >> kernel >> facts.machine >> facts.androidAbi >> facts.androidApi;
    for (std::string interpreter; words >> interpreter;)
      facts.interpreters.push_back(interpreter);
    if (kernel != "Linux")
      fail(format("{} runs {}", route_.device, quote(kernel)),
           "use a device that runs Linux or Android");
    if (facts.androidAbi == "-")
      facts.androidAbi.clear();
    return facts;
  }

  void findFolder() {
    folder_ = printable(ask(kFindFolder));
    if (folder_.empty())
      fail(format("{} has no folder where this user can put a program and run it", route_.device),
           "make room there, or set TMPDIR on the device to such a folder");
    stream_->takeLog();
  }

  FileContents read(const Path& file) const {
    if (!std::filesystem::exists(file))
      throw Error(ErrorKind::Device,
                  format("a file for {} is missing: {}", route_.device, quote(file.string())),
                  "copy share/wherry there from a full build of Wherry");
    return FileContents(file);
  }

  /// Puts `what` in our folder under `name`, unless it is there.
  void copy(std::string_view what, const std::string& forWhat, const FileContents& contents,
            const std::string& name) {
    size_t size = contents.bytes().size();
    bool present = ask(format(kIsThere, fmt::arg("name", name), fmt::arg("size", size))) == "yes";
    if (!present) {
      ask(format(kReceive, fmt::arg("size", size)));
      send(contents.bytes());
      if (answer() != "yes")
        fail(format("cannot copy {} to {} on {}", what, folder_, route_.device),
             "make room on the device; anything in that folder may be removed");
    }
    tell(format("{} for {} {} {}/{}", what, forWhat, present ? "is at" : "was copied to", folder_,
                name));
  }

  /// Whether the program, once it is there, starts.
  bool install(const Path& server) {
    FileContents program = read(server);
    copy("the server", server.parent_path().filename().string(), program,
         format("{}-{}", server.filename().string(), shortHash(program)));
    return ask(kStarts) == "yes";
  }

  /// FastRPC finds it by its name, so it is the folder that tells one release's from another's.
  void installDspLibrary() {
    Path path = installRoot() / "share/wherry/dsp/libwherry_hexagon_skel.so";
    // Without it, all but the DSP still works.
    if (!std::filesystem::exists(path))
      return tell(format("there is no library for a Hexagon DSP at {}", quote(path.string())));
    FileContents library(path);
    std::string folder = "dsp-" + shortHash(library);
    ask(format(kMakeDspFolder, fmt::arg("folder", folder)));
    copy("the library", "a Hexagon DSP", library, folder / path.filename());
  }

  const ShellRoute& route_;
  const ConnectOptions& options_;
  std::unique_ptr<Stream> stream_;
  std::string folder_;
};

} // namespace

std::unique_ptr<Stream> startServerInShell(const ShellRoute& route, const ConnectOptions& options) {
  return Installer(route, options).start();
}

} // namespace wherry::remote
