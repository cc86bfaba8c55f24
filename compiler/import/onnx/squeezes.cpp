#include "compiler/import/onnx/squeezes.h"

#include "compiler/import/common/arrays.h"

#include <onnx/onnx-ml.pb.h>

namespace wherry::onnx_import {

using namespace graph;

namespace {

constexpr std::string_view kElementwise[] = {
    "Abs",   "Add",     "And",      "Cast",  "Ceil",    "Clip", "Div", "Equal", "Exp",
    "Floor", "Greater", "Identity", "Less",  "Log",     "Max",  "Min", "Mul",   "Neg",
    "Not",   "Or",      "Relu",     "Round", "Sigmoid", "Sqrt", "Sub", "Where"};

} // namespace

Shape passDoubts(Builder& g, const onnx::NodeProto& node, const Values& inputs,
                 const std::vector<Shape>& doubts) {
  const std::string& op = node.op_type();
  Value second = inputs.size() > 1 ? inputs[1] : nullptr;
  auto isEmpty = [](const onnx::AttributeProto& axes) { return axes.ints().empty(); };
  if (op == "Squeeze" && llvm::all_of(node.attribute(), isEmpty) && !inputs.empty() && inputs[0] &&
      (!second || countOf(second) == 0)) {
    Shape sizes = shapeOf(inputs[0]);
    std::erase_if(sizes, [](const Size& size) { return size.isConstant(); });
    return sizes;
  }
  auto doubted = llvm::find_if(doubts, [](const Shape& sizes) { return !sizes.empty(); });
  if (doubted == doubts.end())
    return {};
  size_t first = doubted - doubts.begin();
  // A size of 0 would be copied from the input's axis of that number.
  const Tensor* shape = op == "Reshape" && second ? constantOf(second) : nullptr;
  if (op == "Size" || (shape && !llvm::is_contained(shape->toDoubles(), 0.0)))
    return {};
  auto goesAlong = [&](size_t at) {
    return !inputs[at] || rankOf(inputs[at]) == 0 ||
           (doubts[at] == *doubted && shapeOf(inputs[at]) == shapeOf(inputs[first]));
  };
  if ((op == "Gather" && first == 1) ||
      (llvm::is_contained(kElementwise, op) && llvm::all_of(llvm::seq(inputs.size()), goesAlong)))
    return *doubted;
  for (const Shape& sizes : doubts)
    requireNotOne(g, sizes);
  return {};
}

} // namespace wherry::onnx_import
