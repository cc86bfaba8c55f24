// The random operators. They have ONNX's distributions, but not ONNX Runtime's very numbers, which
// come from whichever C++ library it was built with.
#include "compiler/import/onnx/ops/families.h"
#include "compiler/import/onnx/seed.h"

namespace wherry::onnx_import {
namespace {

Expr keyOf(Node& node) {
  node.ignore("seed");
  if (!node.optionalInput(kKeyInput))
    throw Error("it is random, and a model that is part of a folder has no seed",
                "do that step outside the model, and pass its result as an input");
  return node.input(kKeyInput);
}

DType floatType(DType type) {
  if (!isFloat(type))
    throw Error(format("it draws floats, and not {}", nameOf(type)));
  return type;
}

Expr normal(Node& node, const Shape& shape, DType type) {
  return drawNormal(keyOf(node), shape, type) * node.real("scale", 1) + node.real("mean", 0);
}

Expr uniform(Node& node, const Shape& shape, DType type) {
  double low = node.real("low", 0), high = node.real("high", 1);
  return drawUniform(keyOf(node), shape, type) * (high - low) + low;
}

using Distribution = Expr (*)(Node&, const Shape&, DType);

auto ofGivenShape(Distribution draw) {
  return [draw](Node& node) {
    DType type = floatType(node.type("dtype", DType::F32));
    Dims dims = node.integers("shape");
    checkedByteSize(type, dims);
    return draw(node, {dims.begin(), dims.end()}, type).to(type);
  };
}

auto likeInput(Distribution draw) {
  return [draw](Node& node) {
    DType type = floatType(node.type("dtype", node.input(0).type()));
    return draw(node, node.input(0).shape(), type).to(type);
  };
}

Value importBernoulli(Node& node) {
  Expr chances = node.input(0).widened();
  return (drawUniform(keyOf(node), chances.shape(), floatType(chances.type())) < chances)
      .to(node.type("dtype", node.input(0).type()));
}

Value importMultinomial(Node& node) {
  return drawClasses(keyOf(node), node.ranked(0, 2), node.positive("sample_size", 1))
      .to(node.type("dtype", DType::I32));
}

Results importDropout(Node& node) {
  Builder& g = node.g;
  Expr x = node.input(0), training = node.optionalInput(2);
  node.ignore("ratio");
  node.ignore("seed");
  if (training && node.optionalInput(kKeyInput) && scalarOf(training) != 0.0) {
    Expr ratio(g, node.optionalInput(1) ? node.input(1).reshape({}) : g.scalar(DType::F32, 0.5));
    ratio = select(training.reshape({}), ratio.to(DType::F32), 0);
    Expr kept = drawUniform(keyOf(node), x.shape()) >= ratio, wide = x.widened();
    return Values{(wide * kept.to(wide.type()) / (1 - ratio.to(wide.type()))).to(x.type()), kept};
  }
  if (training)
    g.require(~(node.optionalInput(1) ? training & ~equal(node.input(1), 0) : training),
              "it drops at random only if training_mode is a constant; export the model so");
  return Values{x,
                g.broadcast(g.scalar(node.opset() >= 10 ? DType::Bool : x.type(), 1), x.shape())};
}

} // namespace

Operators randomOperators() {
  return {
      {"Bernoulli", importBernoulli},
      {.name = "Dropout",
       .import = importDropout,
       .note = "It drops at random only if `training_mode` is a constant."},
      {"Multinomial", importMultinomial},
      {"RandomNormal", ofGivenShape(normal)},
      {"RandomNormalLike", likeInput(normal)},
      {"RandomUniform", ofGivenShape(uniform)},
      {"RandomUniformLike", likeInput(uniform)},
  };
}

} // namespace wherry::onnx_import
