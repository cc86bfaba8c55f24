#include "io/samples.h"

#include "base/error.h"
#include "io/inputs.h"

#include <algorithm>

namespace wherry {
namespace {

namespace fs = std::filesystem;

bool isSample(const Path& path) {
  constexpr std::string_view kKnown[] = {".npy", ".npz", ".pb", ".bin", ".png", ".jpg", ".jpeg"};
  return std::ranges::count(kKnown, extensionOf(path)) > 0;
}

} // namespace

std::vector<Path> findSamples(const Path& folder) {
  const char* hint =
      "give a folder with the inputs of one run in each file: .npy, .npz, .pb, .bin, "
      "PNG or JPEG";
  std::vector<Path> samples;
  std::error_code error;
  for (fs::recursive_directory_iterator at(folder, error), end; !error && at != end;
       at.increment(error)) {
    std::error_code reportedWhenRead;
    if (at->path().filename().string().starts_with('.'))
      at.disable_recursion_pending();
    else if (isSample(at->path()) && !at->is_directory(reportedWhenRead))
      samples.push_back(at->path());
  }
  if (error)
    throw Error(format("cannot read the folder {}: {}", quote(folder.string()), error.message()),
                hint);
  if (samples.empty())
    throw Error(format("there are no samples in {}", quote(folder.string())), hint);
  std::ranges::sort(samples);
  return samples;
}

} // namespace wherry
