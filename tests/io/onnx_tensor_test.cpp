#include "io/onnx_tensor.h"

#include "base/error.h"

#include <gtest/gtest.h>
#include <onnx/onnx-ml.pb.h>

namespace wherry {
namespace {

using onnx::TensorProto;

TensorProto vectorOf(TensorProto::DataType type, int64_t length) {
  TensorProto proto;
  proto.set_name("w");
  proto.set_data_type(type);
  proto.add_dims(length);
  return proto;
}

TensorProto external(std::initializer_list<std::pair<const char*, std::string>> entries) {
  TensorProto proto = vectorOf(TensorProto::UINT8, 2);
  proto.set_data_location(TensorProto::EXTERNAL);
  for (const auto& [key, value] : entries) {
    onnx::StringStringEntryProto* entry = proto.add_external_data();
    entry->set_key(key);
    entry->set_value(value);
  }
  return proto;
}

bool refused(const TensorProto& proto, std::string_view cause, const Path& folder = {}) {
  try {
    decodeTensor(proto, folder / "model.onnx");
  } catch (const Error& error) {
    std::string message = error.what();
    return message.find("'w'") != std::string::npos && message.find(cause) != std::string::npos;
  }
  return false;
}

TEST(OnnxTensor, NarrowTypesComeFromTheInt32Field) {
  struct Case {
    TensorProto::DataType type;
    int32_t stored;
    double value;
  };
  for (Case c : {Case{TensorProto::INT8, -3, -3}, Case{TensorProto::UINT16, 65535, 65535},
                 Case{TensorProto::BOOL, 256, 1}, Case{TensorProto::FLOAT16, 0xc100, -2.5},
                 Case{TensorProto::BFLOAT16, 0x3fc0, 1.5}}) {
    TensorProto proto = vectorOf(c.type, 1);
    proto.add_int32_data(c.stored);
    EXPECT_EQ(decodeTensor(proto, {}).getDouble(0), c.value) << c.type;
  }
}

TEST(OnnxTensor, WideIntegersKeepEveryBit) {
  TensorProto wide = vectorOf(TensorProto::INT64, 1), word = vectorOf(TensorProto::UINT32, 1);
  wide.add_int64_data(INT64_MAX - 1);
  word.add_uint64_data(UINT32_MAX);
  EXPECT_EQ(decodeTensor(wide, {}).getInteger(0), INT64_MAX - 1);
  EXPECT_EQ(decodeTensor(word, {}).getInteger(0), UINT32_MAX);
}

TEST(OnnxTensor, DataMustFillTheShape) {
  TensorProto proto = vectorOf(TensorProto::FLOAT, 2);
  proto.add_float_data(1);
  EXPECT_TRUE(refused(proto, "takes 2 values, but it has 1"));
  proto.set_raw_data("1234567");
  EXPECT_TRUE(refused(proto, "8 bytes, but 7"));
  EXPECT_TRUE(refused(vectorOf(TensorProto::FLOAT, int64_t{1} << 60), "limit"));
  EXPECT_TRUE(refused(vectorOf(TensorProto::STRING, 0), "STRING"));
}

TEST(OnnxTensor, ExternalDataComesOnlyFromTheModelsFolder) {
  TemporaryFolder root;
  Path folder = root.path() / "model", outside = root.path() / "outside";
  create_directory(folder);
  writeFileAtomically(folder / "weights", "abcd");
  writeFileAtomically(outside, "abcd");
  create_symlink(outside, folder / "link");

  Tensor read =
      decodeTensor(external({{"location", "weights"}, {"offset", "1"}}), folder / "m.onnx");
  EXPECT_EQ(read.toIntegers(), (std::vector<int64_t>{'b', 'c'}));
  for (const std::string& location : {std::string("../outside"), outside.string(), {"link"}})
    EXPECT_TRUE(refused(external({{"location", location}}), "not inside", folder)) << location;
  EXPECT_TRUE(refused(external({{"location", "absent"}}), "no such file", folder));
  EXPECT_TRUE(refused(external({{"location", "weights"}, {"offset", "3"}}), "only 4", folder));
  EXPECT_TRUE(refused(external({{"location", "weights"}, {"offset", "-1"}}), "'-1'", folder));
}

} // namespace
} // namespace wherry
