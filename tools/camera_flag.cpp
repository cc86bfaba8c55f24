#include "tools/camera_flag.h"

#include "tools/command_line.h"
#include "tools/picture_flags.h"

#include <algorithm>
#include <ranges>

namespace wherry {
namespace {

constexpr const char* kForm =
    "write it as --input NAME=u8[,nhwc|nchw][,rgb|bgr|rgba|bgra|gray][,mean=M,M,M][,std=S,S,S]";
constexpr std::string_view kOrders[] = {"rgb", "bgr", "rgba", "bgra", "gray"};

/// Where the `u8` is, after any NAME=.
size_t startOfSettings(const std::string& word) {
  std::string padded = "=" + word + ",";
  return padded.rfind("=u8,");
}

Camera parseSettings(std::string_view text) {
  Camera camera;
  std::vector<double>* numbers = nullptr;
  for (auto part : text | std::views::split(',') | std::views::drop(1)) {
    std::string_view word(part.begin(), part.end());
    bool starts = word.starts_with("mean=") || word.starts_with("std=");
    if (starts) {
      numbers = word[0] == 'm' ? &camera.mean : &camera.deviation;
      word.remove_prefix(word.find('=') + 1);
    }
    if (starts || (numbers && word.find_first_of("0123456789.-") == 0)) {
      std::ranges::copy(parseNumbers<double>(word, "mean= or std=", ":"),
                        std::back_inserter(*numbers));
      continue;
    }
    numbers = nullptr;
    if (word == "nhwc" || word == "nchw")
      camera.planar = word == "nchw";
    else if (std::ranges::count(kOrders, word))
      camera.channels = word;
    else
      throw UsageError(format("{} means nothing in --input", quote(word)), kForm);
  }
  requireUnitScale(camera.mean, camera.deviation, "mean", "std");
  return camera;
}

} // namespace

bool isCameraFlag(const std::string& word) {
  size_t start = startOfSettings(word);
  std::error_code ignored;
  return start != std::string::npos && !std::filesystem::exists(word.substr(start), ignored);
}

std::map<std::string, Camera> parseCameras(const std::vector<std::string>& words) {
  std::map<std::string, Camera> cameras;
  for (const std::string& word : words) {
    size_t start = startOfSettings(word);
    if (start == std::string::npos)
      throw UsageError(format("--input {} does not describe a frame of bytes", quote(word)), kForm);
    std::string name = word.substr(0, std::max<size_t>(start, 1) - 1);
    if (!cameras.emplace(name, parseSettings(std::string_view(word).substr(start))).second)
      throw UsageError(format("--input is given twice for {}", quote(name)));
  }
  return cameras;
}

} // namespace wherry
