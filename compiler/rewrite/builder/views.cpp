// The builder's views and data movement, each made in its simplest form.
#include "base/error.h"
#include "compiler/rewrite/builder/builder.h"

namespace wherry::graph {
namespace {

/// The start and step of constant indices that are evenly spaced and inside `size`.
std::optional<std::pair<Size, int64_t>> asProgression(Value indices, const Size& size) {
  const Tensor* tensor = constantOf(indices);
  if (!tensor || tensor->count() == 0)
    return std::nullopt;
  Dims values = tensor->toIntegers();
  auto inside = [&](int64_t index) {
    return (index < 0) == (values[0] < 0) && size.range().low > (index < 0 ? ~index : index);
  };
  if (!llvm::all_of(values, inside))
    return std::nullopt;
  int64_t step = values.size() > 1 ? values[1] - values[0] : 1;
  for (size_t at = 1; at < values.size(); ++at)
    if (values[at] - values[at - 1] != step)
      return std::nullopt;
  return std::pair(values[0] < 0 ? size + values[0] : values[0], step);
}

void checkIndices(Value indices) {
  if (dtypeOf(indices) != DType::I32 && dtypeOf(indices) != DType::I64)
    throw Error(format("its indices are {}, but must be int32 or int64", nameOf(dtypeOf(indices))));
}

} // namespace

Value Builder::reshape(Value x, const Shape& shape) {
  if (countOf(x) != product(shape))
    requireEqual(countOf(x), product(shape),
                 format("a tensor of shape {} cannot take the shape {}", toString(shapeOf(x)),
                        toString(shape)));
  if (auto inner = x.getDefiningOp<ReshapeOp>(); inner && shapeOf(x) != shape)
    x = inner.getInput();
  return shapeOf(x) == shape ? x : create<ReshapeOp>(dtypeOf(x), shape, x);
}

Value Builder::transpose(Value x, const Axes& order) {
  Shape shape = shapeOf(x);
  if (!isPermutation(order, shape.size()))
    throw Error(format("{} is not an order of the axes of {}", toString(order), toString(shape)));
  if (auto inner = x.getDefiningOp<TransposeOp>())
    return transpose(inner.getInput(), pick(inner.getOrder().vec(), order));
  Axes moved = order;
  std::erase_if(moved, [&](int64_t axis) { return shape[axis] == 1; });
  if (llvm::is_sorted(moved))
    return reshape(x, pick(shape, order));
  return create<TransposeOp>(dtypeOf(x), pick(shape, order), x, order);
}

Value Builder::slice(Value x, const Shape& starts, const Dims& steps, const Shape& shape) {
  if (shape == shapeOf(x) && starts == Shape(shape.size(), 0) && steps == Dims(shape.size(), 1))
    return x;
  return create<SliceOp>(dtypeOf(x), shape, x, starts, steps);
}

Value Builder::slice(Value x, int64_t axis, const Size& start, const Size& length) {
  Shape shape = shapeOf(x), starts(shape.size(), 0);
  starts[axis] = start;
  shape[axis] = length;
  return slice(x, starts, Dims(shape.size(), 1), shape);
}

Value Builder::item(Value x, const Size& at) {
  Shape shape = shapeOf(x);
  return reshape(slice(x, 0, at, 1), {shape.begin() + 1, shape.end()});
}

Value Builder::withRank(Value x, size_t rank) {
  return rankOf(x) >= rank ? x : reshape(x, join(Shape(rank - rankOf(x), 1), shapeOf(x)));
}

Value Builder::concat(ArrayRef<Value> inputs, int64_t axis) {
  Shape shape = shapeOf(inputs[0]);
  shape[axis] = 0;
  llvm::SmallVector<Value> parts;
  for (Value input : inputs) {
    Shape part = shapeOf(input);
    std::string problem =
        format("{} {} and {} {} cannot be joined along axis {}", nameOf(dtypeOf(inputs[0])),
               toString(shapeOf(inputs[0])), nameOf(dtypeOf(input)), toString(part), axis);
    if (part.size() != shape.size() || dtypeOf(input) != dtypeOf(inputs[0]))
      throw Error(problem);
    if (part[axis] == 0)
      continue;
    for (int64_t other : otherAxes({axis}, shape.size()))
      shape[other] = parts.empty() ? part[other] : requireEqual(shape[other], part[other], problem);
    shape[axis] += part[axis];
    parts.push_back(input);
  }
  if (parts.size() < 2)
    return parts.empty() ? inputs[0] : parts[0];
  return create<ConcatOp>(dtypeOf(parts[0]), shape, parts, axis);
}

Value Builder::pad(Value x, Value fill, const Shape& before, const Shape& after) {
  Shape shape = shapeOf(x);
  for (size_t axis = 0; axis < shape.size(); ++axis)
    if (before[axis] + after[axis] != 0)
      shape[axis] = abbreviate(shape[axis] + before[axis] + after[axis]);
  if (shape == shapeOf(x))
    return x;
  return create<PadOp>(dtypeOf(x), shape, x, reshape(convert(fill, dtypeOf(x)), {}), before);
}

Value Builder::gather(Value x, Value indices, int64_t axis) {
  checkIndices(indices);
  Shape shape = shapeOf(x);
  shape[axis] = 1;
  shape = broadcastShapes(shape, shapeOf(indices));
  // Elsewhere an index out of range reads element 0 and reports it; here there is none to read.
  requireAtLeast(sizeOf(x, axis), min(product(shape), 1), "it picks from an axis of size 0");
  Shape source = shape;
  source[axis] = sizeOf(x, axis);
  x = conformed(x, source);
  return create<GatherOp>(dtypeOf(x), shape, x, conformed(indices, shape), axis);
}

Value Builder::scatter(Value x, Value indices, Value updates, int64_t axis, std::optional<Fn> fn) {
  checkIndices(indices);
  std::string problem =
      format("updates of {} {} at indices of shape {} do not fit {} {}", nameOf(dtypeOf(updates)),
             toString(shapeOf(updates)), toString(shapeOf(indices)), nameOf(dtypeOf(x)),
             toString(shapeOf(x)));
  if (rankOf(indices) != rankOf(x) || rankOf(updates) != rankOf(x) ||
      dtypeOf(updates) != dtypeOf(x))
    throw Error(problem);
  Shape visited = shapeOf(x);
  visited[axis] = requireEqual(sizeOf(indices, axis), sizeOf(updates, axis), problem);
  for (int64_t other : otherAxes({axis}, rankOf(x)))
    for (Value operand : {indices, updates})
      if (sizeOf(operand, other) != 1)
        requireEqual(sizeOf(operand, other), visited[other], problem);
  requireAtLeast(sizeOf(x, axis), min(product(visited), 1), "it writes to an axis of size 0");
  if (product(visited) == 0)
    return x;
  return create<ScatterOp>(dtypeOf(x), shapeOf(x), x, indices, updates, axis,
                           fn ? FnAttr::get(builder_.getContext(), *fn) : nullptr);
}

Value Builder::top(Value x, int64_t axis, const Size& count, bool largest) {
  std::string problem = format("it cannot pick {} of {} elements", toString(Shape{count}),
                               toString(Shape{sizeOf(x, axis)}));
  requireAtLeast(count, 0, problem);
  requireAtLeast(sizeOf(x, axis), count, problem);
  Shape shape = shapeOf(x);
  shape[axis] = count;
  return create<TopOp>(DType::I64, shape, x, axis, largest);
}

Values Builder::custom(int64_t function, const std::string& settings, const Values& inputs,
                       const std::vector<TensorInfo>& due) {
  if (due.empty())
    throw Error("it has no outputs");
  Dims types, ranks;
  Shape sizes, ends{0};
  for (const TensorInfo& output : due) {
    if (byteWidth(output.type) != byteWidth(due[0].type))
      throw Error("the outputs of a custom operator must have elements of one size",
                  "cut the graph around it, with --outputs and --inputs");
    types.push_back(static_cast<int64_t>(output.type));
    ranks.push_back(output.shape.size());
    llvm::append_range(sizes, output.shape);
    ends.push_back(ends.back() + product(output.shape));
  }
  Values operands;
  for (Value x : inputs)
    operands.push_back(x ? x : constant(Tensor(DType::F32, {0})));
  Value all = create<CustomOp>(due[0].type, {ends.back()}, operands, function, settings, types,
                               ranks, sizes);
  Values results;
  for (auto [at, output] : llvm::enumerate(due)) {
    Value part = reshape(slice(all, 0, ends[at], product(output.shape)), output.shape);
    results.push_back(output.type == due[0].type ? part : bitcast(part, output.type));
  }
  return results;
}

Value Builder::take(Value x, Value indices, int64_t axis) {
  Shape shape = shapeOf(x);
  Shape result = join(join({shape.begin(), shape.begin() + axis}, shapeOf(indices)),
                      Shape(shape.begin() + axis + 1, shape.end()));
  if (auto progression = asProgression(indices, shape[axis])) {
    Shape starts(shape.size(), 0);
    Dims steps(shape.size(), 1);
    std::tie(starts[axis], steps[axis]) = *progression;
    shape[axis] = countOf(indices);
    return reshape(slice(x, starts, steps, shape), result);
  }
  Shape line(shape.size(), 1);
  line[axis] = countOf(indices);
  return reshape(gather(x, reshape(indices, line), axis), result);
}

} // namespace wherry::graph
