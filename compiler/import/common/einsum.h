#pragma once

#include "compiler/import/common/operands.h"

namespace wherry::graph {

/// NumPy's, of the first `count` inputs of `node`.
Expr einsum(std::string equation, const Operands& node, size_t count);

} // namespace wherry::graph
