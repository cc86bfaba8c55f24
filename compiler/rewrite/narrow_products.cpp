// conv(int32(x) - zero, w) becomes conv(x, int8(w)) - zero * sum(w), whose taps outside the input
// read `zero`; likewise for matrix products, and for the sums of pools and reductions.
#include "compiler/isa/isa.h"
#include "compiler/rewrite/builder/builder.h"
#include "compiler/rewrite/ranges.h"
#include "compiler/rewrite/rewrites.h"
#include "compiler/rewrite/spans.h"
#include "compiler/rewrite/stored_as.h"

namespace wherry::graph {
namespace {

constexpr int kMaxViews = 8;

/// A wide value that equals `narrow - zero`.
struct Centred {
  Value narrow;
  Value zero; ///< A wide scalar.
};

bool isNarrow(DType type) { return !isFloat(type) && type != DType::Bool && byteWidth(type) <= 2; }

/// A copy of `op` on other operands, placed before `user`.
Operation* twinOf(Operation* op, Operation* user, const Values& operands, DType type) {
  Operation* twin = mlir::OpBuilder(user).clone(*op);
  twin->setOperands(operands);
  twin->getResult(0).setType(tensorType(op->getContext(), type, shapeOf(op->getResult(0))));
  forgetOrigin(twin);
  return twin;
}

/// Repeats on the narrow value, just before `user`, whatever rearranged the wide one.
std::optional<Centred> centred(Operation* user, Value x, int depth = 0) {
  Operation* op = x.getDefiningOp();
  if (!op || op->getNumOperands() == 0 || depth > kMaxViews)
    return std::nullopt;
  Builder g(user);
  Value first = op->getOperand(0);
  auto map = dyn_cast<MapOp>(op);
  if (map && map.getFn() == Fn::Cast && isNarrow(dtypeOf(first))) {
    Value stored = restoredFrom(first) ? restoredFrom(first) : first;
    return Centred{stored, g.scalar(dtypeOf(x), storageOffset(dtypeOf(first), dtypeOf(stored)))};
  }
  bool shifts = map && (map.getFn() == Fn::Sub || map.getFn() == Fn::Add) &&
                countOf(op->getOperand(1)) == 1 && shapeOf(first) == shapeOf(x);
  std::optional<Centred> inner =
      shifts || isView(op) || isa<PadOp>(op) ? centred(user, first, depth + 1) : std::nullopt;
  if (!inner)
    return std::nullopt;
  if (shifts)
    return Centred{inner->narrow, g.map(map.getFn() == Fn::Sub ? Fn::Add : Fn::Sub,
                                        {inner->zero, g.reshape(op->getOperand(1), {})})};

  DType type = dtypeOf(inner->narrow);
  Values operands{inner->narrow};
  if (isa<PadOp>(op)) {
    Value fill = g.add(op->getOperand(1), inner->zero);
    if (!holds(rangeOf(type), rangeOf(fill)))
      return std::nullopt;
    operands.push_back(g.convert(fill, type));
  }
  return Centred{twinOf(op, user, operands, type)->getResult(0), inner->zero};
}

/// The type in which the best micro-kernel takes a left operand, among those that are `allowed`.
DType wantedType(const Processor& processor, DType left, DType right, bool inSpans,
                 function_ref<bool(DType)> allowed) {
  if (byteWidth(left) == 2)
    return DType::I16;
  for (const MicroKernel& kernel : instructionSetOf(processor).microKernels) {
    DType type = kernel.takesLeft(left) ? left : kernel.lefts[0];
    if (kernel.takesRight(right) && (inSpans || !kernel.widen) && (type == left || allowed(type)))
      return type;
  }
  return left;
}

/// The span of a product, if the processor has use for one.
int spanFor(Operation* op, const Processor& processor) {
  const Tensor* weights = constantOf(op->getOperand(1));
  auto widens = [](const MicroKernel& kernel) { return kernel.widen != nullptr; };
  if (!weights || llvm::none_of(instructionSetOf(processor).microKernels, widens) ||
      !holds(rangeOf(DType::I8), rangeOf(op->getOperand(1))))
    return 0;
  return chooseSpan(op, weights->converted(DType::I8));
}

/// `x` as the first of `types` that holds it, or null if none does.
Value narrowed(Builder& g, Value x, ArrayRef<DType> types) {
  Range range = rangeOf(x);
  for (DType type : types)
    if (holds(rangeOf(type), range))
      return g.convert(x, type);
  return nullptr;
}

/// Whether `x` comes from a map that makes bytes for it alone, so that they can be of either kind.
bool hasOwnBytes(Value x) {
  for (int depth = 0; depth < 2 * kMaxViews && x.hasOneUse(); ++depth) {
    Operation* op = x.getDefiningOp();
    if (!op || (!isa<MapOp, PadOp>(op) && !isView(op)))
      return false;
    if (isa<MapOp>(op) && byteWidth(dtypeOf(x)) == 1)
      return !restoredFrom(x);
    x = op->getOperand(0);
  }
  return false;
}

/// The kind of bytes in which `x` has a zero point of 0, or else its own.
DType kindWithoutZero(const Centred& x) {
  DType from = dtypeOf(x.narrow), other = from == DType::I8 ? DType::U8 : DType::I8;
  bool cancels = scalarOf(x.zero) == -double(storageOffset(from, other));
  return byteWidth(from) == 1 && cancels ? other : from;
}

/// What a product gives where its left operand is 1 throughout.
Value sumOfWeights(Builder& g, Operation* op) {
  Value weights = op->getOperand(1);
  int64_t rank = rankOf(weights);
  if (isa<MatMulOp>(op))
    return g.reduce(Fn::Add, weights, {rank - 2});
  return g.reshape(g.reduce(Fn::Add, weights, axesBetween(1, rank)),
                   join({1, sizeOf(weights, 0)}, Shape(rank - 2, 1)));
}

void narrowProduct(Operation* op, const Processor& processor, int span) {
  Builder g(op);
  Value result = op->getResult(0);
  Value right = narrowed(g, op->getOperand(1), {DType::I8, DType::I16});
  if (!right)
    return;
  auto conv = dyn_cast<ConvOp>(op);
  // A microcontroller's depthwise convolution would take the zero point off at every tap.
  bool choosesKind = processor.small && conv && isDepthwise(conv) && constantOf(right);
  bool ownsBytes = choosesKind && hasOwnBytes(op->getOperand(0));
  std::optional<Centred> left = centred(op, op->getOperand(0));
  // The zero can be taken off afterwards only if every result has the same weights to answer for.
  // Their sums are worth finding at run time only where the centred operand would need 17 bits.
  if (left && (scalarOf(left->zero) != 0.0 || dtypeOf(left->narrow) == DType::U16)) {
    DType from = dtypeOf(left->narrow);
    bool fills = scalarOf(left->zero) && holds(rangeOf(from), rangeOf(left->zero));
    bool hasSums =
        constantOf(right) || (!conv && !holds(rangeOf(DType::I16), rangeOf(op->getOperand(0))));
    if (!hasSums || isa<ConvTransposeOp>(op) || (conv && !fills))
      left.reset();
  }
  std::optional<Range> read;
  if (left) {
    DType from = dtypeOf(left->narrow);
    if (from != DType::U16)
      read = rangeOf(left->narrow);
    DType to = wantedType(processor, from, dtypeOf(right), span > 0, [&](DType type) {
      // A window would gain nothing by twice the bytes, and a microcontroller has no room for them.
      if (type == DType::I16)
        return !processor.small && !(conv && isDepthwise(conv));
      return constantOf(right) && !isa<ConvTransposeOp>(op);
    });
    if (choosesKind && byteWidth(from) == 1)
      to = ownsBytes ? kindWithoutZero(*left) : from;
    left = {storedAs(left->narrow, to), g.map(Fn::Add, left->zero, storageOffset(from, to))};
  } else {
    read = rangeOf(op->getOperand(0));
    left = {narrowed(g, op->getOperand(0), DType::I16), g.scalar(dtypeOf(result), 0)};
    if (!left->narrow)
      return;
  }

  // Sums may wrap on the way, so long as the true one fits.
  DType type = holds(rangeOf(DType::I32), rangeOf(result)) ? DType::I32 : dtypeOf(result);
  Operation* twin = twinOf(op, op, {left->narrow, right}, type);
  if (span > 0 && dtypeOf(left->narrow) == DType::U8)
    setSpan(twin, span);
  if (conv) {
    auto fill = int64_t(*scalarOf(left->zero));
    cast<ConvOp>(twin).setFill(fill);
    if (read && dtypeOf(left->narrow) == DType::I16)
      setLeftRange(cast<ConvOp>(twin), {std::min(read->low, fill), std::max(read->high, fill)});
  }
  Value sums = twin->getResult(0);
  if (scalarOf(left->zero) != 0.0)
    sums = g.add(sums, g.convert(g.mul(sumOfWeights(g, op), g.map(Fn::Neg, left->zero)), type));
  // What narrows wide sums again takes these as they are.
  for (Operation* user : llvm::to_vector(result.getUsers()))
    if (auto map = dyn_cast<MapOp>(user); map && map.getFn() == Fn::Cast && dtypeOf(map) == type)
      replace(map, sums);
  replace(op, g.convert(sums, dtypeOf(result)));
}

/// How many elements go into each sum of a pool or a reduction.
Value termsOf(Builder& g, Operation* op) {
  Shape from = shapeOf(op->getOperand(0)), to = shapeOf(op->getResult(0));
  if (auto reduce = dyn_cast<ReduceOp>(op))
    return g.size(product(pick(from, reduce.getAxes().vec())), DType::I32);
  Window window = windowOf(op);
  if (window.staysInside(from, to))
    return g.scalar(DType::I32, window.tapCount());
  from[0] = from[1] = 1;
  return g.pool(Fn::Add, g.broadcast(g.scalar(DType::I32, 1), from), window,
                {to.begin() + 2, to.end()});
}

void narrowSum(Operation* op) {
  std::optional<Centred> x = centred(op, op->getOperand(0));
  if (!x)
    return;
  Builder g(op);
  Value sums = twinOf(op, op, {x->narrow}, DType::I32)->getResult(0);
  if (scalarOf(x->zero) != 0.0)
    sums = g.add(sums, g.mul(termsOf(g, op), g.map(Fn::Neg, x->zero)));
  replace(op, sums);
}

} // namespace

void narrowProducts(Graph graph, const Processor& processor) {
  std::vector<Operation*> sums;
  std::vector<std::pair<Operation*, int>> products;
  for (Operation* op : operationsOf(graph)) {
    if (!isa<MatMulOp, ConvOp, ConvTransposeOp, PoolOp, ReduceOp>(op))
      continue;
    Value x = op->getOperand(0);
    if ((dtypeOf(x) != DType::I32 && dtypeOf(x) != DType::I64) || constantOf(x) || countOf(x) == 0)
      continue;
    if (op->getNumOperands() == 2)
      products.emplace_back(op, spanFor(op, processor));
    else if (dtypeOf(x) == DType::I32 && op->getAttrOfType<FnAttr>("fn").getValue() == Fn::Add)
      sums.push_back(op);
  }
  // Once a tensor is stored as int16, all its later readers take it so.
  std::ranges::stable_partition(products, [](auto product) { return product.second > 0; });
  for (auto [op, span] : products)
    narrowProduct(op, processor, span);
  // These take any kind of storage, so they wait until the products have chosen it.
  for (Operation* op : sums)
    narrowSum(op);
  eraseUnused(graph);
}

} // namespace wherry::graph
