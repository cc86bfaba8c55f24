#include "compiler/target/board.h"

#include "base/error.h"
#include "base/text.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <charconv>
#include <set>

namespace wherry {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

/// Tried in order when a target names no board: each is the closest match for some CPU.
constexpr const char* kDefaultBoards[] = {
    "virt", "microbit-roomy", "mps2-an385", "mps2-an386", "mps2-an500", "mps2-an505", "mps3-an547"};
constexpr const char* kHint = "docs/bare-metal.md describes board.json";

Path shippedBoards() { return installRoot() / "share/wherry/boards"; }

void checkKeys(const Json& object, std::initializer_list<std::string_view> known) {
  for (const auto& [key, value] : object.items())
    if (std::ranges::find(known, key) == known.end())
      throw Error(format("the key {} is not one of {}", quote(key), fmt::join(known, ", ")));
}

/// JSON has no hexadecimal, so text such as "0x8000" and "16K" is a number too.
uint64_t readNumber(const Json& json) {
  if (json.is_number_unsigned())
    return json;
  std::string whole = json.is_string() ? json.get<std::string>() : json.dump();
  bool hex = whole.starts_with("0x") || whole.starts_with("0X");
  const char* end = whole.data() + whole.size();
  uint64_t value = 0;
  auto [rest, problem] = std::from_chars(whole.data() + (hex ? 2 : 0), end, value, hex ? 16 : 10);
  const std::pair<std::string_view, int> units[] = {{"", 0}, {"K", 10}, {"M", 20}, {"G", 30}};
  for (auto [unit, shift] : units)
    if (problem == std::errc() && std::string_view(rest, end) == unit &&
        value <= UINT64_MAX >> shift)
      return value << shift;
  throw Error(format(R"({} is not a number such as 4096, "0x8000" or "16K")", quote(whole)));
}

MemoryRegion readRegion(const Json& json) {
  checkKeys(json, {"origin", "bytes"});
  MemoryRegion region{readNumber(json.at("origin")), readNumber(json.at("bytes"))};
  if (region.origin + region.bytes <= region.origin)
    throw Error("a memory region is empty, or runs past the last address");
  return region;
}

/// A board's own file comes before a shipped one of the same name.
Path findSource(const Path& folder, const std::string& name) {
  for (const Path& path : {folder / name, shippedBoards() / "parts" / name})
    if (std::error_code ignored; fs::is_regular_file(path, ignored))
      return path;
  throw Error(format("the source {} is neither in its folder nor in {}", quote(name),
                     quote((shippedBoards() / "parts").string())));
}

Board readFields(const Json& json, const Path& folder) {
  checkKeys(json, {"version", "summary", "architectures", "features", "flash", "ram", "boot",
                   "clock", "semihosting", "sources", "constants", "qemu"});
  if (json.value("version", 1) != 1)
    throw Error("it is written for a later release of Wherry");
  Board board{.architectures = json.at("architectures"),
              .flash = readRegion(json.at("flash")),
              .ram = readRegion(json.at("ram")),
              .semihosting = json.value("semihosting", true),
              .qemuArguments = json.value("qemu", std::vector<std::string>())};
  if (board.flash.origin < board.ram.origin + board.ram.bytes &&
      board.ram.origin < board.flash.origin + board.flash.bytes)
    throw Error("its flash and its RAM overlap");
  if (json.contains("features"))
    board.features = json["features"].get<std::vector<std::string>>();
  if (json.contains("boot"))
    board.boot = readNumber(json["boot"]);
  if (json.contains("clock")) {
    checkKeys(json["clock"], {"address", "hertz"});
    board.clockAddress = readNumber(json["clock"].at("address"));
    board.clockHertz = readNumber(json["clock"].at("hertz"));
  }
  for (const std::string& name : json.at("sources").get<std::vector<std::string>>())
    board.sources.push_back(findSource(folder, name));
  for (const auto& [name, value] : json.value("constants", Json::object_t())) {
    if (!isCIdentifier(name))
      throw Error(format("{} is not a name for a constant", quote(name)));
    board.constants[name] = readNumber(value);
  }
  return board;
}

Board readBoard(const std::string& name, const Path& folder) {
  Path path = folder / "board.json";
  FileContents contents(path);
  try {
    Board board = readFields(Json::parse(decodeText(contents.text()), nullptr, true, true), folder);
    board.name = name;
    return board;
  } catch (const std::exception& problem) {
    throw Error(format("cannot use the board {}: {}", quote(path.string()), problem.what()), kHint);
  }
}

std::set<std::string> shippedNames() {
  std::set<std::string> names;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(shippedBoards(), ignored))
    if (fs::exists(entry.path() / "board.json", ignored))
      names.insert(entry.path().filename().string());
  return names;
}

/// Why the board cannot run the target's code, or nothing if it can.
std::string mismatch(const Board& board, const Target& target) {
  auto lists = [](const std::vector<std::string>& list, const std::string& item) {
    return std::ranges::find(list, item) != list.end();
  };
  bool applicationCore = target.family == Family::Arm && !target.processor.small;
  std::string architecture =
      target.family == Family::Arm && !applicationCore ? "cortex-m" : target.arch;
  if (!lists(board.architectures, architecture))
    return format("the board is {}, and the target is {}", fmt::join(board.architectures, " or "),
                  architecture);
  std::vector<std::string> lacking;
  for (const std::string& feature : target.required)
    if (board.features && !lists(*board.features, feature))
      lacking.push_back(feature);
  return lacking.empty() ? "" : format("the board's CPU lacks {}", fmt::join(lacking, ", "));
}

std::string suggestBoards(const Target& target) {
  std::vector<std::string> names;
  for (const std::string& name : shippedNames())
    if (mismatch(readBoard(name, shippedBoards() / name), target).empty())
      names.push_back(name);
  const char* own = "board=./FOLDER reads one of your own";
  return names.empty()
             ? format("no shipped board runs this target; {}", own)
             : format("the boards for this target are {}; {}", fmt::join(names, ", "), own);
}

Board readNamedBoard(const Target& target) {
  if (target.board.find('/') != std::string::npos || target.board.starts_with("."))
    return readBoard(target.board, target.board);
  if (!shippedNames().contains(target.board))
    throw Error(format("there is no board named {}", quote(target.board)), suggestBoards(target));
  return readBoard(target.board, shippedBoards() / target.board);
}

} // namespace

std::optional<Board> findBoard(const Target& target) {
  if (target.board.empty()) {
    if (target.system == System::BareMetal)
      for (const char* name : kDefaultBoards)
        if (Board board = readBoard(name, shippedBoards() / name); mismatch(board, target).empty())
          return board;
    return std::nullopt;
  }
  if (target.system != System::BareMetal)
    throw Error(
        format("board= is for bare metal, and {} has an operating system", quote(target.name)),
        "leave board= out, or start from a bare-metal preset such as riscv64 or cortex-m4");
  Board board = readNamedBoard(target);
  if (std::string why = mismatch(board, target); !why.empty())
    throw Error(
        format("the board {} cannot run {}: {}", quote(board.name), quote(target.name), why),
        suggestBoards(target));
  return board;
}

} // namespace wherry
