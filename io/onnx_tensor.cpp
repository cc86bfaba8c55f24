#include "io/onnx_tensor.h"

#include "base/error.h"
#include "io/onnx_external.h"

#include <wherry/abi.h>

#include <onnx/onnx-ml.pb.h>

#include <algorithm>

namespace wherry {
namespace {

/// The typed fields widen each element, be it an integer or a 16-bit float's bits, to their own
/// type, so on a little-endian machine the element is each value's first bytes.
template <typename Field>
Tensor decodeField(const Field& values, DType type, const Dims& dims) {
  int width = byteWidth(type);
  if (int64_t due = checkedByteSize(type, dims) / width; due != values.size())
    throw Error(
        format("its shape {} takes {} values, but it has {}", toString(dims), due, values.size()));
  std::vector<std::byte> bytes;
  bytes.reserve(size_t(values.size()) * width);
  for (auto value : values) {
    if (type == DType::Bool)
      value = value != 0;
    std::copy_n(reinterpret_cast<const std::byte*>(&value), width, std::back_inserter(bytes));
  }
  return Tensor::fromBytes(type, dims, bytes);
}

Dims dimsOf(const onnx::TensorProto& proto) {
  if (proto.has_segment())
    throw Error("it is stored in segments, which is not supported");
  if (proto.dims_size() > WHERRY_MAX_RANK)
    throw Error(format("it has {} axes, and the limit is {}", proto.dims_size(), WHERRY_MAX_RANK));
  return {proto.dims().begin(), proto.dims().end()};
}

Tensor decodeAs(const onnx::TensorProto& proto, DType type, const Dims& dims, const Path& model) {
  if (proto.data_location() == onnx::TensorProto::EXTERNAL)
    return decodeExternal(proto, type, dims, model);
  if (!proto.raw_data().empty())
    return Tensor::fromBytes(type, dims, std::as_bytes(std::span(proto.raw_data())));
  switch (type) {
  case DType::F32: return decodeField(proto.float_data(), type, dims);
  case DType::F64: return decodeField(proto.double_data(), type, dims);
  case DType::I64: return decodeField(proto.int64_data(), type, dims);
  case DType::U32:
  case DType::U64: return decodeField(proto.uint64_data(), type, dims);
  default: return decodeField(proto.int32_data(), type, dims);
  }
}

Tensor decode(const onnx::TensorProto& proto, const Path& model) {
  std::optional<DType> type = dtypeNumbered(proto.data_type());
  if (!type) {
    const std::string& name = onnx::TensorProto::DataType_Name(proto.data_type());
    throw Error(format("its element type, {}, is not supported",
                       name.empty() ? std::to_string(proto.data_type()) : name),
                isSubByte(proto)
                    ? "integers of 4 or 2 bits work as initialisers that DequantizeLinear reads"
                : proto.data_type() == onnx::TensorProto::STRING
                    ? "a module has only numbers, so export the model without its text, and look "
                      "that up in your program"
                    : "use floats of 16 to 64 bits, integers of 8 to 64 bits, or bool");
  }
  return decodeAs(proto, *type, dimsOf(proto), model);
}

Tensor unpack(const onnx::TensorProto& proto, const Path& model) {
  using Proto = onnx::TensorProto;
  bool isSigned = proto.data_type() == Proto::INT4 || proto.data_type() == Proto::INT2;
  int bits = proto.data_type() == Proto::INT4 || proto.data_type() == Proto::UINT4 ? 4 : 2;
  Dims dims = dimsOf(proto);
  Tensor packed =
      decodeAs(proto, DType::U8, {(checkedByteSize(DType::U8, dims) * bits + 7) / 8}, model);
  Tensor bytes(isSigned ? DType::I8 : DType::U8, dims);
  int sign = isSigned ? 1 << (bits - 1) : 0;
  for (int64_t at = 0; at < bytes.count(); ++at) {
    int number = (packed.data<uint8_t>()[at * bits / 8] >> (at * bits % 8)) & ((1 << bits) - 1);
    bytes.data<uint8_t>()[at] = (number ^ sign) - sign;
  }
  return bytes;
}

Tensor namingTensor(Tensor (*read)(const onnx::TensorProto&, const Path&),
                    const onnx::TensorProto& proto, const Path& model) {
  try {
    return read(proto, model);
  } catch (const Error& problem) {
    throw Error(format("cannot read the tensor {}: {}", quote(proto.name()), problem.what()),
                problem.hint().empty() ? "the file is damaged: export it again" : problem.hint());
  }
}

} // namespace

Tensor decodeTensor(const onnx::TensorProto& proto, const Path& model) {
  return namingTensor(decode, proto, model);
}

bool isSubByte(const onnx::TensorProto& proto) {
  using Proto = onnx::TensorProto;
  int type = proto.data_type();
  return type == Proto::INT4 || type == Proto::UINT4 || type == Proto::INT2 || type == Proto::UINT2;
}

Tensor decodeSubBytes(const onnx::TensorProto& proto, const Path& model) {
  return namingTensor(unpack, proto, model);
}

NamedTensor decodeTensorFile(std::string_view file, const Path& path) {
  onnx::TensorProto proto;
  if (file.size() > INT32_MAX || !proto.ParseFromArray(file.data(), file.size()) ||
      !proto.has_data_type())
    throw Error("it is not an ONNX tensor, or is truncated",
                "a .pb input holds one TensorProto, as onnx.save_tensor writes it");
  return {proto.name(), decodeTensor(proto, path)};
}

} // namespace wherry
