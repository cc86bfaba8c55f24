// The TensorFlow ("Flex") operators that are simple functions. The converter leaves one where
// LiteRT has no such operator, or none for that type or rank.
#include "compiler/import/common/arrays.h"
#include "compiler/import/common/einsum.h"
#include "compiler/import/common/elementary.h"
#include "compiler/import/tflite/operators.h"
#include "compiler/import/tflite/settings.h"

namespace wherry::tflite_import {
namespace {

using X = const Expr&;

Importer unary(Expr (*function)(X)) {
  return elementwise([=](Node& node) { return node.stored(function(node.real(0))); });
}

Importer binary(Expr (*function)(X, X)) {
  return elementwise([=](Node& node) { return node.stored(function(node.real(0), node.real(1))); });
}

Expr selu(X x) { return select(x < 0, expm1(x) * 1.6732632423543772, x) * 1.0507009873554805; }

Value importBiasAdd(Node& node) {
  Expr x = node.input(0);
  int64_t axis = normalizeAxis(Settings(node.op).text("data_format") == "NCHW" ? 1 : -1, x.rank());
  return x + node.shaped(1, {x.size(axis)}).along(axis, x.rank());
}

Value importCumprod(Node& node) {
  Settings settings(node.op);
  return runningFold(node.input(0), Fn::Mul, node.axis(1, node.input(0).rank()),
                     settings.number("exclusive", 0) != 0, settings.number("reverse", 0) != 0);
}

Value importRoll(Node& node) {
  Expr x = node.input(0), shifts = node.indices(1).flat().to(DType::I64);
  Dims axes = node.knownIntegers(2);
  node.g.requireEqual(shifts.count(), std::ssize(axes), "it needs a shift for each axis");
  bounded("number of axes", std::ssize(axes), 0, 64);
  for (auto [at, given] : llvm::enumerate(axes)) {
    int64_t axis = normalizeAxis(given, x.rank());
    Size size = x.size(axis);
    x = x.take((iota(node.g, size) + size - shifts.at(0, at) % size) % size, axis);
  }
  return x;
}

/// A negative number of diagonals keeps them all.
Value importBandPart(Node& node) {
  Expr x = node.input(0);
  normalizeAxis(-2, x.rank());
  Expr below = iota(node.g, x.size(-2)).along(0, 2) - iota(node.g, x.size(-1));
  auto within = [&](const Expr& distance, size_t at) {
    Expr limit = node.indices(at).reshape({}).to(DType::I64);
    return (limit < 0) | (distance <= limit);
  };
  return select(within(below, 1) & within(-below, 2), x, 0);
}

Importer tensorScatter(std::optional<Fn> fn) {
  return [=](Node& node) {
    Expr x = node.input(0), indices = node.indices(1).to(DType::I64);
    Size length = indices.size(normalizeAxis(-1, indices.rank()));
    int64_t split = bounded("length of an index", knownSizes("the length of an index", {length})[0],
                            0, x.rank());
    if (fn && x.type() == DType::Bool)
      throw Error("it cannot take bool operands");
    Expr positions = positionsOfTuples(indices, x.shape(0, split));
    Size width = product(x.shape(split));
    Expr updates = node.shaped(2, join(positions.shape(), x.shape(split)));
    return x.reshape({product(x.shape(0, split)), width})
        .scatter(positions.along(0, 2), updates.reshape({positions.count(), width}), 0, fn)
        .reshape(x.shape());
  };
}

} // namespace

Operators flexOperators() {
  return custom({
      {"FlexAcos", unary(arcCosine)},
      {"FlexAcosh", unary(areaCosine)},
      {"FlexAddV2", sameAs("ADD")},
      {"FlexAsin", unary(arcSine)},
      {"FlexAsinh", unary(areaSine)},
      {"FlexAtan", unary([](X x) { return x.map(Fn::Atan); })},
      {"FlexAtanh", unary(areaTangent)},
      {"FlexBiasAdd", importBiasAdd},
      {"FlexBitwiseAnd", binary([](X a, X b) { return a & b; })},
      {"FlexBitwiseOr", binary([](X a, X b) { return a | b; })},
      {"FlexCast", sameAs("CAST")},
      {"FlexClipByValue",
       [](Node& node) { return clamp(node.input(0), node.input(1), node.input(2)); }},
      {"FlexCosh", unary(hyperbolicCosine)},
      {"FlexCumprod", importCumprod},
      {"FlexDivNoNan", binary([](X a, X b) { return select(equal(b, 0), 0, a / b); })},
      {"FlexEinsum",
       [](Node& node) {
         return einsum(Settings(node.op).text("equation"), node, node.inputs.size());
       }},
      {"FlexErf", unary([](X x) { return x.map(Fn::Erf); })},
      {"FlexErfc", unary(erfc)},
      {"FlexExp", sameAs("EXP")},
      {"FlexExpm1", unary(expm1)},
      {"FlexIdentity", [](Node& node) { return node.input(0); }},
      {"FlexInvert", unary([](X x) { return ~x; })},
      {"FlexIsFinite", unary([](X x) { return abs(x) < INFINITY; })},
      {"FlexIsInf", unary([](X x) { return equal(abs(x), INFINITY); })},
      {"FlexIsNan", unary(isNan)},
      {"FlexLeftShift",
       binary([](X a, X b) { return a << clamp(b, 0, 8 * byteWidth(b.type()) - 1); })},
      {"FlexLog1p", unary(log1p)},
      {"FlexMatrixBandPart", importBandPart},
      {"FlexMul", sameAs("MUL")},
      {"FlexMulNoNan", binary([](X a, X b) { return select(equal(b, 0), 0, a * b); })},
      {"FlexPad", sameAs("PAD")},
      {"FlexPadV2", sameAs("PADV2")},
      {"FlexRealDiv", sameAs("DIV")},
      {"FlexReciprocal", unary([](X x) { return 1 / x; })},
      {"FlexRint", unary(roundEven)},
      {"FlexRoll", importRoll},
      {"FlexSelectV2", sameAs("SELECT_V2")},
      {"FlexSelu", unary(selu)},
      {"FlexSinh", unary(hyperbolicSine)},
      {"FlexSize",
       [](Node& node) { return node.g.size(node.input(0).count(), node.result().type()); }},
      {"FlexSoftplus", unary([](X x) { return max(x, 0) + log1p(exp(-abs(x))); })},
      {"FlexSoftsign", unary([](X x) { return x / (abs(x) + 1); })},
      {"FlexSub", sameAs("SUB")},
      {"FlexSum", sameAs("SUM")},
      {"FlexTan", unary(tangent)},
      {"FlexTensorScatterAdd", tensorScatter(Fn::Add)},
      {"FlexTensorScatterUpdate", tensorScatter({})},
      {"FlexTranspose", sameAs("TRANSPOSE")},
      {"FlexXlogy", binary([](X a, X b) { return select(equal(a, 0), 0, a * log(b)); })},
  });
}

} // namespace wherry::tflite_import
