#include "io/npy.h"

#include "base/error.h"

#include <wherry/abi.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <numeric>

namespace wherry {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

constexpr std::pair<std::string_view, DType> kTypeCodes[] = {
    {"b1", DType::Bool}, {"i1", DType::I8},  {"i2", DType::I16}, {"i4", DType::I32},
    {"i8", DType::I64},  {"u1", DType::U8},  {"u2", DType::U16}, {"u4", DType::U32},
    {"u8", DType::U64},  {"f2", DType::F16}, {"f4", DType::F32}, {"f8", DType::F64}};

[[noreturn]] void failHeader() {
  throw Error("its header is truncated or damaged", "save it again with numpy.save");
}

std::string_view skipSpaces(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(' '), text.size()));
}

/// The rest of the header, which is a Python dict, from the value of `key` on.
std::string_view valueOf(std::string_view header, std::string_view key) {
  size_t colon = header.find(':', header.find(key));
  if (colon == std::string_view::npos)
    failHeader();
  return skipSpaces(header.substr(colon + 1));
}

/// "<f4", or what stands in its place for a structured type.
std::string_view typeCode(std::string_view header) {
  std::string_view value = valueOf(header, "descr");
  if (!value.starts_with('\'') && !value.starts_with('"'))
    return "structured";
  return value.substr(1, value.find(value[0], 1) - 1);
}

DType typeWithCode(std::string_view code) {
  for (auto [name, type] : kTypeCodes)
    if (code.size() == 3 && code.ends_with(name))
      return type;
  throw Error(format("its element type, {}, is not a plain number", quote(code.substr(0, 20))),
              "save an array of floats, integers or bools, such as x.astype(numpy.float32)");
}

Dims parseShape(std::string_view text) {
  size_t close = text.find(')');
  if (!text.starts_with('(') || close == std::string_view::npos)
    failHeader();
  Dims dims;
  const char* end = text.data() + close;
  for (const char* at = text.data() + 1; at != end;) {
    // Python 2 ended long integers with L.
    if (*at == ' ' || *at == ',' || *at == 'L') {
      ++at;
      continue;
    }
    auto [next, error] = std::from_chars(at, end, dims.emplace_back());
    if (error != std::errc())
      failHeader();
    at = next;
  }
  if (dims.size() > WHERRY_MAX_RANK)
    throw Error(format("it has {} axes, and the limit is {}", dims.size(), WHERRY_MAX_RANK));
  return dims;
}

/// Splits the header from the front of `file`, and leaves the elements there.
std::string_view takeHeader(std::string_view& file) {
  if (!isNpy(file))
    throw Error("it is not a NumPy array", "save it with numpy.save");
  if (file.size() < 12)
    failHeader();
  size_t lengthBytes = file[6] == 1 ? 2 : 4;
  uint32_t length = 0;
  std::memcpy(&length, file.data() + 8, lengthBytes);
  file.remove_prefix(8 + lengthBytes);
  if (length > file.size())
    failHeader();
  std::string_view header = file.substr(0, length);
  file.remove_prefix(length);
  return header;
}

} // namespace

bool isNpy(std::string_view file) { return file.starts_with(kMagic); }

Tensor decodeNpy(std::string_view file) {
  std::string_view header = takeHeader(file), code = typeCode(header);
  DType type = typeWithCode(code);
  Dims dims = parseShape(valueOf(header, "shape"));
  if (size_t due = checkedByteSize(type, dims); due != file.size())
    throw Error(format("{}: {} {} takes {} bytes, and it has {}",
                       file.size() < due ? "it is truncated" : "it holds more than one array",
                       nameOf(type), toString(dims), due, file.size()),
                "copy or save the file again");

  bool fortran = valueOf(header, "fortran_order").starts_with("True");
  if (fortran)
    std::ranges::reverse(dims);
  Tensor tensor = Tensor::fromBytes(type, dims, std::as_bytes(std::span(file)));
  if (code.starts_with('>'))
    for (auto at = tensor.bytes().begin(); at != tensor.bytes().end(); at += byteWidth(type))
      std::reverse(at, at + byteWidth(type));
  if (!fortran)
    return tensor;
  Dims order(dims.size());
  std::iota(order.rbegin(), order.rend(), 0);
  return tensor.transposed(order);
}

std::string encodeNpy(const Tensor& given) {
  Tensor tensor = given.type() == DType::BF16 ? given.converted(DType::F32) : given;
  auto code = std::ranges::find(kTypeCodes, tensor.type(), [](auto row) { return row.second; });
  std::string shape;
  for (int64_t size : tensor.dims())
    shape += format("{},", size);
  std::string header =
      format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({}), }}", code->first, shape);
  // The elements start at a multiple of 64, after ten bytes of magic, version and length.
  header.append(63 - (10 + header.size()) % 64, ' ').push_back('\n');

  std::string file(kMagic);
  file += {1, 0, static_cast<char>(header.size()), static_cast<char>(header.size() >> 8)};
  file += header;
  return file.append(tensor.data<char>(), tensor.bytes().size());
}

} // namespace wherry
