#include "io/safetensors.h"

#include "base/explain.h"
#include "io/json_file.h"

#include <cstring>
#include <set>

namespace wherry {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

/// Enough for 50,000 tensors.
constexpr size_t kLongestHeader = 8 << 20;

constexpr std::pair<std::string_view, int> kWidths[] = {
    {"BOOL", 1}, {"U8", 1},  {"I8", 1},  {"U16", 2}, {"I16", 2}, {"F16", 2}, {"BF16", 2},
    {"U32", 4},  {"I32", 4}, {"F32", 4}, {"U64", 8}, {"I64", 8}, {"F64", 8}};

StoredTensor locate(const std::string& name, const json& entry, std::string_view data) {
  auto damaged = [&] {
    return Error(format("its header's entry for {} makes no sense", quote(name)), kDownloadAgain);
  };
  auto counts = [&](const char* key) {
    auto isCount = [](const json& n) { return n.is_number_unsigned() && n.get<int64_t>() >= 0; };
    auto list = entry.find(key);
    if (list == entry.end() || !list->is_array() || list->size() > 8 ||
        !std::all_of(list->begin(), list->end(), isCount))
      throw damaged();
    return list->get<Dims>();
  };
  auto type = entry.find("dtype");
  Dims dims = counts("shape"), ends = counts("data_offsets");
  if (type == entry.end() || !type->is_string() || ends.size() != 2 || ends[1] < ends[0])
    throw damaged();
  if (ends[1] > std::ssize(data))
    throw Error(format("it ends before its tensor {} does", quote(name)), kDownloadAgain);
  StoredTensor tensor{type->get<std::string>(), dims};
  for (auto [known, width] : kWidths) {
    if (known != tensor.type)
      continue;
    if (checkedByteSize(DType::U8, dims) * width != ends[1] - ends[0])
      throw damaged();
    tensor.bytes = std::as_bytes(std::span(data.substr(ends[0], ends[1] - ends[0])));
  }
  return tensor;
}

std::set<std::string> shardsOf(const Path& folder) {
  constexpr const char *kWhole = "model.safetensors", *kIndex = "model.safetensors.index.json";
  std::error_code ignored;
  if (fs::exists(folder / kWhole, ignored))
    return {kWhole};
  if (!fs::exists(folder / kIndex, ignored))
    throw Error(format("it has neither {} nor {}", kWhole, kIndex),
                "download the model's safetensors files; PyTorch's .bin files are not read, but "
                "save_pretrained() converts them");
  json index = parseJson(FileContents(folder / kIndex).text(), kLongestHeader, kIndex);
  auto map = index.find("weight_map");
  if (map == index.end() || !map->is_object())
    throw Error(format("{} has no weight_map", kIndex), kDownloadAgain);
  std::set<std::string> shards;
  for (const json& shard : *map) {
    std::string name = shard.is_string() ? shard.get<std::string>() : "";
    // The compile cache sees only the folder's own files.
    if (name.empty() || name.find_first_of(std::string_view("/\0", 2)) != name.npos)
      throw Error(format("{} names {}, which is no file of the folder", kIndex, quote(name)),
                  "keep the shards beside their index");
    shards.insert(name);
  }
  return shards;
}

} // namespace

StoredTensors parseSafetensors(std::string_view bytes) {
  if (bytes.starts_with("version https://git-lfs"))
    throw Error("it is a Git LFS pointer, not the weights", "run `git lfs pull` in its repository");
  uint64_t length = 0;
  if (bytes.size() >= sizeof length)
    std::memcpy(&length, bytes.data(), sizeof length);
  if (bytes.size() < sizeof length || length > bytes.size() - sizeof length)
    throw Error("it ends in the middle of its header", kDownloadAgain);
  json header = parseJson(bytes.substr(sizeof length, length), kLongestHeader, "its header");
  if (!header.is_object())
    throw Error("its header lists no tensors", kDownloadAgain);
  std::string_view data = bytes.substr(sizeof length + length);
  StoredTensors tensors;
  uint64_t total = 0;
  for (const auto& [name, entry] : header.items())
    if (name != "__metadata__")
      total += (tensors[name] = locate(name, entry, data)).bytes.size();
  // Otherwise a small file could take any amount of memory to decode.
  if (total > data.size())
    throw Error("its tensors overlap", kDownloadAgain);
  return tensors;
}

SafetensorsFolder::SafetensorsFolder(const Path& folder) {
  for (const std::string& shard : shardsOf(folder)) {
    if (std::error_code ignored; !fs::is_regular_file(folder / shard, ignored))
      throw Error(format("its weights are in {}, and there is no such file", quote(shard)),
                  "download all of the model's files");
    std::string_view bytes = files.emplace_back(folder / shard).text();
    explaining(quote(shard), [&] {
      StoredTensors more = parseSafetensors(bytes);
      tensors.merge(more);
      if (!more.empty())
        throw Error(format("another shard has its tensor {} too", quote(more.begin()->first)),
                    "download all the shards of one version of the model");
    });
  }
}

} // namespace wherry
