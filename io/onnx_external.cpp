#include "io/onnx_external.h"

#include "base/error.h"
#include "io/onnx_model.h"

#include <onnx/onnx-ml.pb.h>

#include <algorithm>
#include <charconv>
#include <set>

namespace wherry {
namespace {

namespace fs = std::filesystem;

std::optional<std::string> externalEntry(const onnx::TensorProto& proto, std::string_view key) {
  for (const onnx::StringStringEntryProto& entry : proto.external_data())
    if (entry.key() == key)
      return entry.value();
  return std::nullopt;
}

std::optional<uint64_t> externalNumber(const onnx::TensorProto& proto, std::string_view key) {
  std::optional<std::string> text = externalEntry(proto, key);
  if (!text)
    return std::nullopt;
  uint64_t number = 0;
  const char* end = text->data() + text->size();
  if (auto [stop, error] = std::from_chars(text->data(), end, number);
      stop != end || error != std::errc())
    throw Error(format("its external data has the {} {}", key, quote(*text)));
  return number;
}

bool isInside(const Path& file, const Path& folder) {
  Path relative = file.lexically_relative(folder);
  return !folder.empty() && !relative.empty() && *relative.begin() != "..";
}

/// Where a model's weights may really be, with all links followed: its folder and, if the model is
/// itself a link, the folders that it leads through. So Hugging Face's cache works, where every
/// file is a link into the repository's `blobs`, and from there perhaps into a store that all
/// share.
std::vector<Path> homesOf(const Path& model) {
  std::error_code error;
  auto folderOf = [&](const Path& file) { return fs::canonical("." / file.parent_path(), error); };
  std::vector<Path> homes{folderOf(model)};
  if (!fs::is_symlink(model, error))
    return homes;
  Path linked = folderOf(homes[0] / fs::read_symlink(model, error));
  homes.push_back(linked);
  if (Path store = linked.parent_path().parent_path() / "blobs";
      linked.filename() == "blobs" && fs::exists(store / ".huggingface-shared-blobs", error))
    homes.push_back(fs::canonical(store, error));
  homes.push_back(folderOf(fs::canonical(model, error)));
  return homes;
}

/// A model is untrusted, and must not be able to copy the user's other files into a module.
Path externalFile(const onnx::TensorProto& proto, const Path& model) {
  std::string location = externalEntry(proto, "location").value_or("");
  std::vector<Path> homes = homesOf(model);
  std::error_code error;
  // A user may link to the model alone, and leave its weights where they are.
  Path folder =
      fs::exists(homes[0] / location, error) || !fs::exists(homes.back() / location, error)
          ? homes[0]
          : homes.back();
  Path file = fs::weakly_canonical(folder / location, error);
  if (error || location.empty() || location.find('\0') != std::string::npos ||
      !isInside((folder / location).lexically_normal(), folder) ||
      std::ranges::none_of(homes, [&](const Path& home) { return isInside(file, home); }))
    throw Error(
        format("its data is in {}, which is not inside the model's folder", quote(location)),
        "put the weights beside the model, as a file and not as a link to another folder");
  if (!fs::is_regular_file(file, error))
    throw Error(format("its data is in {}, and there is no such file", quote(file.string())),
                "this model keeps its weights in a separate file: copy that beside the model");
  return file;
}

/// Every tensor in a model. It recurses no deeper than the limit that protobuf parses to.
struct TensorCollector {
  std::vector<const onnx::TensorProto*> tensors;

  template <typename Item>
  void add(const google::protobuf::RepeatedPtrField<Item>& items) {
    for (const Item& item : items)
      add(item);
  }
  void add(const onnx::TensorProto& tensor) { tensors.push_back(&tensor); }
  void add(const onnx::NodeProto& node) { add(node.attribute()); }
  void add(const onnx::SparseTensorProto& sparse) {
    add(sparse.values());
    add(sparse.indices());
  }
  void add(const onnx::FunctionProto& function) {
    add(function.node());
    add(function.attribute_proto());
  }
  void add(const onnx::GraphProto& graph) {
    add(graph.initializer());
    add(graph.sparse_initializer());
    add(graph.node());
  }
  void add(const onnx::AttributeProto& attribute) {
    add(attribute.t());
    add(attribute.tensors());
    add(attribute.sparse_tensor());
    add(attribute.sparse_tensors());
    add(attribute.g());
    add(attribute.graphs());
  }
};

} // namespace

Tensor decodeExternal(const onnx::TensorProto& proto, DType type, const Dims& dims,
                      const Path& model) {
  Path path = externalFile(proto, model);
  FileContents file(path);
  if (file.text().starts_with("version https://git-lfs"))
    throw Error(format("{} is a Git LFS pointer, not the weights", quote(path.string())),
                "run `git lfs pull` in its repository");
  uint64_t size = file.bytes().size();
  uint64_t offset = externalNumber(proto, "offset").value_or(0);
  uint64_t length = externalNumber(proto, "length").value_or(checkedByteSize(type, dims));
  if (offset > size || length > size - offset)
    throw Error(format("its data is {} bytes at offset {} of {}, which has only {}", length, offset,
                       quote(path.string()), size),
                "the weights are truncated or belong to another model: copy them again");
  return Tensor::fromBytes(type, dims, file.bytes().subspan(offset, length));
}

std::vector<Path> externalDataFiles(const Path& model) {
  FileContents file(model);
  std::string_view bytes = file.text();
  onnx::ModelProto proto;
  if (bytes.size() > INT32_MAX || !parseModel(bytes, proto) ||
      proto.graph().node_size() > kMaxParsedNodes)
    return {};
  TensorCollector collector;
  collector.add(proto.graph());
  collector.add(proto.functions());
  std::set<Path> files;
  for (const onnx::TensorProto* tensor : collector.tensors) {
    if (tensor->data_location() != onnx::TensorProto::EXTERNAL)
      continue;
    try {
      files.insert(externalFile(*tensor, model));
    } catch (const Error&) {
      // decodeTensor reports it, with the tensor's name, if the model needs that tensor.
      continue;
    }
  }
  return {files.begin(), files.end()};
}

} // namespace wherry
