// Registers the dialect, and holds the syntax that ops.td cannot express.
#include "base/error.h"
#include "compiler/graph/ops.h"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/IR/DialectImplementation.h>

namespace wherry {

// NOLINTNEXTLINE(misc-use-anonymous-namespace): MLIR finds it by argument-dependent lookup.
static llvm::hash_code hash_value(const Shape& shape) {
  llvm::hash_code hash = 0;
  for (const Size& size : shape)
    hash = size.isConstant() ? llvm::hash_combine(hash, size.constant())
                             : llvm::hash_combine(hash, size.text());
  return hash;
}

} // namespace wherry

#include "graph_dialect.cpp.inc"
#include "graph_enums.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "graph_attributes.cpp.inc"
#define GET_OP_CLASSES
#include "graph_ops.cpp.inc"

namespace wherry::graph {

using Delimiter = mlir::AsmParser::Delimiter;

void GraphDialect::initialize() {
  addAttributes<SizesAttr, PlaceAttr>();
  addOperations<
#define GET_OP_LIST
#include "graph_ops.cpp.inc"
      >();
}

// <1, "2*seq">
mlir::Attribute SizesAttr::parse(mlir::AsmParser& parser, mlir::Type) {
  Shape sizes;
  auto parseSize = [&]() -> mlir::ParseResult {
    std::string text;
    int64_t value = 0;
    if (parser.parseOptionalString(&text) && parser.parseInteger(value))
      return mlir::failure();
    try {
      sizes.push_back(text.empty() ? value : Size::parse(text));
    } catch (const Error& error) {
      return parser.emitError(parser.getCurrentLocation(), error.what());
    }
    return mlir::success();
  };
  if (parser.parseCommaSeparatedList(Delimiter::LessGreater, parseSize))
    return {};
  return get(parser.getContext(), sizes);
}

void SizesAttr::print(mlir::AsmPrinter& printer) const {
  printer << "<";
  llvm::interleaveComma(getValue(), printer, [&](const Size& size) {
    if (size.isConstant())
      printer << size.constant();
    else
      printer.printString(size.text());
  });
  printer << ">";
}

// `graph.constant [1.0, 2.0] : type`. A large one is written `elided`, and is read back as zeros.
mlir::ParseResult ConstantOp::parse(mlir::OpAsmParser& parser, mlir::OperationState& state) {
  llvm::SmallVector<mlir::Attribute> elements;
  bool elided = !parser.parseOptionalKeyword("elided");
  mlir::RankedTensorType type;
  auto parseElement = [&] { return parser.parseAttribute(elements.emplace_back()); };
  if ((!elided && parser.parseCommaSeparatedList(Delimiter::Square, parseElement)) ||
      parser.parseOptionalAttrDict(state.attributes) || parser.parseColonType(type))
    return mlir::failure();
  if (!type.hasStaticShape() || (!elided && type.getNumElements() != elements.size()))
    return parser.emitError(parser.getNameLoc(), "the elements do not fill the type");

  mlir::Block holder;
  Tensor tensor(dtypeOf(holder.addArgument(type, state.location)), type.getShape().vec());
  for (auto [at, element] : llvm::enumerate(elements)) {
    if (auto number = dyn_cast<mlir::FloatAttr>(element))
      tensor.setDouble(at, number.getValueAsDouble());
    else if (auto integer = dyn_cast<mlir::IntegerAttr>(element))
      tensor.setInteger(at, integer.getInt());
    else
      return parser.emitError(parser.getNameLoc(), "an element is not a number");
  }
  state.addTypes(type);
  state.addAttribute(
      "weight", parser.getBuilder().getI64IntegerAttr(weightsOf(parser.getContext()).add(tensor)));
  return mlir::success();
}

void ConstantOp::print(mlir::OpAsmPrinter& printer) {
  const Tensor& tensor = *constantOf(getResult());
  if (tensor.count() > WeightTable::kSmall) {
    printer << " elided";
  } else {
    printer << " [";
    llvm::interleaveComma(llvm::seq(tensor.count()), printer, [&](int64_t at) {
      if (!isFloat(tensor.type()))
        printer << tensor.getInteger(at);
      else
        printer.printAttributeWithoutType(
            mlir::Builder(getContext()).getF64FloatAttr(tensor.getDouble(at)));
    });
    printer << "]";
  }
  printer.printOptionalAttrDict((*this)->getAttrs(), {"weight"});
  printer << " : " << getType();
}

} // namespace wherry::graph
