// The families of operators that only the table calls, and what several of them share.
#pragma once

#include "compiler/import/onnx/operators.h"

namespace wherry::onnx_import {

Operators randomOperators();

} // namespace wherry::onnx_import
