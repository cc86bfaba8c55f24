// A folder for ONNX Runtime GenAI: an ONNX decoder, and a genai_config.json that names its inputs
// and outputs.
#pragma once

#include "compiler/import/pretrained/pretrained.h"

namespace wherry::language {

std::unique_ptr<Pretrained> openGenAi(const Path& folder);

} // namespace wherry::language
