// The builder's sources, requirements and arithmetic.
#include "compiler/rewrite/builder/builder.h"

#include "base/error.h"

namespace wherry::graph {
namespace {

enum class Takes { Numbers, Floats, Bits, Anything };

Takes operandsOf(Fn fn) {
  switch (fn) {
  case Fn::Sqrt:
  case Fn::Exp:
  case Fn::Log:
  case Fn::Tanh:
  case Fn::Erf:
  case Fn::Sigmoid:
  case Fn::Sin:
  case Fn::Cos:
  case Fn::Atan:
  case Fn::Floor:
  case Fn::Ceil:
  case Fn::Round: return Takes::Floats;
  case Fn::And:
  case Fn::Or:
  case Fn::Xor:
  case Fn::ShiftLeft:
  case Fn::ShiftRight:
  case Fn::Not: return Takes::Bits;
  case Fn::Equal:
  case Fn::Max:
  case Fn::Min:
  case Fn::Select: return Takes::Anything;
  default: return Takes::Numbers;
  }
}

/// The one type that `operands` have.
DType checkedType(ArrayRef<Value> operands, Takes takes) {
  DType type = dtypeOf(operands[0]);
  for (Value operand : operands)
    if (dtypeOf(operand) != type)
      throw Error(format("its operands are {} and {}, but must have one type", nameOf(type),
                         nameOf(dtypeOf(operand))));
  if ((takes == Takes::Floats && !isFloat(type)) || (takes == Takes::Bits && isFloat(type)) ||
      (takes == Takes::Numbers && type == DType::Bool))
    throw Error(format("it cannot take {} operands", nameOf(type)));
  return type;
}

/// Schedules count on a static filter, and on the input having its static number of channels.
Value fittedToFilter(Builder& g, Value x, Value filter, int64_t groups, const Size& channels) {
  if (!isStatic(shapeOf(filter)))
    throw Error(
        ErrorKind::NeedsSizes,
        format("its filter's shape, {}, must be known while compiling", toString(shapeOf(filter))),
        "fix the model's sizes with --dim or --shape");
  std::string problem =
      format("a filter of shape {} in {} groups does not fit an input of shape {}",
             toString(shapeOf(filter)), groups, toString(shapeOf(x)));
  if (groups < 1 || !exactDiv(sizeOf(filter, 0), groups))
    throw Error(problem);
  g.requireEqual(sizeOf(x, 1), channels, problem);
  return g.slice(x, 1, 0, channels);
}

} // namespace

Builder::Builder(mlir::MLIRContext* context, mlir::Block* block)
    : builder_(context), location_(builder_.getUnknownLoc()) {
  builder_.setInsertionPointToEnd(block);
}

void Builder::setNodeName(const std::string& name) {
  location_ = mlir::NameLoc::get(builder_.getStringAttr(name));
}

Value Builder::finish(Operation* op) {
  Value folded = fold(op);
  if (!folded)
    return op->getResult(0);
  op->erase();
  return folded;
}

Value Builder::constant(Tensor tensor) {
  mlir::MLIRContext* context = builder_.getContext();
  auto type = tensorType(context, tensor.type(), {tensor.dims().begin(), tensor.dims().end()});
  // Constants live outside all control flow, so that any part of the graph can use any of them.
  mlir::OpBuilder outside = builder_;
  for (Operation* op = builder_.getBlock()->getParentOp(); op && isControlFlow(op);
       op = op->getParentOp())
    outside.setInsertionPoint(op);
  return ConstantOp::create(outside, location_, type, weightsOf(context).add(std::move(tensor)));
}

Value Builder::scalar(DType type, double value) {
  return constant(Tensor::fromDoubles(type, {}, {&value, 1}));
}

Value Builder::sizes(const Shape& values, const Dims& dims, DType type) {
  if (isStatic(values))
    return constant(Tensor::fromIntegers(type, dims, evaluate(values)));
  return SizesOp::create(builder_, location_,
                         tensorType(builder_.getContext(), type, {dims.begin(), dims.end()}),
                         values);
}

Value Builder::size(const Size& value, DType type) { return convert(sizes({value}, {}), type); }

Value Builder::iota(const Size& length) { return create<IotaOp>(DType::I64, {length}); }

void Builder::requireAtLeast(const Size& a, const Size& b, const std::string& problem) {
  if (a.isAtLeast(b))
    return;
  if (b.isAtLeast(a + 1))
    throw Misfit(problem);
  auto name = dyn_cast<mlir::NameLoc>(location_);
  RequireOp::create(builder_, location_, Shape{a - b},
                    name ? format("node {}: {}", quote(name.getName().str()), problem) : problem);
}

Size Builder::requireEqual(const Size& a, const Size& b, const std::string& problem) {
  if (a == b)
    return a;
  requireAtLeast(a, b, problem);
  requireAtLeast(b, a, problem);
  return b.isConstant() || (!a.isConstant() && b.text().size() < a.text().size()) ? b : a;
}

Value Builder::map(Fn fn, ArrayRef<Value> inputs) {
  DType type = checkedType(inputs.drop_front(fn == Fn::Select), operandsOf(fn));
  if (fn == Fn::Select && dtypeOf(inputs[0]) != DType::Bool)
    throw Error(format("its condition is {}, but must be bool", nameOf(dtypeOf(inputs[0]))));
  if (fn == Fn::Equal || fn == Fn::Less || fn == Fn::LessEqual)
    type = DType::Bool;
  if ((fn == Fn::Rescale || fn == Fn::RescaleTwice || fn == Fn::MulHigh) && type != DType::I32)
    throw Error(format("it cannot rescale {} values", nameOf(type)));
  return mapTo(type, fn, inputs);
}

Value Builder::mapTo(DType type, Fn fn, ArrayRef<Value> inputs) {
  Shape shape;
  for (Value input : inputs)
    shape = broadcastShapes(shape, shapeOf(input));
  llvm::SmallVector<Value> operands;
  for (Value input : inputs)
    operands.push_back(conformed(input, shape));
  if ((fn == Fn::Mul || fn == Fn::Div || fn == Fn::Pow) && scalarOf(inputs[1]) == 1.0)
    return operands[0];
  return create<MapOp>(type, shape, fn, operands, nullptr);
}

Value Builder::convert(Value x, DType type) {
  return dtypeOf(x) == type ? x : create<MapOp>(type, shapeOf(x), Fn::Cast, x, nullptr);
}

Value Builder::bitcast(Value x, DType type) {
  if (byteWidth(dtypeOf(x)) != byteWidth(type))
    throw Error(format("{} and {} differ in width", nameOf(dtypeOf(x)), nameOf(type)));
  if (dtypeOf(x) == type)
    return x;
  // A bool is stored as a byte that is 0 or 1.
  if (dtypeOf(x) == DType::Bool || type == DType::Bool)
    return convert(x, type);
  return create<MapOp>(type, shapeOf(x), Fn::Bitcast, x, nullptr);
}

Value Builder::lookup(Value x, const Tensor& table) {
  return create<MapOp>(table.type(), shapeOf(x), Fn::Lookup, x,
                       builder_.getDenseI8ArrayAttr({table.data<int8_t>(), table.bytes().size()}));
}

Value Builder::quantize(Value x, Value scale, Value zero) {
  checkedType({x, scale}, Takes::Floats);
  checkedType(zero, Takes::Bits);
  return mapTo(dtypeOf(zero), Fn::Quantize, {x, scale, zero});
}

Value Builder::dequantize(Value x, Value scale, Value zero) {
  checkedType({x, zero}, Takes::Bits);
  return mapTo(checkedType(scale, Takes::Floats), Fn::Dequantize, {x, scale, zero});
}

Value Builder::accumulate(Fn fn, Value x, int64_t axis) {
  return create<AccumulateOp>(checkedType(x, operandsOf(fn)), shapeOf(x), fn, x, axis);
}

Value Builder::reduce(Fn fn, Value x, Axes axes) {
  DType type = checkedType(x, operandsOf(fn));
  Shape shape = shapeOf(x);
  std::erase_if(axes, [&](int64_t axis) { return shape[axis] == 1; });
  llvm::sort(axes);
  for (int64_t axis : axes)
    shape[axis] = 1;
  return axes.empty() ? x : create<ReduceOp>(type, shape, fn, x, axes);
}

Value Builder::softmax(Value x, int64_t axis) {
  return create<SoftmaxOp>(checkedType(x, Takes::Floats), shapeOf(x), x, axis);
}

Value Builder::normalize(Value x, int64_t axis, double epsilon) {
  return create<NormalizeOp>(checkedType(x, Takes::Floats), shapeOf(x), x, axis,
                             llvm::APFloat(epsilon));
}

Value Builder::attention(const std::array<Value, 7>& operands, double scale, double cap) {
  auto [queries, keys, values, first, end, bias, sinks] = operands;
  Shape shape = shapeOf(queries);
  shape.back() = shapeOf(values).back();
  return create<AttentionOp>(DType::F32, shape, queries, keys, values, first, end, bias, sinks,
                             llvm::APFloat(scale), llvm::APFloat(cap));
}

Value Builder::matmul(Value left, Value right) {
  DType type = checkedType({left, right}, Takes::Numbers);
  Shape a = shapeOf(left), b = shapeOf(right);
  requireEqual(
      a.back(), b[b.size() - 2],
      format("matrices of shapes {} and {} cannot be multiplied", toString(a), toString(b)));
  Shape batch = broadcastShapes({a.begin(), a.end() - 2}, {b.begin(), b.end() - 2});
  left = conformed(left, join(batch, {a.end()[-2], a.back()}));
  right = conformed(right, join(batch, {b.end()[-2], b.back()}));
  return create<MatMulOp>(type, join(batch, {a.end()[-2], b.back()}), left, right);
}

template <typename Op, typename... Arguments>
Value Builder::createWithMatrix(DType type, const Shape& shape, Value first,
                                const BlockMatrix& matrix, Arguments... arguments) {
  Values parts;
  for (const Tensor& part : {matrix.codes, matrix.scales, matrix.zeros, matrix.mins,
                             matrix.superScales, matrix.superMins})
    parts.push_back(constant(byteWidth(part.type()) > 4 ? part.converted(DType::F32) : part));
  return create<Op>(type, shape, first, parts[0], parts[1], parts[2], parts[3], parts[4], parts[5],
                    matrix.block, std::max(matrix.superBlock, matrix.block), arguments...);
}

Value Builder::scaledMatmul(Value left, const BlockMatrix& weights, bool roundsLeft) {
  Shape shape = shapeOf(left);
  requireEqual(shape.back(), weights.depth(),
               format("matrices of shapes {} and [{}, {}] cannot be multiplied", toString(shape),
                      weights.depth(), weights.rows()));
  shape.back() = weights.rows();
  return createWithMatrix<ScaledMatMulOp>(checkedType(left, Takes::Floats), shape, left, weights,
                                          roundsLeft && !isFloat(weights.codes.type()));
}

Value Builder::scaledRows(Value indices, const BlockMatrix& table) {
  if (isFloat(dtypeOf(indices)))
    throw Error(format("indices must be integers, and these are {}", nameOf(dtypeOf(indices))));
  if (byteWidth(dtypeOf(indices)) < 4)
    indices = convert(indices, DType::I32);
  Shape shape = shapeOf(indices);
  return createWithMatrix<ScaledRowsOp>(DType::F32, join(shape, {table.depth()}),
                                        reshape(indices, join(shape, {1})), table);
}

Value Builder::quantizeBlocks(Value x) {
  Shape shape = shapeOf(x);
  shape.back() = RoundedBlock::bytesOf(shape.back());
  return QuantizeBlocksOp::create(builder_, location_, tensorType(x.getContext(), DType::I8, shape),
                                  x);
}

Value Builder::conv(Value x, Value filter, const Window& window, int64_t groups,
                    const Shape& outputs) {
  x = fittedToFilter(*this, x, filter, groups, sizeOf(filter, 1) * groups);
  return create<ConvOp>(checkedType({x, filter}, Takes::Numbers),
                        join({sizeOf(x, 0), sizeOf(filter, 0)}, outputs), x, filter, window.strides,
                        window.dilations, window.before, groups);
}

Value Builder::convTranspose(Value x, Value filter, const Window& window, int64_t groups,
                             const Shape& outputs) {
  x = fittedToFilter(*this, x, filter, groups, sizeOf(filter, 0));
  return create<ConvTransposeOp>(checkedType({x, filter}, Takes::Numbers),
                                 join({sizeOf(x, 0), sizeOf(filter, 1) * groups}, outputs), x,
                                 filter, window.strides, window.dilations, window.before, groups);
}

Value Builder::pool(Fn fn, Value x, const Window& window, const Shape& outputs) {
  return create<PoolOp>(checkedType(x, Takes::Numbers), join({sizeOf(x, 0), sizeOf(x, 1)}, outputs),
                        fn, x, window.taps, window.strides, window.dilations, window.before);
}

} // namespace wherry::graph
