#include "compiler/import/mlir/signature.h"

#include "compiler/import/common/input_shapes.h"

#include <wherry/abi.h>

#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/IR/TypeUtilities.h>

namespace wherry::mlir_import {
namespace {

using mlir::DictionaryAttr;
using mlir::ShapedType;
using Dimensions = std::vector<DeclaredInput::Dimension>;

constexpr size_t kMaxSizeText = 200;

/// An argument or a result, as it is written.
struct Declaration {
  Port port;
  /// Each `?` is its entry in wherry.sizes, or else empty. Nothing if there is no rank.
  std::optional<Dimensions> dimensions;
};

void checkPassable(mlir::Type type, bool onTensors) {
  auto memref = dyn_cast<mlir::MemRefType>(type);
  auto vector = dyn_cast<mlir::VectorType>(type);
  bool isDense = memref && memref.getLayout().isIdentity() && !memref.getMemorySpace();
  bool isRegister = vector && vector.getRank() == 1 && !vector.isScalable() &&
                    !vector.getElementType().isInteger(1);
  if (isa<mlir::LLVM::LLVMPointerType>(type))
    throw Error("a pointer does not say what it points to",
                "add an attribute such as {wherry.type = memref<4xf32>} to the argument");
  if (onTensors && isa<mlir::BaseMemRefType, mlir::VectorType>(type))
    throw Error(format("a function on tensors cannot also have a {}", textOf(type)),
                "use tensors alone, or memrefs alone");
  if (isa<mlir::BaseMemRefType, mlir::VectorType>(type) && !isDense && !isRegister)
    throw Error(format("a caller cannot pass a {}", textOf(type)),
                "use a ranked memref with the default layout and memory space");
  if (auto shaped = dyn_cast<ShapedType>(type); shaped && shaped.hasRank()) {
    Dims known = shaped.getShape().vec();
    std::erase(known, ShapedType::kDynamic);
    checkedByteSize(elementsOf(type), known);
    if (shaped.getRank() > WHERRY_MAX_RANK)
      throw Error(format("it has more than {} axes, which is the limit", WHERRY_MAX_RANK),
                  "merge some of them");
  }
}

Dimensions dimensionsOf(ShapedType type, mlir::Attribute mark) {
  auto names = llvm::dyn_cast_if_present<mlir::ArrayAttr>(mark);
  if (mark && (!names || names.size() != type.getNumDynamicDims() ||
               !llvm::all_of(names, llvm::IsaPred<mlir::StringAttr>)))
    throw Error(format("{} must have one string for each ? of {}", kSizesMark, textOf(type)),
                R"(write it as in tensor<?x3x?xf32> {wherry.sizes = ["batch", "length"]})");
  Dimensions dimensions;
  size_t next = 0;
  for (int64_t size : type.getShape())
    if (ShapedType::isStatic(size))
      dimensions.emplace_back(size);
    else
      dimensions.emplace_back(names ? cast<mlir::StringAttr>(names[next++]).str() : "");
  return dimensions;
}

Declaration declare(Function entry, mlir::Type type, DictionaryAttr marks, std::string name) {
  marks = marks ? marks : DictionaryAttr::get(entry.getContext());
  if (auto given = marks.getAs<mlir::StringAttr>(kNameMark); given && !given.empty())
    name = given.str();
  if (auto pointee = marks.getAs<mlir::TypeAttr>(kTypeMark);
      pointee && isa<mlir::LLVM::LLVMPointerType>(type) &&
      isa<mlir::MemRefType>(pointee.getValue()))
    type = pointee.getValue();
  try {
    checkPassable(type, isOnTensors(entry));
    bool isBuffer = isa<mlir::MemRefType>(type);
    Port port{{name, elementsOf(type)},
              !isBuffer || marks.contains(kInputMark),
              isBuffer && marks.contains(kOutputMark)};
    auto shaped = dyn_cast<ShapedType>(type);
    if (shaped && !shaped.hasRank())
      return {port};
    return {port, shaped ? dimensionsOf(shaped, marks.get(kSizesMark)) : Dimensions()};
  } catch (const Error& error) {
    refuse(entry, format("{}: {}", quote(name), error.what()), error.hint());
  }
}

/// The shape of an output, whose free sizes are formulas in those of the inputs.
Shape outputShape(Function entry, const Declaration& output,
                  const std::map<std::string, Size>& named) {
  Shape shape;
  try {
    for (const DeclaredInput::Dimension& dimension : *output.dimensions) {
      const auto* formula = std::get_if<std::string>(&dimension);
      if (formula && (formula->empty() || formula->size() > kMaxSizeText))
        throw Error("nothing says what its ? sizes are");
      shape.push_back(!formula ? std::get<int64_t>(dimension)
                               : Size::parse(*formula).substitute([&](const Size::Atom& symbol) {
                                   if (!named.contains(symbol.name))
                                     throw Error(format("no input has a size {}", symbol.name));
                                   return named.at(symbol.name);
                                 }));
    }
  } catch (const Error& error) {
    refuse(entry, format("the output {}: {}", quote(output.port.name), error.what()),
           R"(name an input's sizes with {wherry.sizes = ["n"]}, and give the output's in those )"
           R"(terms: {wherry.sizes = ["2*n"]})");
  }
  return shape;
}

} // namespace

DType elementsOf(mlir::Type type) {
  mlir::Type element = mlir::getElementTypeOrSelf(type);
  if (element.isIndex())
    return DType::I64;
  if (element.isInteger(1))
    return DType::Bool;
  std::optional<DType> found;
  if (element.isBF16())
    found = DType::BF16;
  else if (element.isF16() || element.isF32() || element.isF64())
    found = dtypeNamed(format("float{}", element.getIntOrFloatBitWidth()));
  else if (element.isInteger())
    found = dtypeNamed(
        format("{}int{}", element.isUnsignedInteger() ? "u" : "", element.getIntOrFloatBitWidth()));
  if (!found)
    throw Error(format("Wherry has no elements of type {}", textOf(element)),
                "use i1, integers of 8, 16, 32 or 64 bits, index, f16, bf16, f32 or f64");
  return *found;
}

bool isOnTensors(Function function) {
  return llvm::any_of(function.getArgumentTypes(), llvm::IsaPred<mlir::TensorType>) ||
         llvm::any_of(function.getResultTypes(), llvm::IsaPred<mlir::TensorType>);
}

Signature::Signature(Function entry, const ImportOptions& options) {
  std::vector<Declaration> written;
  std::vector<DeclaredInput> declared;
  for (auto [at, type] : llvm::enumerate(entry.getArgumentTypes())) {
    written.push_back(declare(entry, type, entry.getArgAttrDict(at), format("arg{}", at)));
    if (written.back().port.isInput)
      declared.push_back({written.back().port.name, written.back().dimensions});
  }

  std::vector<Shape> shapes = resolveInputShapes(declared, options);
  std::map<std::string, Size> named;
  for (auto [input, shape] : llvm::zip(declared, shapes))
    for (auto [axis, dimension] : llvm::enumerate(input.shape.value_or(Dimensions())))
      if (const auto* name = std::get_if<std::string>(&dimension))
        named[name->empty() ? format("{}_{}", input.name, axis) : *name] = shape[axis];
  size_t next = 0;
  for (const Declaration& argument : written) {
    Port& port = arguments.emplace_back(argument.port);
    port.shape = port.isInput ? shapes[next++] : outputShape(entry, argument, named);
    if (port.isInput && !options.frozen.contains(port.name))
      inputs.push_back(port);
  }

  for (auto [at, type] : llvm::enumerate(entry.getResultTypes())) {
    Declaration result = declare(entry, type, entry.getResultAttrDict(at),
                                 entry.getNumResults() == 1 ? "result" : format("result{}", at));
    auto shaped = dyn_cast<ShapedType>(type);
    if (shaped && shaped.hasStaticShape())
      result.port.shape = outputShape(entry, result, named);
    else if (shaped && !isOnTensors(entry))
      refuse(entry, format("it returns a {}, whose size a caller cannot know", textOf(type)),
             "make that an argument, with {wherry.output, wherry.sizes = [...]}");
    results.push_back({result.port, /*isInput=*/false, /*isOutput=*/true});
  }

  std::set<std::string> inputNames, outputNames;
  for (const Port& port : llvm::concat<const Port>(arguments, results))
    if ((port.isInput && !inputNames.insert(port.name).second) ||
        (port.isOutput && !outputNames.insert(port.name).second))
      refuse(entry, format("two inputs or two outputs are named {}", quote(port.name)),
             "give each a wherry.name of its own");
  if (outputNames.empty())
    refuse(entry, format("{} has no outputs", quote(entry.getName())),
           "return a value, or write to a memref argument");
}

} // namespace wherry::mlir_import
