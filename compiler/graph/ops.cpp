#include "compiler/graph/ops.h"

#include "base/error.h"

#include <wherry/abi.h>

#include <llvm/ADT/SetVector.h>

#include <cmath>

namespace wherry::graph {
namespace {

constexpr const char* kOrigin = "origin";

mlir::Type elementType(mlir::MLIRContext* context, DType type) {
  switch (type) {
  case DType::Bool: return mlir::IntegerType::get(context, 1);
  case DType::F16: return mlir::Float16Type::get(context);
  case DType::BF16: return mlir::BFloat16Type::get(context);
  case DType::F32: return mlir::Float32Type::get(context);
  case DType::F64: return mlir::Float64Type::get(context);
  default:
    return mlir::IntegerType::get(context, 8 * byteWidth(type),
                                  isSignedInteger(type) ? mlir::IntegerType::Signless
                                                        : mlir::IntegerType::Unsigned);
  }
}

mlir::RankedTensorType typeOf(Value value) { return cast<mlir::RankedTensorType>(value.getType()); }

} // namespace

mlir::RankedTensorType tensorType(mlir::MLIRContext* context, DType type, const Shape& shape) {
  if (shape.size() > WHERRY_MAX_RANK)
    throw Error(
        format("a tensor has {} dimensions, and the limit is {}", shape.size(), WHERRY_MAX_RANK));
  Dims dims, known;
  for (const Size& size : shape) {
    dims.push_back(size.isConstant() ? size.constant() : mlir::ShapedType::kDynamic);
    known.push_back(size.isConstant() ? size.constant() : 1);
  }
  checkedByteSize(type, known);
  return mlir::RankedTensorType::get(dims, elementType(context, type),
                                     isStatic(shape) ? nullptr : SizesAttr::get(context, shape));
}

DType dtypeOf(Value value) {
  mlir::Type type = typeOf(value).getElementType();
  if (isa<mlir::FloatType>(type))
    return type.isF32()    ? DType::F32
           : type.isF16()  ? DType::F16
           : type.isBF16() ? DType::BF16
                           : DType::F64;
  bool isUnsigned = type.isUnsignedInteger();
  switch (type.getIntOrFloatBitWidth()) {
  case 1: return DType::Bool;
  case 8: return isUnsigned ? DType::U8 : DType::I8;
  case 16: return isUnsigned ? DType::U16 : DType::I16;
  case 32: return isUnsigned ? DType::U32 : DType::I32;
  default: return isUnsigned ? DType::U64 : DType::I64;
  }
}

Shape shapeOf(Value value) {
  if (auto sizes = llvm::dyn_cast_if_present<SizesAttr>(typeOf(value).getEncoding()))
    return sizes.getValue();
  ArrayRef<int64_t> dims = typeOf(value).getShape();
  return {dims.begin(), dims.end()};
}

int rankOf(Value value) { return static_cast<int>(typeOf(value).getRank()); }

WeightTable& weightsOf(mlir::MLIRContext* context) {
  return context->getLoadedDialect<GraphDialect>()->weights;
}

const Tensor* constantOf(Value value) {
  auto constant = value.getDefiningOp<ConstantOp>();
  return constant ? &weightsOf(value.getContext())[constant.getWeight()] : nullptr;
}

std::optional<double> scalarOf(Value value) {
  const Tensor* tensor = constantOf(value);
  return tensor && tensor->count() == 1 ? std::optional(tensor->getDouble(0)) : std::nullopt;
}

int arityOf(Fn fn) {
  switch (fn) {
  case Fn::Rescale:
  case Fn::RescaleTwice:
  case Fn::MulHigh:
  case Fn::Quantize:
  case Fn::Dequantize:
  case Fn::Select: return 3;
  case Fn::Add:
  case Fn::Sub:
  case Fn::Mul:
  case Fn::Div:
  case Fn::Rem:
  case Fn::Pow:
  case Fn::Max:
  case Fn::Min:
  case Fn::Equal:
  case Fn::Less:
  case Fn::LessEqual:
  case Fn::And:
  case Fn::Or:
  case Fn::Xor:
  case Fn::ShiftLeft:
  case Fn::ShiftRight: return 2;
  default: return 1;
  }
}

Tensor identityOf(Fn fn, DType type) {
  Tensor identity(type, {});
  // Infinities saturate to an integer type's limits.
  if (fn == Fn::Max && type != DType::Bool)
    identity.setDouble(0, -INFINITY);
  else if (fn == Fn::Min || fn == Fn::Mul)
    identity.setDouble(0, fn == Fn::Min ? INFINITY : 1);
  return identity;
}

std::string nodeNameOf(Operation* op) {
  auto name = dyn_cast<mlir::NameLoc>(op->getLoc());
  return name ? name.getName().str() : op->getName().stripDialect().str();
}

std::optional<int64_t> originOf(Operation* op) {
  auto origin = op->getAttrOfType<mlir::IntegerAttr>(kOrigin);
  return origin ? std::optional(origin.getInt()) : std::nullopt;
}

void setOrigin(Operation* op, int64_t origin) {
  op->setAttr(kOrigin, mlir::Builder(op->getContext()).getI64IntegerAttr(origin));
}

void forgetOrigin(Operation* op) { op->removeAttr(kOrigin); }

void replace(Operation* old, Value value) {
  Operation* successor = value.getDefiningOp();
  if (std::optional<int64_t> origin = originOf(old);
      origin && successor && !originOf(successor) && !isControlFlow(successor))
    setOrigin(successor, *origin);
  old->getResult(0).replaceAllUsesWith(value);
  old->erase();
}

std::vector<Operation*> operationsOf(Graph graph) {
  std::vector<Operation*> operations;
  graph.getBody().walk<mlir::WalkOrder::PreOrder>([&](Operation* op) {
    operations.push_back(op);
    return isa<LayerOp>(op) ? mlir::WalkResult::skip() : mlir::WalkResult::advance();
  });
  return operations;
}

Shape symbolsDefinedBy(Operation* op) {
  auto symbols = op->getAttrOfType<SizesAttr>("defines");
  return symbols ? symbols.getValue() : Shape();
}

std::vector<Assignment> assignmentsOf(Operation* op, mlir::ValueRange values) {
  Shape symbols = symbolsDefinedBy(op);
  std::vector<Assignment> assignments;
  for (auto [result, value] : llvm::zip(op->getResults(), values)) {
    bool ofStack = rankOf(result) > rankOf(value);
    Shape sizes = shapeOf(result);
    for (auto [symbol, size] : llvm::zip(llvm::drop_begin(sizes, ofStack), shapeOf(value)))
      if (llvm::is_contained(symbols, symbol))
        assignments.push_back({symbol, size, ofStack});
  }
  return assignments;
}

void eraseUnused(Graph graph) {
  std::set<int64_t> weights;
  std::vector<Operation*> operations = operationsOf(graph);
  // Control flow stays even if its results are unused, since its symbols may not be.
  for (Operation* op : llvm::reverse(operations)) {
    if (op->getNumResults() > 0 && op->use_empty() && !isControlFlow(op))
      op->erase();
    else if (auto constant = dyn_cast<ConstantOp>(op))
      weights.insert(constant.getWeight());
  }
  weightsOf(graph.getContext()).keepOnly(weights);
}

Operation* LayerOp::getAnchor() {
  for (Operation& op : getBody()->without_terminator())
    if (!isa<MapOp>(op))
      return &op;
  return nullptr;
}

llvm::SmallVector<Value> LayerOp::getInputs() {
  llvm::SmallSetVector<Value, 8> inputs;
  for (Operation& op : *getBody())
    for (Value operand : op.getOperands())
      if (operand.getParentBlock() != getBody())
        inputs.insert(operand);
  return {inputs.begin(), inputs.end()};
}

} // namespace wherry::graph
