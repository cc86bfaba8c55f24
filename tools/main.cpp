// The `wherry` command: the table of subcommands, and the one place where errors are reported.
#include "base/error.h"
#include "tools/command_line.h"
#include "tools/table.h"

#include <algorithm>
#include <csignal>
#include <cstring>

namespace wherry {

/// Each is in the file of its name. It declares its arguments, parses them, does its work and
/// returns the exit status.
using Subcommand = int(CommandLine&);
Subcommand compileCommand;
Subcommand runCommand;
Subcommand checkCommand;
Subcommand benchCommand;
Subcommand inspectCommand;
Subcommand targetsCommand;
Subcommand sdkCommand;
Subcommand devicesCommand;
Subcommand doctorCommand;
Subcommand trackerCommand;

namespace {

constexpr struct {
  const char* name;
  Subcommand* run;
  const char* summary;
} kSubcommands[] = {
    {"compile", compileCommand, "Compile a model to a module, a library or firmware"},
    {"run", runCommand, "Run a model or a module on inputs"},
    {"check", checkCommand, "Compare a compiled model with the reference, layer by layer"},
    {"bench", benchCommand, "Time a model or a module"},
    {"inspect", inspectCommand, "Show what a model or a module takes, gives and costs"},
    {"targets", targetsCommand, "List the presets that -t takes"},
    {"sdk", sdkCommand, "Write the runtime, headers and CMake package for a target"},
    {"devices", devicesCommand, "Describe a device, or list those of a tracker"},
    {"doctor", doctorCommand, "Find the first link that fails on the way to a device"},
    {"tracker", trackerCommand, "Lend devices to clients, by key"},
};

void printHelp() {
  fmt::print("Wherry compiles a trained model for a device, and runs it there.\n\n"
             "Usage: wherry COMMAND [ARGUMENTS]\n\n");
  Table table("  <<");
  for (const auto& subcommand : kSubcommands)
    table.add({subcommand.name, subcommand.summary});
  table.print();
  fmt::print("\n`wherry COMMAND --help` lists a command's arguments.\n");
}

int dispatch(std::vector<std::string> words) {
  if (words.size() == 2 && words[0] == "help")
    words = {words[1], "--help"};
  std::string first = words.empty() ? "" : words[0], names;
  if (first == "--help" || first == "-h" || first == "help") {
    printHelp();
    return 0;
  }
  if (first == "--version") {
    fmt::print("wherry {}\n", WHERRY_VERSION);
    return 0;
  }
  for (const auto& subcommand : kSubcommands) {
    if (first == subcommand.name) {
      CommandLine line(first, subcommand.summary, {words.begin() + 1, words.end()});
      return subcommand.run(line);
    }
    names += format("{}, ", subcommand.name);
  }
  throw UsageError(words.empty() ? "no command was given"
                                 : format("{} is not a command", quote(first)),
                   format("use {}or see `wherry --help`", names));
}

int report(const Error& error, int status) {
  std::fflush(stdout);
  std::fputs(error.report().c_str(), stderr);
  return status;
}

int dispatchAndReport(std::vector<std::string> words) {
  try {
    int status = dispatch(std::move(words));
    if (std::fflush(stdout) != 0)
      throw std::system_error(errno, std::generic_category(), "cannot write the result");
    return status;
  } catch (const HelpShown&) {
    return 0;
  } catch (const UsageError& error) {
    return report(error, 2);
  } catch (const Error& error) {
    return report(error, 1);
  } catch (const std::bad_alloc&) {
    return report(Error("out of memory", "try smaller inputs, or a machine with more"), 1);
  } catch (const std::system_error& error) {
    // A reader that has seen enough, such as `head`, needs no telling.
    return error.code() == std::errc::broken_pipe ? 1 : report(Error(error.what()), 1);
  } catch (const std::exception& error) {
    return report(Error(error.what(), "this is a fault in Wherry: please report it"), 1);
  }
}

} // namespace
} // namespace wherry

int main(int argc, char** argv) {
  // A closed pipe or a limit on file size makes a write fail, and does not end us by a signal.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  return wherry::dispatchAndReport({argv + std::min(argc, 1), argv + argc});
}
