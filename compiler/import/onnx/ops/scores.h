// What the models of ai.onnx.ml share: their features, their scores and their labels.
#pragma once

#include "compiler/import/onnx/ops/families.h"

namespace wherry::onnx_import {

constexpr const char* kNumberedLabels = "The labels are integers.";

/// Input 0 as [rows, features], of which a vector is one row.
Expr featuresOf(Node& node, DType type = DType::F32);
/// An attribute's numbers as float32 of `dims`. Throws unless they fill those.
Expr realsOf(Node& node, const char* name, const Dims& dims);
/// Throws if the attribute, a list of strings, has any.
void refuseStrings(Node& node, const char* name);
/// The int64 labels of the attribute `name`, which may be none.
Dims labelsOf(Node& node, const char* name);
/// For each row, the label of the first of its best scores.
Expr bestLabel(const Expr& scores, const Dims& labels);
/// For each row of a column of bools, one of two labels.
Expr eitherLabel(const Expr& isPositive, int64_t negative, int64_t positive);

/// In the order of their numbers.
enum class Transform { None, Softmax, Logistic, SoftmaxZero, Probit };
Transform transformOf(Node& node);
/// As in ONNX Runtime, only the probit applies to a single column.
Expr transformed(const Expr& scores, Transform transform);
/// The scores of two classes from that of the second, which is a probability or else a margin.
Expr bothClasses(const Expr& score, Transform transform, bool isProbability);

} // namespace wherry::onnx_import
