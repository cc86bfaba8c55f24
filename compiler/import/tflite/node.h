// One TFLite operator, as its importer sees it. Every accessor checks what it reads.
#pragma once

#include "compiler/import/common/cut.h"
#include "compiler/import/common/operands.h"
#include "compiler/import/tflite/variables.h"

namespace wherry::tflite_import {

using namespace graph;

/// Imports subgraphs, inlined, and follows the variables through them.
class Walk {
public:
  Walk(const File& file, const Variables& variables, const ImportOptions& options, Builder& g)
      : file(file), variables(variables), options(options), g(g), state(variables.all.size()) {}

  /// The operators of a subgraph that lie between some of its tensors.
  struct Part {
    Dims inputs, outputs;
    std::vector<bool> keeps; ///< Empty for all of them.
    Names names;             ///< Of each tensor, for the suggestion of a cut. It may be empty.
  };

  /// The outputs of a subgraph. Throws Problems if any operator fails.
  Values call(int64_t subgraph, const Values& arguments);
  Values call(int64_t subgraph, const Part& part, const Values& arguments);

  const File& file;
  const Variables& variables;
  const ImportOptions& options;
  Builder& g;
  Values state;         ///< What each variable holds at this point, or null.
  int64_t imported = 0; ///< How many operators, counting each time that a subgraph is called.
};

class Node final : public Operands {
public:
  /// `inputs` are null where they are left out.
  Node(Walk& walk, int64_t subgraph, const fb::Operator& op, Values inputs);

  Walk& walk;
  const fb::Operator& op;
  Values inputs;

  template <typename Options>
  const Options& options() const {
    return optionsOf<Options>(op);
  }

  bool has(size_t at) const { return at < inputs.size() && inputs[at]; }
  Expr input(size_t at) const override;
  /// The inputs from `first` on.
  Values inputsFrom(size_t first) const;
  /// As input(), of just this type.
  Expr typed(size_t at, DType type) const;
  /// An input of integers, as int32 or int64.
  Expr indices(size_t at) const;

  Declared declared(size_t at) const;
  Declared result(size_t at = 0) const;
  Declared intermediate(size_t at) const;
  size_t resultCount() const { return listOf(op.outputs()).size(); }
  bool isQuantized(size_t at = 0) const { return declared(at).isQuantized(); }

  /// The numbers that an input stands for. A 16-bit float is widened.
  Expr real(size_t at) const;
  /// Those numbers as the first result holds them.
  Expr stored(const Expr& y) const;
  /// A quantised input less its zero point, in `type`.
  Expr centred(size_t at, DType type = DType::I32) const;

  /// A constant input that is quantised in blocks, with all axes but the last as rows.
  BlockMatrix blocks(size_t at) const;

  /// The elements of an integer input, which become late symbols if they depend on data.
  Shape sizes(size_t at) const;
  /// As sizes(), for those that must not be negative.
  Shape counts(size_t at) const { return asCounts(sizes(at)); }
  /// These two are for what must be known while compiling.
  Dims knownIntegers(size_t at) const;
  int64_t axis(size_t at, size_t rank) const;

  bool isVariable(size_t at) const;
  /// Gives the variable tensor that is an input its next value.
  void assign(size_t at, const Expr& next) const;
  /// Entry `at` of Variables::privateTo(), and the next value of that.
  Expr kept(size_t at) const;
  void keep(size_t at, const Expr& next) const;

private:
  Declared tensorAt(const flatbuffers::Vector<int32_t>* list, size_t at, const char* role) const;

  int64_t subgraph_;
};

/// A stride, dilation, window or block, which must be from 1 to a limit.
int64_t extent(const char* what, int64_t value);

/// As extent(), for any limits.
int64_t bounded(const char* what, int64_t value, int64_t low, int64_t high);
Shape asShape(const Dims& dims);
/// A constant vector.
Expr constantVector(Builder& g, const Dims& values, DType type);

/// Files keep channels last, and the graph's windows want them second. Both are views, and those
/// between two layers cancel.
Expr channelsFirst(const Expr& x);
Expr channelsLast(const Expr& x);
/// Whether `x` is what channelsLast() made of something.
bool isChannelsLastView(Value x);

/// Numbers as a constant: a scalar if they are all the same, and otherwise a vector that broadcasts
/// along `axis` of `beside`.
Expr perChannel(const Expr& beside, int64_t axis, DType type, const std::vector<double>& values);
Expr perChannel(const Expr& beside, int64_t axis, const Dims& values);

/// Applies a function that an operator has built in, to real numbers.
Expr activated(const Expr& x, fb::Activation activation);
/// What a built-in function that only clamps lets through. Throws for any other.
std::pair<double, double> boundsOf(fb::Activation activation);
Expr clamped(const Expr& x, fb::Activation activation);

/// To the nearest whole number, and away from zero if two are as near.
Expr roundAway(const Expr& x);

} // namespace wherry::tflite_import
