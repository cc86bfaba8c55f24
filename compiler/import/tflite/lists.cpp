// TensorFlow's lists of tensors, in which Keras's recurrent layers collect their steps. A list is
// the stack of its items. Until it has one it is blank, with the shape [length, 0], because the
// file seldom gives all of an item's sizes.
#include "compiler/import/tflite/operators.h"
#include "compiler/import/tflite/settings.h"

namespace wherry::tflite_import {
namespace {

Expr blankList(const Node& node, const Size& length) {
  return {node.g, node.g.broadcast(node.g.scalar(DType::F32, 0), {length, 0})};
}

Expr listInput(const Node& node) {
  if (!node.declared(0).isList())
    throw Error("input 0 must be a list", kDamaged);
  return node.input(0);
}

Size lengthInput(const Node& node, size_t at) {
  Shape length = node.counts(at);
  checkLength("its length", length.size(), 1);
  return length[0];
}

/// An item that was never written is zeros, of the shape that input `at` gives.
Expr readable(const Node& node, size_t at, size_t result = 0) {
  Expr list = listInput(node);
  if (!isBlankList(list))
    return list;
  if (node.input(at).rank() != 1)
    throw Error("it reads a list whose items have no known shape", "write to the list first");
  return list.like(node.g.scalar(node.result(result).type(), 0))
      .broadcast(join({list.size(0)}, node.counts(at)));
}

/// The list, with items of the shape of `item`.
Expr writable(const Node& node, const Expr& item) {
  Expr list = listInput(node);
  if (isBlankList(list))
    return item.filled(join({list.size(0)}, item.shape()), 0);
  if (list.rank() != item.rank() + 1)
    throw Error(format("an item of shape {} does not fit a list of {}", toString(item.shape()),
                       toString(list.shape(1))));
  for (int64_t axis = 1; axis < list.rank(); ++axis) {
    // A size that depends on data is 0 until the first item comes.
    Size had = list.size(axis), size = item.size(axis - 1);
    if (had != size)
      node.g.requireAtLeast(0, min(had, max(had - size, size - had)),
                            "the items of a list must have one shape");
    list = list.fitted(axis, size);
  }
  return list;
}

Value importSetItem(Node& node) {
  Expr item = node.input(2), list = writable(node, item), index = node.indices(1).reshape({});
  if (Settings(node.op).number("resize_if_index_out_of_bounds", 0) != 0)
    list = list.fitted(0, node.g.abbreviate(max(list.size(0), measureCount(index + 1))));
  return list.scatter(index.along(0, list.rank()), item.unsqueeze(0), 0);
}

Value importFromTensor(Node& node) {
  normalizeAxis(0, node.input(0).rank());
  return node.input(0);
}

Results importPopBack(Node& node) {
  Expr list = readable(node, 1, 1);
  node.g.requireAtLeast(list.size(0), 1, "its list is empty");
  Size last = node.g.abbreviate(max(list.size(0) - 1, 0));
  return Values{list.slice(0, 0, last), list.at(0, last)};
}

} // namespace

bool isBlankList(const Expr& list) { return list.rank() == 2 && list.size(1) == 0; }

Operators listOperators() {
  return custom({
      {"FlexEmptyTensorList", [](Node& node) { return blankList(node, 0); }},
      {"FlexTensorListFromTensor", importFromTensor},
      {"FlexTensorListGather",
       [](Node& node) { return readable(node, 2).take(node.indices(1), 0); }},
      {"FlexTensorListGetItem",
       [](Node& node) { return readable(node, 2).take(node.indices(1).reshape({}), 0); }},
      {"FlexTensorListLength",
       [](Node& node) { return node.g.size(listInput(node).size(0), DType::I32); }},
      {"FlexTensorListPopBack", importPopBack},
      {"FlexTensorListPushBack",
       [](Node& node) {
         return concat({writable(node, node.input(1)), node.input(1).unsqueeze(0)}, 0);
       }},
      {"FlexTensorListReserve", [](Node& node) { return blankList(node, lengthInput(node, 1)); }},
      {"FlexTensorListResize",
       [](Node& node) { return listInput(node).fitted(0, lengthInput(node, 1)); }},
      {"FlexTensorListSetItem", importSetItem},
      {"FlexTensorListStack", [](Node& node) { return readable(node, 1); }},
  });
}

} // namespace wherry::tflite_import
