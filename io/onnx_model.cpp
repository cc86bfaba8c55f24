#include "io/onnx_model.h"

#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <onnx/onnx-ml.pb.h>

namespace wherry {
namespace {

/// Feeds the parser until it has made too many nodes, which take far more memory than their bytes.
struct Rationed : google::protobuf::io::CopyingInputStream {
  Rationed(std::string_view file, const onnx::ModelProto& model) : rest(file), model(model) {}

  int Read(void* buffer, int size) override {
    size_t count = model.graph().node_size() > kMaxParsedNodes
                       ? 0
                       : rest.copy(static_cast<char*>(buffer), size);
    rest.remove_prefix(count);
    return static_cast<int>(count);
  }

  std::string_view rest;
  const onnx::ModelProto& model;
};

} // namespace

bool parseModel(std::string_view file, onnx::ModelProto& model) {
  Rationed source(file, model);
  google::protobuf::io::CopyingInputStreamAdaptor stream(&source);
  return model.ParseFromZeroCopyStream(&stream);
}

} // namespace wherry
