// Complex tensors, and their Fourier transforms. An operator that only moves or adds elements is
// imported twice, once for each part.
#include "compiler/import/common/fourier.h"
#include "compiler/import/tflite/operators.h"

namespace wherry::tflite_import {
namespace {

constexpr std::string_view kLinear[] = {"ADD",
                                        "ADD_N",
                                        "BROADCAST_TO",
                                        "CONCATENATION",
                                        "CUMSUM",
                                        "EXPAND_DIMS",
                                        "FILL",
                                        "GATHER",
                                        "GATHER_ND",
                                        "MEAN",
                                        "MIRROR_PAD",
                                        "NEG",
                                        "PACK",
                                        "PAD",
                                        "PADV2",
                                        "RANK",
                                        "RESHAPE",
                                        "REVERSE_V2",
                                        "SELECT",
                                        "SELECT_V2",
                                        "SHAPE",
                                        "SLICE",
                                        "SPLIT",
                                        "SPLIT_V",
                                        "SQUEEZE",
                                        "STRIDED_SLICE",
                                        "SUB",
                                        "SUM",
                                        "TILE",
                                        "TRANSPOSE",
                                        "UNPACK",
                                        "ZEROS_LIKE",
                                        "FlexAddV2",
                                        "FlexIdentity",
                                        "FlexRoll",
                                        "FlexSub",
                                        "FlexTranspose",
                                        "FlexPad",
                                        "FlexPadV2",
                                        "FlexSelectV2",
                                        "FlexStridedSlice",
                                        "FlexSum"};

/// A real input has an imaginary part of zeros.
Complex operand(const Node& node, size_t at) {
  Expr x = node.input(at);
  if (!node.declared(at).isComplex())
    return {x, x.filled(x.shape(), 0)};
  if (x.rank() == 0 || x.size(-1) != 2)
    throw Error(format("input {} is declared as complex, but is not", at), kDamaged);
  return partsOf(x);
}

Expr joined(const Complex& z) { return stack({z.real, z.imaginary}, -1); }

Values eachPart(const Node& node, const Importer& import) {
  Values parts[2];
  for (int part : {0, 1}) {
    Node half = node;
    for (size_t at = 0; at < node.inputs.size(); ++at)
      if (node.has(at) && node.declared(at).isComplex())
        half.inputs[at] = part == 0 ? operand(node, at).real : operand(node, at).imaginary;
    parts[part] = import(half).values;
  }
  for (size_t at = 0; at < parts[0].size(); ++at)
    if (node.result(at).isComplex())
      parts[0][at] = joined({{node.g, parts[0][at]}, {node.g, parts[1][at]}});
  return parts[0];
}

Value importProduct(Node& node) {
  Complex a = operand(node, 0), b = operand(node, 1);
  return joined(
      {a.real * b.real - a.imaginary * b.imaginary, a.real * b.imaginary + a.imaginary * b.real});
}

/// The larger of the two parts' sizes, or 1. Squares of the parts over this do not overflow.
Expr unitOf(const Complex& z) {
  Expr larger = max(abs(z.real), abs(z.imaginary));
  return select(equal(larger, 0) | equal(larger, INFINITY), 1, larger);
}

Value importQuotient(Node& node) {
  Complex a = operand(node, 0), b = operand(node, 1);
  Expr unit = unitOf(b), c = b.real / unit, d = b.imaginary / unit, norm = (c * c + d * d) * unit;
  return joined({(a.real * c + a.imaginary * d) / norm, (a.imaginary * c - a.real * d) / norm});
}

Value importMagnitude(Node& node) {
  Complex z = operand(node, 0);
  Expr unit = unitOf(z), a = z.real / unit, b = z.imaginary / unit;
  return sqrt(a * a + b * b) * unit;
}

Value importExponential(Node& node) {
  Complex z = operand(node, 0);
  Expr size = exp(z.real);
  return joined({size * z.imaginary.map(Fn::Cos), size * z.imaginary.map(Fn::Sin)});
}

Value importCast(Node& node) {
  Complex z =
      operand(node, 0).apply([&](const Expr& part) { return part.to(node.result().type()); });
  return node.result().isComplex() ? joined(z) : z.real;
}

Value importAngle(Node& node) {
  Complex z = operand(node, 0);
  return angle(z.imaginary, z.real);
}

Value importPair(Node& node) {
  Shape shape = node.g.broadcastShapes(node.input(0).shape(), node.input(1).shape());
  return joined({node.input(0).broadcast(shape), node.input(1).broadcast(shape)});
}

Complex transformAlong(const Complex& z, int64_t axis, const Size& length, const Size& bins,
                       int sign) {
  Complex lines = z.apply([&](const Expr& x) { return x.moveAxis(axis, -1).fitted(-1, length); });
  if (length != 1 || !lines.imaginary)
    lines = transform(lines, bins, sign);
  return lines.apply([&](const Expr& x) { return (sign > 0 ? x / length : x).moveAxis(-1, axis); });
}

/// Of the last `axes` axes of the input: as input 1 gives them, or else as they are.
Shape lengthsOf(const Node& node, const Expr& x, int64_t axes) {
  normalizeAxis(-axes, x.rank());
  Shape lengths = node.has(1) ? node.counts(1) : x.shape(-axes);
  checkLength("its list of lengths", lengths.size(), axes);
  for (int64_t length : knownSizes("the length of a transform", lengths))
    extent("length", length);
  return lengths;
}

/// The transform of the last `axes` axes. `sign` is the exponent's.
Importer fourier(int64_t axes, int sign) {
  return [=](Node& node) {
    Complex z = operand(node, 0);
    for (auto [at, length] : llvm::enumerate(lengthsOf(node, z.real, axes)))
      z = transformAlong(z, static_cast<int64_t>(at) - axes, length, length, sign);
    return joined(z);
  };
}

Importer fromReal(int64_t axes) {
  return [=](Node& node) {
    Complex z{node.real(0), {}};
    Shape lengths = lengthsOf(node, z.real, axes);
    z = transformAlong(z, -1, lengths.back(), floorDiv(lengths.back(), 2) + 1, -1);
    // The first bin and Nyquist's are real. A rounding error there would turn a phase of pi to -pi.
    Expr bin = iota(node.g, z.real.size(-1), DType::I32);
    z.imaginary = select(equal(bin * 2 % lengths.back(), 0), 0, z.imaginary);
    return joined(axes == 2 ? transformAlong(z, -2, lengths[0], lengths[0], -1) : z);
  };
}

Importer toReal(int64_t axes) {
  return [=](Node& node) {
    Complex z = operand(node, 0);
    Shape lengths = lengthsOf(node, z.real, axes);
    if (axes == 2)
      z = transformAlong(z, -2, lengths[0], lengths[0], 1);
    return transformAlong(mirrored(z, lengths.back()), -1, lengths.back(), lengths.back(), 1).real;
  };
}

} // namespace

Operators complexOperators() {
  Operators builtIn{
      {"COMPLEX_ABS", importMagnitude},
      {"IMAG", [](Node& node) { return operand(node, 0).imaginary; }},
      {"REAL", [](Node& node) { return operand(node, 0).real; }},
      {"RFFT2D", fromReal(2)},
  };
  return join(
      builtIn,
      custom({
          {"FlexAngle", importAngle},
          {"FlexComplex", importPair},
          {"FlexComplexAbs", importMagnitude},
          {"FlexConj",
           [](Node& node) { return joined({operand(node, 0).real, -operand(node, 0).imaginary}); }},
          {"FlexFFT", fourier(1, -1)},
          {"FlexFFT2D", fourier(2, -1)},
          {"FlexIFFT", fourier(1, 1)},
          {"FlexIFFT2D", fourier(2, 1)},
          {"FlexIRFFT", toReal(1)},
          {"FlexIRFFT2D", toReal(2)},
          {"FlexRFFT", fromReal(1)},
      }));
}

Results importComplex(Node& node, const std::string& name, const Importer& real) {
  static const Operators own = complexOperators();
  if (llvm::any_of(own, [&](const Operator& op) { return op.name == name; }))
    return real(node);
  if (llvm::is_contained(kLinear, name))
    return eachPart(node, real);
  if (name == "MUL" || name == "FlexMul")
    return importProduct(node);
  if (name == "DIV" || name == "FlexRealDiv")
    return importQuotient(node);
  if (name == "EXP" || name == "FlexExp")
    return importExponential(node);
  if (name == "CAST" || name == "FlexCast")
    return importCast(node);
  throw Error("it cannot take or give complex numbers",
              "write it for the real and imaginary parts, and convert the model again");
}

} // namespace wherry::tflite_import
