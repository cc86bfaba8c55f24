// The table of TFLite operators. Each file of this folder holds one family and lists its own.
#pragma once

#include "compiler/import/tflite/node.h"

namespace wherry::tflite_import {

struct Results {
  Results(Value value) : values{value} {}
  Results(Values values) : values(std::move(values)) {}
  Values values;
};

using Importer = std::function<Results(Node&)>;

struct Operator {
  const char* name;
  Importer import;
  bool custom = false;
};

using Operators = std::vector<Operator>;

Operators activationOperators();
Operators arithmeticOperators();
Operators complexOperators();
Operators controlFlowOperators();
Operators detectionOperators();
Operators filterBankOperators();
Operators flexOperators();
Operators indexingOperators();
Operators listOperators();
Operators lstmOperators();
Operators mediaPipeOperators();
Operators poolOperators();
Operators productOperators();
Operators randomOperators();
Operators recurrentOperators();
Operators reductionOperators();
Operators resizeOperators();
Operators segmentOperators();
Operators shapeOperators();
Operators signalOperators();
Operators spectrogramOperators();
Operators stableHloArithmeticOperators();
Operators stableHloIndexingOperators();
Operators stableHloReductionOperators();
Operators streamOperators();

/// Marks each as a custom operator.
Operators custom(Operators operators);
/// The importer of a built-in operator, for one that means the same.
Importer sameAs(const char* builtIn);

/// An operator that has complex operands or results, from its importer for real ones.
Results importComplex(Node& node, const std::string& name, const Importer& real);
/// An operator that has an operand which is quantised in blocks.
Results importBlockwise(Node& node);

/// C's atan2.
Expr angle(const Expr& y, const Expr& x);
/// A cumulative sum or product.
Expr runningFold(Expr x, Fn fn, int64_t axis, bool exclusive, bool reverse);

/// A list before its first item, whose shape is not known until then.
bool isBlankList(const Expr& list);

/// `x` with `update` written from `starts` on, which move back as far as they must for it to fit.
Expr updatedSlice(const Expr& x, const Expr& update, const Exprs& starts);
/// `x` with `fill` between its elements, `factor` apart, and before and after them. A negative
/// amount crops.
Expr spreadOut(const Expr& x, const Expr& fill, int64_t axis, int64_t factor, int64_t before,
               int64_t after);
/// The function of a StableHLO operator's body, if it is one that primitives fold with.
std::optional<Fn> foldOfBody(const Node& node);
/// One of StableHLO's lists, with `count` entries from `low` on. If it is left out, each is
/// `usual`.
Dims entriesOf(const char* what, const flatbuffers::Vector<int64_t>* list, size_t count,
               int64_t low, int64_t usual);

/// For an operator that treats all axes alike: it works in the order of the layers around it, so
/// that no view comes between them.
Importer elementwise(const Importer& import);

} // namespace wherry::tflite_import
