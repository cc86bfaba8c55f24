// A file may name its tensors (the keys of an archive, or NAME= before it). Those are bound first,
// and the rest then fill the inputs that are left, in the model's order.
#include "io/inputs.h"

#include "base/explain.h"
#include "base/module/state.h"
#include "io/npy.h"
#include "io/onnx_tensor.h"
#include "io/table.h"

#include <algorithm>
#include <random>
#include <set>
#include <utility>

namespace wherry {
namespace {

/// One tensor from a file. Pictures and raw bytes have no shape until their input is known.
struct Source {
  Path path;
  std::string name;
  std::function<Tensor(const TensorInfo&)> read;
};

auto blaming(const Path& path, const auto& read) {
  return explaining("cannot use " + quote(path.string()), read);
}

std::optional<size_t> positionOf(std::string_view name, const std::vector<TensorInfo>& tensors) {
  auto found = std::ranges::find(tensors, name, &TensorInfo::name);
  return found == tensors.end() ? std::nullopt : std::optional(found - tensors.begin());
}

Tensor decodeRaw(std::span<const std::byte> bytes, const TensorInfo& input) {
  Dims dims;
  std::vector<size_t> open;
  for (const Size& size : input.shape) {
    if (!size.isConstant())
      open.push_back(dims.size());
    dims.push_back(size.isConstant() ? size.constant() : 1);
  }
  if (open.size() > 1)
    throw Error(format("raw bytes do not tell the sizes in {}", toString(input.shape)),
                format("add --shape for {}, or give a .npy", quote(input.name)));
  size_t unit = checkedByteSize(input.type, dims);
  if (!open.empty() && unit > 0)
    dims[open[0]] = bytes.size() / unit;
  if (size_t(checkedByteSize(input.type, dims)) != bytes.size())
    throw Error(format("it has {} bytes, but {} takes {}{}", bytes.size(), listTensors({input}),
                       open.empty() ? "" : "a multiple of ", unit),
                "a .bin file holds the elements alone, little-endian, in the input's own type");
  return Tensor::fromBytes(input.type, dims, bytes);
}

/// The sizes of `shape` that hold the numbers of a table, whichever way they lie.
Dims dimsFor(const Tensor& numbers, const TensorInfo& tensor) {
  const Shape& shape = tensor.shape;
  auto isFree = [](const Size& size) { return !size.isConstant(); };
  Dims dims = numbers.dims();
  if (std::ranges::count_if(shape, isFree) > 1) {
    while (dims.size() > shape.size() && dims[0] == 1)
      dims.erase(dims.begin());
    dims.insert(dims.begin(), shape.size() - std::min(shape.size(), dims.size()), 1);
    return dims;
  }
  dims.clear();
  for (const Size& size : shape)
    dims.push_back(isFree(size) ? 1 : size.constant());
  if (auto free = std::ranges::find_if(shape, isFree); free != shape.end())
    dims[free - shape.begin()] =
        numbers.count() / std::max<int64_t>(checkedByteSize(DType::U8, dims), 1);
  return dims;
}

/// How many elements a row has, and a matrix, and so on.
std::set<int64_t> stridesOf(const Dims& dims, int64_t count) {
  Dims strides = rowMajorStrides(dims);
  std::set<int64_t> all{1, count};
  all.insert(strides.begin(), strides.end());
  return all;
}

/// A table's rows and columns are the tensor's, though several axes may be run together. Only a
/// vector of a fixed size may be wrapped at any width.
Tensor decodeList(std::string_view text, const TensorInfo& tensor) {
  auto [numbers, wrapped, doubt] = decodeTable(text, tensor.type);
  Dims dims = dimsFor(numbers, tensor), given = numbers.dims();
  int64_t count = numbers.count();
  std::set<int64_t> strides = stridesOf(dims, count);
  bool counted = isStatic(tensor.shape), isVector = counted && strides.size() <= 2;
  if (checkedByteSize(DType::U8, dims) != count)
    throw Error(format("it has {} numbers, as {}, which do not fill {}{}{}", count, toString(given),
                       listTensors({tensor}), doubt.empty() ? "" : "; ", doubt),
                given.size() == 2 && given[1] == 2
                    ? "give every element, and quote any number that has a decimal comma"
                    : "give every element, and nothing else");
  if ((!counted && !doubt.empty()) || (wrapped && !isVector))
    throw Error(
        format("{}, so it is unclear which numbers belong to {}", doubt, listTensors({tensor})),
        "write one row a line, with a number in every cell and nothing else");
  if (!isVector && !std::ranges::includes(strides, stridesOf(given, count)))
    throw Error(format("its rows and columns make the shape {}, but it is for {}", toString(given),
                       listTensors({tensor})),
                "transpose it, or write the last axis along each line");
  return numbers.reshaped(dims);
}

std::vector<NamedTensor> decodeArrays(const Path& path, std::string_view file,
                                      const std::vector<TensorInfo>& known) {
  if (file.empty())
    throw Error("it is empty", "copy or save the file again");
  if (file.starts_with("version https://git-lfs"))
    throw Error("it is a Git LFS pointer, not the data", "run `git lfs pull` in its repository");
  if (isNpy(file))
    return {{"", decodeNpy(file)}};
  if (isNpz(file)) {
    std::vector<NamedTensor> arrays = decodeNpz(file);
    // numpy.savez calls its unnamed arguments arr_0, arr_1 and so on.
    for (size_t i = 0; i < arrays.size(); ++i)
      if (arrays[i].name == format("arr_{}", i) && !positionOf(arrays[i].name, known))
        arrays[i].name.clear();
    return arrays;
  }
  if (extensionOf(path) != ".pb")
    throw Error(
        "it is not an array or a picture in a format that Wherry reads",
        "give a .npy, .npz, ONNX .pb tensor, raw .bin, numbers in a .txt or .csv, PNG or JPEG");
  // Test data often carries a name that the model does not use.
  NamedTensor tensor = decodeTensorFile(file, path);
  return {{positionOf(tensor.name, known) ? tensor.name : "", tensor.value}};
}

bool isRaw(const Path& path, std::string_view file) {
  return extensionOf(path) == ".bin" && !isNpy(file);
}

std::vector<Source> sourcesIn(const Path& path, const FileContents& file,
                              const std::vector<TensorInfo>& known, const PictureOptions& options) {
  if (isRaw(path, file.text()))
    return {{path, "", [file](const TensorInfo& to) { return decodeRaw(file.bytes(), to); }}};
  if (std::set<std::string>{".txt", ".csv", ".tsv"}.contains(extensionOf(path)))
    return {{path, "", [file](const TensorInfo& to) { return decodeList(file.text(), to); }}};
  if (isPicture(file.text()))
    return {{path, "", [file, &options](const TensorInfo& to) {
               return decodePicture(file.text(), to, options);
             }}};
  std::vector<Source> sources;
  for (NamedTensor& array : blaming(path, [&] { return decodeArrays(path, file.text(), known); }))
    sources.push_back({path, array.name, [array](const TensorInfo&) { return array.value; }});
  return sources;
}

/// Names and paths may both hold '=', so what exists decides where the name ends.
std::pair<std::string, Path> splitArgument(const std::string& argument,
                                           const std::vector<TensorInfo>& inputs) {
  for (size_t at = argument.rfind('='); at && at != std::string::npos;
       at = argument.rfind('=', at - 1))
    if (positionOf(argument.substr(0, at), inputs))
      return {argument.substr(0, at), argument.substr(at + 1)};
  std::error_code ignored;
  size_t at = argument.find('=');
  if (at == std::string::npos || std::filesystem::exists(argument, ignored))
    return {"", argument};
  return {argument.substr(0, at), argument.substr(at + 1)};
}

Source pick(std::vector<Source> sources, const std::string& name, const Path& path) {
  auto found =
      sources.size() == 1 ? sources.begin() : std::ranges::find(sources, name, &Source::name);
  if (found == sources.end())
    throw Error(format("{} has {} arrays, and none is called {}", quote(path.string()),
                       sources.size(), quote(name)),
                "save the array under that name, or in a file of its own");
  return {path, name, found->read};
}

bool hasFirstValue(const TensorInfo& input) { return input.initial || input.state; }

/// The source of each of `tensors`, or null. `role` is "input" or "output".
std::vector<const Source*> assign(const std::vector<Source>& sources,
                                  const std::vector<TensorInfo>& tensors, std::string_view role) {
  std::string choices = format("the model's {}s are: {}", role, listTensors(tensors));
  std::vector<const Source*> slots(tensors.size());
  for (const Source& source : sources) {
    if (source.name.empty())
      continue;
    std::optional<size_t> position = positionOf(source.name, tensors);
    if (!position)
      throw Error(format("the model has no {} called {} (given with {})", role, quote(source.name),
                         quote(source.path.string())),
                  choices);
    if (std::exchange(slots[*position], &source))
      throw Error(format("the {} {} is given twice", role, quote(source.name)), choices);
  }
  // State is passed over, unless there are more files than the other inputs take.
  int64_t spare = std::ranges::count(sources, "", &Source::name);
  for (size_t i = 0; i < slots.size(); ++i)
    spare -= !slots[i] && !hasFirstValue(tensors[i]);
  auto slot = slots.begin();
  for (const Source& source : sources) {
    if (!source.name.empty())
      continue;
    while (slot != slots.end() &&
           (*slot || (hasFirstValue(tensors[slot - slots.begin()]) && spare-- <= 0)))
      ++slot;
    if (slot == slots.end())
      throw Error(format("no {} is left for {}", role, quote(source.path.string())), choices);
    *slot = &source;
  }
  return slots;
}

void requireShape(const Dims& dims, const TensorInfo& input, Bindings& bindings) {
  auto fail = [&](const std::string& detail) {
    throw Error(format("it has the shape {}, but the input {} is {}{}", toString(dims),
                       quote(input.name), toString(input.shape), detail),
                "reshape, transpose or resize the array to fit");
  };
  if (dims.size() != input.shape.size())
    fail("");
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    const Size::Atom* symbol = input.shape[axis].asSymbol();
    auto [low, high] = input.shape[axis].range();
    if (dims[axis] < low || dims[axis] > high)
      fail(symbol ? format(", with {} from {} to {}", symbol->name, low, high) : "");
    if (symbol && bindings.emplace(symbol->name, dims[axis]).first->second != dims[axis])
      fail(format(", and {} is already {}", symbol->name, bindings[symbol->name]));
  }
}

Tensor conform(const Tensor& value, const TensorInfo& input, Bindings& bindings) {
  if (isFloat(value.type()) && input.quantization) {
    int64_t values = int64_t{1} << 8 * byteWidth(input.type);
    int64_t low = isSignedInteger(input.type) ? -values / 2 : 0;
    throw Error(format("it holds {}, but the input {} is quantised to {}", nameOf(value.type()),
                       quote(input.name), nameOf(input.type)),
                format("save numpy.clip(numpy.round(x / {}) + {}, {}, {}).astype('{}') instead",
                       static_cast<float>(input.quantization->scale), input.quantization->zeroPoint,
                       low, low + values - 1, nameOf(input.type)));
  }
  if (value.type() != input.type && !(isFloat(value.type()) && isFloat(input.type)))
    throw Error(format("it holds {}, but the input {} is {}", nameOf(value.type()),
                       quote(input.name), nameOf(input.type)),
                format("scale it as the model expects, and save it with .astype('{}')",
                       nameOf(input.type)));
  requireShape(value.dims(), input, bindings);
  return value.converted(input.type);
}

std::vector<Source> sourcesOf(const std::vector<std::string>& arguments,
                              const std::vector<TensorInfo>& tensors,
                              const PictureOptions& pictures) {
  std::vector<Source> sources;
  bool anyPicture = false;
  for (const std::string& argument : arguments) {
    auto [name, path] = splitArgument(argument, tensors);
    FileContents file(path);
    anyPicture |= isPicture(file.text()) && !isRaw(path, file.text());
    std::vector<Source> found = sourcesIn(path, file, tensors, pictures);
    if (name.empty())
      sources.insert(sources.end(), found.begin(), found.end());
    else
      sources.push_back(pick(found, name, path));
  }
  if (!anyPicture && pictures != PictureOptions{})
    throw UsageError("--mean, --std, --resize and --bgr are for pictures, and no input is one",
                     "leave them out: arrays reach the model as they are");
  return sources;
}

} // namespace

