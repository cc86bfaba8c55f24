// The activations that other operators have built in.
#pragma once

#include "compiler/import/common/arrays.h"

namespace wherry::onnx_import {

using namespace graph;

using Activation = std::function<Expr(const Expr&)>;

/// A function that an attribute names. If it has parameters, it takes them from the front of
/// `alphas` and `betas`, or else has their defaults.
Activation namedActivation(const std::string& name, std::vector<double>& alphas,
                           std::vector<double>& betas);

inline Expr swish(const Expr& x, double alpha = 1) { return x * sigmoid(x * alpha); }

} // namespace wherry::onnx_import
