#include "base/error.h"
#include "driver/compiler.h"
#include "tools/command_line.h"

#include <deque>

namespace wherry {
namespace {

namespace fs = std::filesystem;

constexpr const char* kDspLibrary = "libwherry_hexagon_skel.so";

struct SdkFile {
  Path name; ///< Inside the SDK.
  std::string contents;
  bool executable = false;
};

/// A CMake string that stays text: a board's path is a part of its target's name.
std::string cmakeString(std::string_view text) {
  std::string result = "\"";
  for (char c : text)
    result += c == '"' || c == '\\' || c == '$' || c == ';' ? std::string{'\\', c} : std::string{c};
  return result + "\"";
}

SdkFile describeForCmake(const TargetInfo& target) {
  return {
      "lib/cmake/Wherry/WherryTarget.cmake",
      format(
          "set(Wherry_TARGET {})\nset(Wherry_SYSTEM {})\nset(Wherry_ARCH {})\nset(Wherry_ABI {})\n",
          cmakeString(target.name), target.system, target.arch, target.abi)};
}

std::vector<SdkFile> collectFiles(const TargetInfo& target) {
  Path share = installRoot() / "share/wherry";
  bool bareMetal = target.system == "none";
  std::vector<SdkFile> files;
  auto add = [&](const Path& name, const Path& source, bool executable) {
    files.push_back({name, std::string(FileContents(source).text()), executable});
  };
  // A Snapdragon's CPU is Arm, and its runtime needs the library that goes to the DSP.
  if (target.arch == "hexagon" ||
      (!bareMetal && (target.arch == "aarch64" || target.arch == "arm")))
    add(Path("lib/dsp") / kDspLibrary, share / "dsp" / kDspLibrary, false);
  if (target.arch == "hexagon")
    return files;

  files.push_back(describeForCmake(target));
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(share / "sdk")) {
    Path name = entry.path().lexically_relative(share / "sdk");
    bool ofTheRuntime =
        (*name.begin() == "include" && name.stem() != "abi" && name.stem() != "function") ||
        name.extension() == ".pc";
    if (entry.is_regular_file() && !(bareMetal && ofTheRuntime))
      add(name, entry.path(), false);
  }
  if (bareMetal)
    return files;

  Path built = share / "runtime" / format("{}-{}-{}", target.system, target.arch, target.abi);
  if (!fs::is_directory(built))
    throw Error(
        format("there is no runtime for {}", target.name),
        "compile the model to a .a, which needs no runtime, and link that into your program");
  for (const char* library : {"libwherry_chat.a", "libwherry_runtime.a", "libwherry_runtime.so"})
    add(Path("lib") / library, built / library, false);
  for (const char* server : {"wherry-device", "wherry-device-static"})
    add(Path("bin") / server, built / server, true);
  return files;
}

/// Replaces nothing until all is written, and leaves the folder's other files alone.
void writeFiles(const std::vector<SdkFile>& files, const Path& folder) {
  std::deque<PendingFile> pending;
  for (const SdkFile& file : files) {
    Path path = folder / file.name;
    std::error_code error;
    fs::create_directories(path.parent_path(), error);
    if (error)
      throw Error(format("cannot make the folder {}: {}", quote(path.parent_path().string()),
                         error.message()),
                  "give -o a folder that you can write in");
    PendingFile& draft = pending.emplace_back(path);
    draft.append(file.contents);
    if (file.executable)
      fs::permissions(draft.path(),
                      fs::perms::owner_exec | fs::perms::group_exec | fs::perms::others_exec,
                      fs::perm_options::add);
  }
  for (PendingFile& draft : pending)
    draft.commit();
}

} // namespace

void sdkCommand(CommandLine& line) {
  std::string targetText = "host";
  Path folder;
  line.add("-t,--target TARGET", targetText, parse::text(),
           "The device that the SDK is for; by default, host");
  line.add("-o,--output DIR", folder, parse::path(), "The folder to write it in").required = true;
  line.parse();

  TargetInfo target = driver::describeTarget(targetText);
  writeFiles(collectFiles(target), folder);
  fmt::print("wrote the SDK for {} in {}\n", target.name, quote(folder.string()));
  if (target.system == "none")
    fmt::print("on bare metal a model's .a needs no runtime, so it has only the CMake package and "
               "headers\n");
  if (target.arch == "hexagon")
    fmt::print("that is the DSP's library; the runtime is in the SDK for the CPU, such as "
               "android-arm64's\n");
}

} // namespace wherry
