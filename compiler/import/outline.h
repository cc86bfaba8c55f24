// Reading what a model's file declares, with none of its nodes imported.
#pragma once

#include "base/module/outline.h"
#include "base/os/file.h"

namespace onnx {
class ValueInfoProto;
}

namespace wherry {

/// Throws unless the file is ONNX or TFLite. `signature` is as for --signature.
Outline outlineOf(const Path& path, const std::string& signature);

Outline outlineOfOnnx(const Path& path, std::string_view contents);
Outline outlineOfTflite(std::string_view contents, const std::string& signature);
Outline::Port portOf(const onnx::ValueInfoProto& value);

} // namespace wherry
