// The tensor dialect.
#include "compiler/import/mlir/signature.h"
#include "compiler/import/mlir/translator.h"

#include <llvm/ADT/StringMap.h>
#include <llvm/Support/SaveAndRestore.h>

namespace wherry::mlir_import {

using namespace graph;
using mlir::ShapedType;

namespace {

/// Reads an operation's operands in order.
struct Reader {
  Translator& t;
  Builder& g;
  Operation* op;
  unsigned next = 0;

  Compact compact() { return t.compact(op->getOperand(next++)); }
  Value whole() { return t.whole(compact()); }
  Values rest() {
    Values values;
    while (next < op->getNumOperands())
      values.push_back(whole());
    return values;
  }

  /// Each `?` of `listed` is the next operand.
  Shape sizes(ArrayRef<int64_t> listed) {
    Shape shape;
    for (int64_t size : listed)
      shape.push_back(ShapedType::isStatic(size) ? size : t.size(op->getOperand(next++)));
    return shape;
  }
  Shape sizes(const char* name) {
    return sizes(op->getAttrOfType<mlir::DenseI64ArrayAttr>(name).asArrayRef());
  }
  ShapedType type() const { return cast<ShapedType>(op->getResult(0).getType()); }
  Shape resultShape() { return sizes(type().getShape()); }
};

/// The part of a tensor that extract_slice and insert_slice name.
struct Part {
  Shape starts, shape;
  Dims steps;
};

void requireInside(Builder& g, const Part& part, const Shape& outer) {
  std::string problem = format("the {} elements from {} do not lie in a tensor of shape {}",
                               toString(part.shape), toString(part.starts), toString(outer));
  for (auto [start, count, step, size] : llvm::zip(part.starts, part.shape, part.steps, outer)) {
    g.requireAtLeast(count, 0, problem);
    // An empty part may start at the very end.
    for (const Size& at : {start, start + max(count - 1, 0) * step}) {
      g.requireAtLeast(at, 0, problem);
      g.requireAtLeast(size, at + min(count, 1), problem);
    }
  }
}

Part readPart(Reader& in) {
  Part part{in.sizes("static_offsets"), in.sizes("static_sizes")};
  Shape steps = in.sizes("static_strides");
  if (!isStatic(steps))
    throw Error("its strides are not constant", "make them constants, or fix them with --freeze");
  part.steps = evaluate(steps);
  return part;
}

Compact extractSlice(Reader& in) {
  Value x = in.whole();
  Part part = readPart(in);
  requireInside(in.g, part, shapeOf(x));
  // The result may leave out axes whose size is written as 1.
  ArrayRef<int64_t> kept = in.type().getShape();
  Shape shape;
  for (auto [size, written] : llvm::zip(
           part.shape, in.op->getAttrOfType<mlir::DenseI64ArrayAttr>("static_sizes").asArrayRef()))
    if (shape.size() < kept.size() && kept[shape.size()] == written)
      shape.push_back(size);
  return in.g.reshape(in.g.slice(x, part.starts, part.steps, part.shape), shape);
}

/// Surrounds `x` with what lies around it in `outer`, one axis at a time.
Value inserted(Builder& g, Value x, Value outer, Part part) {
  if (part.steps != Dims(part.steps.size(), 1))
    throw Error("its strides are not all 1", "write it with linalg.generic");
  requireInside(g, part, shapeOf(outer));
  x = g.reshape(x, part.shape);
  for (size_t axis = 0; axis < part.shape.size(); ++axis) {
    Size start = part.starts[axis], end = start + part.shape[axis], size = sizeOf(outer, axis);
    part.starts[axis] = 0;
    part.shape[axis] = size;
    Value band = g.slice(outer, part.starts, part.steps, part.shape);
    x = g.concat({g.slice(band, axis, 0, start), x, g.slice(band, axis, end, size - end)}, axis);
  }
  return x;
}

Compact insertSlice(Reader& in) {
  Value x = in.whole(), outer = in.whole();
  return inserted(in.g, x, outer, readPart(in));
}

Compact insert(Reader& in) {
  Value x = in.whole(), outer = in.whole();
  size_t rank = rankOf(outer);
  return inserted(in.g, x, outer,
                  {in.sizes(Dims(rank, ShapedType::kDynamic)), Shape(rank, 1), Dims(rank, 1)});
}

Compact extract(Reader& in) {
  Value x = in.whole();
  return in.t.elementsAt(x, in.rest());
}

/// What the operation's region yields at each position of `shape`.
Compact generated(Reader& in, const Shape& shape) {
  llvm::SaveAndRestore body(in.t.inBody, true);
  Compacts positions;
  for (auto [axis, size] : llvm::enumerate(shape)) {
    in.g.requireAtLeast(size, 0, format("a tensor cannot have the shape {}", toString(shape)));
    positions.emplace_back(in.t.positions(shape.size(), axis, 0, size));
  }
  return in.t.filled(in.t.run(in.op->getRegion(0), positions)[0].value, shape);
}

Compact pad(Reader& in) {
  Value x = in.whole();
  Shape before = in.sizes("static_low"), after = in.sizes("static_high"), shape = shapeOf(x);
  for (auto [size, low, high] : llvm::zip(shape, before, after)) {
    in.g.requireAtLeast(min(low, high), 0, "its padding must not be negative");
    size += low + high;
  }
  Compact fill = generated(in, shape);
  if (countOf(fill.value) == 1)
    return in.g.pad(x, fill.value, before, after);
  return inserted(in.g, x, in.t.whole(fill), {before, shapeOf(x), Dims(shape.size(), 1)});
}

Compact reshaped(Reader& in, const Compact& x, const Shape& shape) {
  if (countOf(x.value) == 1 && product(x.shape) == product(shape))
    return in.t.filled(in.g.reshape(x.value, {}), shape);
  for (const Size& size : shape)
    in.g.requireAtLeast(size, 0, format("a tensor cannot have the shape {}", toString(shape)));
  return in.g.reshape(in.t.whole(x), shape);
}

Compact collapseShape(Reader& in) {
  Compact x = in.compact();
  Shape shape;
  std::span<const Size> left = x.shape;
  for (auto group :
       in.op->getAttrOfType<mlir::ArrayAttr>("reassociation").getAsRange<mlir::ArrayAttr>()) {
    shape.push_back(product(left.first(group.size())));
    left = left.subspan(group.size());
  }
  return reshaped(in, x, shape);
}

Compact expandShape(Reader& in) {
  Compact x = in.compact();
  return reshaped(in, x, in.sizes("static_output_shape"));
}

Compact reshape(Reader& in) {
  Compact x = in.compact();
  return reshaped(in, x, in.g.measure(in.g.convert(in.whole(), DType::I64)));
}

Compact dim(Reader& in) {
  Shape shape = in.compact().shape;
  Size axis = in.t.size(in.op->getOperand(1));
  if (!axis.isConstant() || axis.constant() < 0 || axis.constant() >= shape.size())
    throw Error(format("its axis must be a constant below {}", shape.size()));
  return in.g.size(shape[axis.constant()]);
}

Compact fromElements(Reader& in) {
  Values elements = in.rest();
  if (elements.empty())
    return in.g.constant(Tensor(elementsOf(in.type()), in.type().getShape().vec()));
  for (Value& element : elements)
    element = in.g.reshape(element, {1});
  return in.g.reshape(in.g.concat(elements, 0), in.resultShape());
}

Compact splat(Reader& in) {
  Value scalar = in.whole();
  return in.t.filled(scalar, in.resultShape());
}

Compact empty(Reader& in) {
  return in.t.filled(in.g.scalar(elementsOf(in.type()), 0), in.resultShape());
}

Compact concat(Reader& in) {
  return in.g.concat(in.rest(), in.op->getAttrOfType<mlir::IntegerAttr>("dim").getInt());
}

} // namespace

std::optional<Compact> translateTensorOp(Translator& t, Operation* op) {
  static const llvm::StringMap<Compact (*)(Reader&)> table = {
      {"tensor.bitcast",
       [](Reader& in) -> Compact { return in.g.bitcast(in.whole(), elementsOf(in.type())); }},
      {"tensor.cast", [](Reader& in) { return in.compact(); }},
      {"tensor.collapse_shape", collapseShape},
      {"tensor.concat", concat},
      {"tensor.dim", dim},
      {"tensor.empty", empty},
      {"tensor.expand_shape", expandShape},
      {"tensor.extract", extract},
      {"tensor.extract_slice", extractSlice},
      {"tensor.from_elements", fromElements},
      {"tensor.generate", [](Reader& in) { return generated(in, in.resultShape()); }},
      {"tensor.insert", insert},
      {"tensor.insert_slice", insertSlice},
      {"tensor.pad", pad},
      {"tensor.rank", [](Reader& in) -> Compact { return in.g.size(in.compact().shape.size()); }},
      {"tensor.reshape", reshape},
      {"tensor.splat", splat},
  };
  auto* translate = table.lookup(nameOf(op));
  if (!translate)
    return std::nullopt;
  if (t.inBody && isa<mlir::TensorType>(op->getResult(0).getType()))
    throw Error("it makes a tensor inside the body of another operation",
                "move it out of the body");
  Reader in{t, t.g, op};
  return translate(in);
}

} // namespace wherry::mlir_import
