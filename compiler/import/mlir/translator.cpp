// The walk over a function on tensors, with its constants, calls and control flow.
#include "compiler/import/mlir/translator.h"

#include "compiler/import/mlir/signature.h"

#include <llvm/Support/SaveAndRestore.h>
#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/IR/DialectResourceBlobManager.h>

namespace wherry::mlir_import {

using namespace graph;
namespace scf = mlir::scf;

namespace {

Tensor decode(mlir::Attribute attribute, DType type, const Dims& dims) {
  ArrayRef<char> bytes;
  if (auto dense = dyn_cast<mlir::DenseIntOrFPElementsAttr>(attribute)) {
    if (type == DType::Bool) {
      auto bits = dense.getValues<bool>();
      return Tensor::fromIntegers(type, dims,
                                  Dims(bits.begin(), bits.begin() + checkedByteSize(type, dims)));
    }
    bytes = dense.getRawData();
  } else if (auto resource = dyn_cast<mlir::DenseResourceElementsAttr>(attribute)) {
    bytes = resource.getData();
  } else {
    throw Error("its elements are not dense", "write them as dense<...> or dense_resource<...>");
  }
  if (bytes.size() != checkedByteSize(type, dims))
    throw Error(
        format("the file has {} of its {} bytes", bytes.size(), checkedByteSize(type, dims)),
        "export the model again, without eliding large constants");
  return Tensor::fromBytes(type, dims, std::as_bytes(std::span(bytes)));
}

/// `shape`, with the sizes that `type` fixes.
Shape declaredShape(mlir::Type type, Shape shape) {
  auto tensor = dyn_cast<mlir::RankedTensorType>(type);
  if (tensor && tensor.getRank() != shape.size())
    throw Error(format("a tensor of shape {} is not a {}", toString(shape), textOf(type)));
  for (size_t axis = 0; tensor && axis < shape.size(); ++axis)
    if (!tensor.isDynamicDim(axis))
      shape[axis] = tensor.getDimSize(axis);
  return shape;
}

} // namespace

Compacts Translator::run(mlir::Region& region, const Compacts& arguments) {
  if (!region.hasOneBlock())
    refuse(region.getParentOp(), "on tensors, a region must be a single block",
           "write its branches with scf.if and scf.while");
  for (auto [source, argument] : llvm::zip_equal(region.getArguments(), arguments))
    bind(source, argument);
  for (Operation& op : region.front().without_terminator())
    translate(&op);
  return compacts(region.front().back().getOperands());
}

void Translator::translate(Operation* op) {
  // The operation whose body this is has bound them.
  if (nameOf(op) == "linalg.index")
    return;
  try {
    if (!inBody)
      g.setNodeName(nodeName(op));
    for (auto [source, result] : llvm::zip_equal(op->getResults(), resultsOf(op)))
      bind(source, conformed(result, declaredShape(source.getType(), result.shape)));
  } catch (const Located&) {
    throw;
  } catch (const Error& error) {
    refuse(op, error.what(),
           error.hint().empty() ? "correct the operation, or the sizes of the inputs"
                                : error.hint());
  }
}

Compacts Translator::resultsOf(Operation* op) {
  StringRef name = nameOf(op);
  if (isScalarFunction(name))
    return {elementwise(op)};
  if (name == "arith.constant")
    return {constant(op)};
  if (name == "linalg.generic" && !inBody)
    return translateGeneric(*this, op);
  if (name == "linalg.softmax")
    return {g.softmax(whole(op->getOperand(0)),
                      op->getAttrOfType<mlir::IntegerAttr>("dimension").getInt())};
  if (isa<scf::IfOp>(op))
    return branch(op);
  if (isa<scf::ForOp>(op) && !op->hasAttr("unsignedCmp"))
    return countedLoop(op);
  if (isa<scf::WhileOp>(op) && !inBody)
    return whileLoop(op);
  if (auto call = dyn_cast<mlir::func::CallOp>(op)) {
    auto callee = mlir::SymbolTable::lookupNearestSymbolFrom<Function>(op, call.getCalleeAttr());
    if (callee.isExternal())
      throw Error(format("{} has no body", quote(callee.getName())), "define it in this file");
    return run(callee.getFunctionBody(), compacts(op->getOperands()));
  }
  if (name == "cf.assert" && !speculating_) {
    g.require(whole(op->getOperand(0)), quote(op->getAttrOfType<mlir::StringAttr>("msg").strref()));
    return {};
  }
  if (name == "affine.apply" || name == "affine.min" || name == "affine.max") {
    mlir::AffineMap map = op->getAttrOfType<mlir::AffineMapAttr>("map").getValue();
    Values variables = wholes(compacts(op->getOperands()));
    Value best;
    for (mlir::AffineExpr expression : map.getResults()) {
      Value next = applyAffine(g, expression, variables, map.getNumDims());
      best = best ? g.map(name == "affine.min" ? Fn::Min : Fn::Max, {best, next}) : next;
    }
    return {best};
  }
  // Tosa's conversions leave these between unsigned and signless integers.
  if (isa<mlir::UnrealizedConversionCastOp>(op) && op->getNumOperands() == 1 &&
      op->getNumResults() == 1) {
    Compact x = compact(op->getOperand(0));
    return {{g.bitcast(x.value, elementsOf(op->getResult(0).getType())), x.shape}};
  }
  if (std::optional<Compact> result = translateTensorOp(*this, op))
    return {*result};
  throw Error(format("{} is not supported in a function on tensors",
                     writtenName(op) == name ? "this operation" : name.str()),
              "write it with linalg.generic; docs/mlir.md lists the operations that work");
}

Compact Translator::elementwise(Operation* op) {
  std::optional<Shape> shape;
  Values operands;
  for (Value source : op->getOperands()) {
    Compact x = compact(source);
    if (isa<mlir::TensorType>(source.getType())) {
      x = conformed(x, shape.value_or(x.shape));
      shape = x.shape;
    }
    operands.push_back(x.value);
  }
  Value result = applyScalar(g, nameOf(op), op, operands);
  return shape ? Compact(g.withRank(result, shape->size()), *shape) : result;
}

Compact Translator::constant(Operation* op) {
  mlir::Type type = op->getResult(0).getType();
  mlir::Attribute value = op->getAttr("value");
  DType elements = elementsOf(type);
  if (isa<mlir::VectorType>(type))
    throw Error("a function on tensors cannot have vectors", "use a tensor");
  if (!isa<mlir::TensorType>(type))
    return g.constant(decode(
        mlir::DenseElementsAttr::get(mlir::RankedTensorType::get({}, type), value), elements, {}));
  Dims dims = cast<mlir::TensorType>(type).getShape().vec();
  if (isa<mlir::SplatElementsAttr>(value))
    return filled(g.constant(decode(value, elements, {})), {dims.begin(), dims.end()});
  return g.constant(decode(value, elements, dims));
}

Compacts Translator::branch(Operation* op) {
  auto choice = cast<scf::IfOp>(op);
  Value condition = whole(choice.getCondition());
  auto take = [&](bool which) {
    mlir::Region& region = op->getRegion(which ? 0 : 1);
    return region.empty() ? Compacts() : run(region, {});
  };
  // Tosa's conversions broadcast a `?` by branching on whether it is 1, which the graph does with a
  // stride. Their first branch makes a tensor of the result's shape, and the other does nothing.
  if (std::string from = writtenName(op);
      from.starts_with("tosa.") && from != "tosa.cond_if" && !inBody && op->getNumResults() == 1) {
    for (Operation& inner : *choice.thenBlock()) {
      translate(&inner);
      if (nameOf(&inner) == "tensor.empty")
        return {g.broadcast(whole(take(false)[0]), compact(inner.getResult(0)).shape)};
    }
  }
  if (std::optional<double> known = scalarOf(condition))
    return take(*known != 0);
  if (!inBody) {
    Values results = g.branch(
        condition, [&] { return wholes(take(true)); }, [&] { return wholes(take(false)); });
    return {results.begin(), results.end()};
  }
  llvm::SaveAndRestore both(speculating_, true);
  Compacts results = take(true);
  for (auto [result, other] : llvm::zip(results, take(false)))
    result = g.select(condition, result.value, other.value);
  return results;
}

Compacts Translator::countedLoop(Operation* op) {
  auto loop = cast<scf::ForOp>(op);
  Size first = size(loop.getLowerBound()), step = size(loop.getStep());
  g.requireAtLeast(step, 1, "its step must be positive");
  Size trips = ceilDiv(max(size(loop.getUpperBound()) - first, 0), step);
  Values initial = wholes(compacts(loop.getInitArgs()));
  Values results = g.loop(trips, initial, [&](const Size& round, const Values& carried) {
    Compacts arguments{g.size(first + round * step, elementsOf(loop.getStep().getType()))};
    llvm::append_range(arguments, carried);
    return Round{wholes(run(loop.getRegion(), arguments))};
  });
  return {results.begin(), results.end()};
}

// The first region gives the condition and then the values, which is what the graph's loop carries.
Compacts Translator::whileLoop(Operation* op) {
  auto test = [&](const Compacts& values) { return wholes(run(op->getRegion(0), values)); };
  Values results = g.loopWhile(
      kMaxSymbolValue, test(compacts(op->getOperands())), [&](const Size&, const Values& carried) {
        return Round{test(run(op->getRegion(1), {carried.begin() + 1, carried.end()}))};
      });
  return {results.begin() + 1, results.end()};
}

Compacts Translator::compacts(mlir::ValueRange sources) const {
  Compacts values;
  for (Value source : sources)
    values.push_back(compact(source));
  return values;
}

Values Translator::wholes(const Compacts& values) {
  Values made;
  for (const Compact& value : values)
    made.push_back(whole(value));
  return made;
}

Size Translator::size(Value source) {
  Value x = whole(source);
  if (countOf(x) != 1)
    throw Error("a size or a bound differs from element to element",
                "compute it outside the body of the linalg operation");
  return g.measure(g.convert(x, DType::I64))[0];
}

Compact Translator::filled(Value scalar, const Shape& shape) {
  for (const Size& size : shape)
    g.requireAtLeast(size, 0, format("a tensor cannot have the shape {}", toString(shape)));
  return {g.withRank(scalar, shape.size()), shape};
}

Compact Translator::conformed(const Compact& x, const Shape& shape) {
  if (x.shape == shape)
    return x;
  std::string problem =
      format("a tensor of shape {} must have the shape {}", toString(x.shape), toString(shape));
  if (x.shape.size() != shape.size())
    throw Error(problem);
  // Sizes that are known to be equal must also be written alike, or the builder would broadcast.
  Shape stored = shapeOf(x.value);
  for (auto [size, from, to] : llvm::zip(stored, x.shape, shape)) {
    g.requireEqual(from, to, problem);
    size = size == 1 ? 1 : to;
  }
  return {g.slice(x.value, Shape(shape.size(), 0), Dims(shape.size(), 1), stored), shape};
}

Value Translator::positions(size_t rank, size_t axis, const Size& start, const Size& count) {
  Shape shape(rank, 1);
  shape[axis] = count;
  return g.reshape(start == 0 ? g.iota(count) : g.add(g.iota(count), g.size(start)), shape);
}

Value Translator::elementsAt(Value x, ArrayRef<Value> indices) {
  if (indices.empty())
    return x;
  Value at = indices[0];
  for (size_t axis = 1; axis < indices.size(); ++axis)
    at = g.add(g.mul(at, g.size(sizeOf(x, axis))), indices[axis]);
  // An element that does not take this branch may well have an index that is out of range.
  if (speculating_)
    at = g.map(Fn::Max, g.map(Fn::Min, {at, g.size(countOf(x) - 1)}), 0);
  return g.take(g.reshape(x, {countOf(x)}), at, 0);
}

} // namespace wherry::mlir_import