std::vector<Tensor> readInputs(const std::vector<std::string>& arguments,
                               const std::vector<TensorInfo>& inputs,
                               const PictureOptions& pictures) {
  std::vector<Source> sources = sourcesOf(arguments, inputs, pictures);
  std::vector<const Source*> slots = assign(sources, inputs, "input");
  std::vector<TensorInfo> missing;
  for (size_t i = 0; i < inputs.size(); ++i)
    if (!slots[i] && !hasFirstValue(inputs[i]))
      missing.push_back(inputs[i]);
  if (!missing.empty())
    throw Error(format("no value was given for {}", listTensors(missing)),
                "give each input with -i NAME=FILE");
  std::vector<Tensor> values(inputs.size());
  Bindings bindings;
  for (size_t i = 0; i < inputs.size(); ++i)
    if (slots[i])
      values[i] = blaming(slots[i]->path,
                          [&] { return conform(slots[i]->read(inputs[i]), inputs[i], bindings); });
  for (size_t i = 0; i < inputs.size(); ++i)
    if (!slots[i])
      values[i] = firstValue(inputs[i], bindings);
  return values;
}

std::vector<std::optional<Tensor>> readOutputs(const std::vector<std::string>& arguments,
                                               const std::vector<TensorInfo>& outputs) {
  PictureOptions plain;
  std::vector<Source> sources = sourcesOf(arguments, outputs, plain);
  if (sources.empty())
    throw Error(format("{} holds no arrays", quote(arguments.at(0))),
                format("save the values of: {}", listTensors(outputs)));
  std::vector<const Source*> slots = assign(sources, outputs, "output");
  std::vector<std::optional<Tensor>> values(outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i)
    if (slots[i])
      values[i] = blaming(slots[i]->path, [&] { return slots[i]->read(outputs[i]); });
  return values;
}

