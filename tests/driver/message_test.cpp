#include "driver/message.h"

#include "base/error.h"

#include <gtest/gtest.h>

namespace wherry {
namespace {

TEST(Message, CarriesAnyPathScalarsAndEmptyTensors) {
  CompilerRequest sent{Action::Evaluate, "caf\xe9.onnx", {{.shapes = {{"x", {}}}}}};
  sent.evidence.inputs = {Tensor::fromIntegers(DType::I64, {}, std::vector{INT64_MIN}),
                          Tensor(DType::F16, {0, 3})};
  CompilerRequest got = decodeRequest(encode(sent));
  EXPECT_EQ(got.model.string(), "caf\xe9.onnx");
  EXPECT_TRUE(got.options.shapes.at("x").empty());
  EXPECT_EQ(got.evidence.inputs.at(0).getInteger(0), INT64_MIN);
  EXPECT_EQ(got.evidence.inputs.at(1).dims(), (Dims{0, 3}));
}

TEST(Message, ATruncatedReplyIsAnError) {
  std::string bytes = encode(CompilerReply{.json = "{}"});
  bytes.pop_back();
  EXPECT_THROW(decodeReply(bytes), Error);
}

} // namespace
} // namespace wherry
