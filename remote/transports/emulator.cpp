#include "remote/transports/emulator.h"

#include "remote/transports/child.h"
#include "remote/transports/framed.h"

#include <elf.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

namespace wherry {

constexpr std::string_view kExecPrefix = "exec:";

bool isEmulator(std::string_view on) { return on == "qemu" || on.starts_with(kExecPrefix); }

namespace remote {
namespace {

constexpr std::string_view kPlaceholder = "{elf}";

void replaceAll(std::string& text, std::string_view old, std::string_view with) {
  for (size_t at = 0; (at = text.find(old, at)) != std::string::npos; at += with.size())
    text.replace(at, old.size(), with);
}

/// Splits at spaces, and honours quotes and backslashes. Nothing is expanded.
Command splitWords(std::string_view text) {
  Command words;
  bool inWord = false;
  char open = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    char c = text[i];
    if (!open && (c == ' ' || c == '\t' || c == '\n')) {
      inWord = false;
      continue;
    }
    if (!std::exchange(inWord, true))
      words.emplace_back();
    if (c == '\\' && open != '\'' && i + 1 < text.size())
      words.back() += text[++i];
    else if (open ? c == open : c == '\'' || c == '"')
      open = open ? 0 : c;
    else
      words.back() += c;
  }
  if (open)
    throw UsageError(format("the command {} has a quote that is never closed", quote(text)));
  return words;
}

Command simulatorCommand(std::string_view text) {
  Command command = splitWords(text);
  auto hasPlaceholder = [](const std::string& word) {
    return word.find(kPlaceholder) != word.npos;
  };
  if (std::none_of(command.begin(), command.end(), hasPlaceholder))
    throw UsageError(format("the command {} does not say where the program goes", quote(text)),
                     "write {elf} there, as in --on 'exec:spike {elf}'");
  if (!hasPlaceholder(command[0]) && !findProgram(command[0]))
    throw Error(format("cannot find the simulator {}", quote(command[0])),
                "put it on PATH, or give its full path");
  return command;
}

bool usesHvxFloats(const TargetInfo& target) {
  return std::ranges::any_of(target.features, [](auto& name) { return name.starts_with("hvx-"); });
}

Command qemuCommand(const TargetInfo& target) {
  const Emulator& emulator = target.emulator;
  if (emulator.program.empty())
    throw Error(format("--on qemu cannot run {}", target.name),
                "run your own simulator with --on 'exec:COMMAND {elf}'");
  if (usesHvxFloats(target))
    throw Error(format("--on qemu cannot run {}, since QEMU lacks HVX's floats", target.name),
                "leave features= out, for scalar floats, or run it on a phone with --on adb://");
  if (!findProgram(emulator.program))
    throw Error(format("cannot find {}, which emulates {}", emulator.program, target.name),
                format("install the package {0}: sudo apt install {0}", emulator.package));
  Command command = {emulator.program};
  command.insert(command.end(), emulator.arguments.begin(), emulator.arguments.end());
  return command;
}

/// A board would run another architecture's image in silence, until we gave up.
void checkArchitecture(const Path& firmware, const TargetInfo& target) {
  Elf32_Ehdr header = {};
  FileContents(firmware).text().copy(reinterpret_cast<char*>(&header), sizeof header);
  std::string_view riscv = header.e_ident[EI_CLASS] == ELFCLASS64 ? "riscv64" : "riscv32";
  std::string_view arch = header.e_machine == EM_ARM ? "arm" : riscv;
  if ((header.e_machine == EM_ARM || header.e_machine == EM_RISCV) && arch != target.arch)
    throw Error(format("{} is firmware for {}, and the board of {} is {}", quote(firmware.string()),
                       arch, target.name, target.arch),
                "leave -t out, since firmware names its own target");
}

} // namespace

InstructionCounter::InstructionCounter() : file_(memfd_create("wherry-count", MFD_CLOEXEC)) {
  void* mapping =
      ftruncate(file_.get(), sizeof *page_) != 0
          ? MAP_FAILED
          : mmap(nullptr, sizeof *page_, PROT_READ | PROT_WRITE, MAP_SHARED, file_.get(), 0);
  if (mapping == MAP_FAILED)
    throw Error(format("cannot share memory with QEMU: {}", std::strerror(errno)));
  page_ = static_cast<CountPage*>(mapping);
}

InstructionCounter::~InstructionCounter() { munmap(page_, sizeof *page_); }

std::string InstructionCounter::pluginOption() const {
  std::string plugin = installRoot() / "libexec/wherry/wherry-qemu-count.so";
  replaceAll(plugin, ",", ",,");
  return format("file={},page=/proc/{}/fd/{}", plugin, getpid(), file_.get());
}

void InstructionCounter::countBetweenCallsOf(uint64_t function) { page_->mark = function; }

std::optional<int64_t> InstructionCounter::lastRun() const {
  if (page_->atMarkBefore == 0)
    return std::nullopt;
  return page_->atLastMark - page_->atMarkBefore;
}

Emulation::Emulation(std::string_view on, const ConnectOptions& options) : qemu_(on == "qemu") {
  if (!options.target)
    throw UsageError(format("{} needs a target to emulate", quote(on)), "name one with -t");
  target_ = *options.target;
  command_ = qemu_ ? qemuCommand(target_) : simulatorCommand(on.substr(kExecPrefix.size()));
  if (qemu_ && options.countInstructions)
    counter_.emplace();
}

std::unique_ptr<Stream> Emulation::start(const Path& program) const {
  Command command = command_;
  if (!qemu_) {
    for (std::string& word : command)
      replaceAll(word, kPlaceholder, program.string());
    return remote::startServer(quote(command[0]), command, /*ownGroup=*/true);
  }
  if (counter_)
    command.insert(command.end(), {"-plugin", counter_->pluginOption()});
  if (wholeBoard())
    command.insert(command.end(), {"-kernel", program});
  else
    command.insert(command.end(), {program, "--local"});
  return remote::startServer(command[0], command);
}

std::unique_ptr<Stream> Emulation::startServer() const {
  Path server = installRoot() / "share/wherry/runtime" /
                format("{}-{}-{}", target_.system, target_.arch, target_.abi) /
                "wherry-device-static";
  if (!findProgram(server))
    throw Error(format("there is no device server for {}: {} is missing", target_.name,
                       quote(server.string())),
                "`wherry targets` lists the targets that have one");
  return start(server);
}

std::unique_ptr<Stream> Emulation::startBoard(const Path& firmware) {
  checkArchitecture(firmware, target_);
  if (counter_)
    counter_.emplace();
  return frameLine(start(std::filesystem::absolute(firmware)),
                   std::chrono::seconds(qemu_ ? 20 : 60));
}

} // namespace remote
} // namespace wherry