std::vector<Tensor> makeInputs(const std::vector<TensorInfo>& inputs, int64_t batch) {
  // The standard fixes this engine's sequence, though not that of any distribution.
  std::mt19937 random; // NOLINT(bugprone-random-generator-seed)
  Bindings bindings;
  std::vector<Tensor> values;
  for (const TensorInfo& input : inputs) {
    if (hasFirstValue(input)) {
      values.emplace_back();
      continue;
    }
    for (size_t axis = 0; axis < input.shape.size(); ++axis)
      if (const Size::Atom* symbol = input.shape[axis].asSymbol())
        bindings.emplace(symbol->name, std::clamp(axis == 0 ? batch : input.shape[axis].estimate(),
                                                  symbol->range.low, symbol->range.high));
    Tensor& value = values.emplace_back(input.type, evaluate(input.shape, bindings));
    bool byte = input.type == DType::I8 || input.type == DType::U8;
    for (int64_t at = 0; at < value.count(); ++at)
      if (isFloat(input.type))
        value.setDouble(at, random() * 0x1p-31 - 1);
      else
        value.setInteger(at, random() % (byte ? 256 : 2));
  }
  for (size_t i = 0; i < inputs.size(); ++i)
    if (hasFirstValue(inputs[i]))
      values[i] = firstValue(inputs[i], bindings);
  return values;
}

std::string extensionOf(const Path& path) {
  std::string extension = path.extension().string();
  std::ranges::transform(extension, extension.begin(),
                         [](unsigned char c) { return std::tolower(c); });
  return extension;
}

std::string listTensors(const std::vector<TensorInfo>& tensors) {
  std::string text;
  for (const TensorInfo& tensor : tensors)
    text += format("{}{} {} {}", text.empty() ? "" : ", ", quote(tensor.name), nameOf(tensor.type),
                   toString(tensor.shape));
  return text.empty() ? "none" : text;
}

} // namespace wherry
