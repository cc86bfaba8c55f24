// The `wherry` command: the table of subcommands, and the one place where errors are reported.
#include "base/error.h"
#include "tools/command_line.h"
#include "tools/completion/completion.h"
#include "tools/table.h"

#include <algorithm>
#include <csignal>
#include <cstring>

namespace wherry {

/// Each is in the file of its name in commands/. It declares its arguments, parses them and does
/// its work.
using Subcommand = void(CommandLine&);
Subcommand compileCommand;
Subcommand runCommand;
Subcommand chatCommand;
Subcommand transcribeCommand;
Subcommand checkCommand;
Subcommand benchCommand;
Subcommand inspectCommand;
Subcommand tuneCommand;
Subcommand quantizeCommand;
Subcommand targetsCommand;
Subcommand sdkCommand;
Subcommand devicesCommand;
Subcommand doctorCommand;
Subcommand trackerCommand;
Subcommand completionCommand;

namespace {

constexpr struct {
  const char* name;
  Subcommand* run;
  const char* summary;
  const char* examples = "--help"; ///< The arguments of each, one a line.
} kSubcommands[] = {
    {"compile", compileCommand, "Compile a model to a module, a library or firmware",
     "pose.onnx -o pose.so\n"
     "pose.onnx -t android-arm64 --shape image=1x3x256x256 -o pose.so\n"
     "pose.onnx -t android-arm64,gpu=vulkan --precision f16 -o pose.so\n"
     "pose.onnx -t android-arm64,cpu=cortex-a76 -t android-arm64 --input u8,nhwc,bgr -o pose.so\n"
     "vad.onnx --state stateN=state -o vad.so\n"
     "vww.tflite -t cortex-m4 --max-arena 32K --self-test person.png -o vww.a"},
    {"run", runCommand, "Run a model or a module on inputs",
     "resnet.onnx -i cat.jpg --mean 0.485,0.456,0.406 --std 0.229,0.224,0.225 --top 5\n"
     "pose.so --on ssh://pi -i image=frame.npy -o heatmaps.npz"},
    {"chat", chatCommand, "Talk to a language model",
     "smollm2.gguf\n"
     "smollm2.so --on adb:// --system 'Be brief.' --prompt 'Why is the sky blue?'\n"
     "SmolLM2-135M --raw --prompt 'Once upon a time' --max-tokens 50 --temperature 0 --json"},
    {"transcribe", transcribeCommand, "Turn speech into text, with a Whisper model",
     "whisper-tiny -i talk.wav\n"
     "whisper.so --on ssh://pi -i talk.wav --language fr --json"},
    {"check", checkCommand, "Compare a compiled model with the reference, layer by layer",
     "pose.onnx -t riscv64-linux-rvv --on qemu\n"
     "pose.onnx -i inputs.npz --expect outputs.npz --report check.html\n"
     "pose.onnx -i photos\n"
     "kws.tflite -i yes.npy --actual printed.txt"},
    {"bench", benchCommand, "Time a model or a module",
     "pose.onnx --threads 1 --profile\n"
     "pose.onnx --on adb:// --report pose.html --trace pose.json\n"
     "smollm2.gguf --prefill 512 --decode 64"},
    {"inspect", inspectCommand, "Show what a model or a module takes, gives and costs",
     "pose.onnx\n"
     "kws.onnx -t cortex-m4 --report kws.html\n"
     "pose.so --json"},
    {"tune", tuneCommand, "Measure each kernel's choices on a device, and record the fastest",
     "pose.onnx --budget 60 -o pose.tuning\n"
     "pose.onnx -t vulkan --on tracker://lab:9190/pixel -o pose.tuning"},
    {"quantize", quantizeCommand, "Make a float model small and fast, within a goal",
     "pose.onnx --calibrate samples -o pose_int8.onnx\n"
     "resnet.onnx --calibrate photos --mean 0.485,0.456,0.406 --std 0.229,0.224,0.225 -o r8.onnx\n"
     "kws.onnx --calibrate samples -t cortex-m0 --integer-io -o kws_int8.onnx\n"
     "kws.onnx --calibrate samples --labels labels.csv --max-drop 0.5 --report kws.html -o "
     "k8.onnx"},
    {"targets", targetsCommand, "List the presets that -t takes",
     "\n"
     "--json"},
    {"sdk", sdkCommand, "Write the runtime, headers and CMake package for a target",
     "-t raspberry-pi-5 -o sdk"},
    {"devices", devicesCommand, "Describe a device, or list those of a tracker",
     "--on adb://\n"
     "--on tracker://lab:9190"},
    {"doctor", doctorCommand, "Find the first link that fails on the way to a device",
     "\n"
     "--on ssh://pi"},
    {"tracker", trackerCommand, "Lend devices to clients, by key",
     "--listen 0.0.0.0:9190 --token-file token"},
    {"completion", completionCommand, "Print the script that completes these commands in a shell",
     "bash >~/.local/share/bash-completion/completions/wherry\n"
     "zsh >>~/.zshrc\n"
     "fish >~/.config/fish/completions/wherry.fish"},
};

void printHelp() {
  fmt::print("Wherry compiles a trained model for a device, and runs it there.\n\n"
             "Usage: wherry COMMAND [ARGUMENTS]\n\n");
  Table table("  <<");
  for (const auto& subcommand : kSubcommands)
    table.add({subcommand.name, subcommand.summary});
  table.print();
  fmt::print("\nExamples:\n"
             "  wherry run digits.onnx -i seven.png --top 3\n"
             "  wherry check digits.onnx --on ssh://pi\n"
             "  wherry compile digits.onnx -t cortex-m4 -o digits.a\n"
             "\n`wherry COMMAND --help` lists a command's arguments.\n");
}

/// Prints what the last of `words` may become.
void complete(const std::vector<std::string>& words) {
  const std::string& current = words.back();
  for (const auto& subcommand : kSubcommands) {
    if (words.size() == 1 || words[0] == "help") {
      offer({subcommand.name}, current);
    } else if (words[0] == subcommand.name && current.starts_with("-")) {
      CommandLine line(subcommand.name, subcommand.summary, {});
      line.completeFlag(current);
      subcommand.run(line);
    } else if (words[0] == subcommand.name) {
      offer(valuesOf(words[words.size() - 2]), current);
    }
  }
}

void dispatch(std::vector<std::string> words) {
  if (words.size() == 2 && words[0] == "help")
    words = {words[1], "--help"};
  std::string first = words.empty() ? "" : words[0], names;
  if (first == "--help" || first == "-h" || first == "help")
    return printHelp();
  if (first == "--complete" && words.size() > 1)
    return complete({words.begin() + 1, words.end()});
  if (first == "--version")
    return fmt::print("wherry {}\n", WHERRY_VERSION);
  for (const auto& subcommand : kSubcommands) {
    if (first == subcommand.name) {
      CommandLine line(first, subcommand.summary, {words.begin() + 1, words.end()});
      line.setExamples(subcommand.examples);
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
    dispatch(std::move(words));
    if (std::fflush(stdout) != 0)
      throw std::system_error(errno, std::generic_category(), "cannot write the result");
    return 0;
  } catch (const HelpShown&) {
    return 0;
  } catch (const Error& error) {
    return report(error, error.kind() == ErrorKind::Usage ? 2 : 1);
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
