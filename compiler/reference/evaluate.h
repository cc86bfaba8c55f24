// A plain evaluator of the graph. It folds constants, and it is what `check` trusts, so it is
// written to be obviously right: it shares no code with the schedules, takes its functions from the
// C library, and computes floats in double.
#pragma once

#include "compiler/graph/ops.h"

namespace wherry::reference {

/// The result of one primitive.
Tensor evaluate(Operation* op, ArrayRef<Tensor> operands, const Bindings& bindings = {});

/// The outputs of an unfused graph. `observe` sees each operation's result on the way, and
/// `bindings` receives the value of every symbol.
std::vector<Tensor> evaluate(Graph graph, const std::vector<Tensor>& inputs, Bindings& bindings,
                             llvm::function_ref<void(Operation*, const Tensor&)> observe);

} // namespace wherry::reference
