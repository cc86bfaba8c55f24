#include "compiler/handwritten/lower.h"

#include "compiler/emit/emitter.h"
#include "compiler/emit/functions.h"
#include "compiler/import/mlir/buffers.h"
#include "compiler/import/mlir/scalars.h"

#include <mlir/Dialect/Vector/IR/VectorOps.h>
#include <mlir/IR/TypeUtilities.h>

namespace wherry::mlir_import {
namespace {

namespace arith = mlir::arith;
namespace LLVM = mlir::LLVM;
using mlir::VectorType;
using mlir::func::FuncOp;

constexpr const char* kRewrite = "write it with the operations that docs/mlir.md lists";

constexpr const char* kPipeline =
    "scf-forall-to-for, func.func(lower-vector-mask, lower-vector-multi-reduction),"
    "convert-vector-to-scf{full-unroll}, memref-expand, expand-strided-metadata, lower-affine,"
    "convert-scf-to-cf, convert-vector-to-llvm{enable-x86vector}, convert-math-to-llvm,"
    "finalize-memref-to-llvm, convert-index-to-llvm, convert-arith-to-llvm, convert-func-to-llvm,"
    "convert-cf-to-llvm, convert-ub-to-llvm, reconcile-unrealized-casts";

/// The operation of the math dialect that `op` is, or that the llvm dialect has another name for.
std::string mathName(Operation* op) {
  StringRef name = nameOf(op);
  if (!name.consume_front("llvm.intr."))
    return name.str();
  return "math." + (name == "pow" ? "powf" : name == "powi" ? "fpowi" : name.str());
}

/// A scalar, or a vector of any shape, as the emitter holds it.
Vector toRegister(Emitter& k, Value x) {
  auto& builder = k.builder();
  DType type = elementsOf(x.getType());
  auto vector = dyn_cast<VectorType>(x.getType());
  if (vector && vector.getNumElements() == 1)
    x = mlir::vector::ExtractOp::create(builder, x, Dims(vector.getRank(), 0));
  else if (vector)
    x = builder.createOrFold<mlir::vector::ShapeCastOp>(
        VectorType::get(vector.getNumElements(), vector.getElementType()), x);
  if (computeType(type) != type)
    x = arith::ExtFOp::create(builder, vectorType(k, DType::F32, Vector(k, x, type).lanes()), x);
  return {k, x, computeType(type)};
}

Value fromRegister(Emitter& k, Vector x, mlir::Type type) {
  auto& builder = k.builder();
  auto vector = dyn_cast<VectorType>(type);
  Value value = x.value();
  if (mlir::Type element = mlir::getElementTypeOrSelf(type); element.isF16() || element.isBF16())
    value = arith::TruncFOp::create(
        builder, x.lanes() == 1 ? element : VectorType::get(x.lanes(), element), value);
  if (vector && x.lanes() == 1)
    return mlir::vector::BroadcastOp::create(builder, type, value);
  return vector ? builder.createOrFold<mlir::vector::ShapeCastOp>(vector, value) : value;
}

/// A function that does what `op` does, with the code that a graph's kernel would have for it.
FuncOp emitMath(mlir::ModuleOp module, Operation* op, const std::string& name,
                const Processor& processor) {
  mlir::Type type = op->getResult(0).getType();
  auto vector = dyn_cast<VectorType>(type);
  if ((vector && vector.isScalable()) || mlir::getElementTypeOrSelf(type).isIndex())
    throw Error(format("Wherry has no code for it on a {}", textOf(type)),
                "use integers or floats, in vectors of a fixed size");
  int lanes = vector ? vector.getNumElements() : 1;
  SymbolSlots none;
  Emitter k(module, name, processor, none);
  mlir::Block formula;
  Builder g(op->getContext(), &formula);
  llvm::DenseMap<Value, Vector> registers;
  Values operands;
  for (mlir::Type given : op->getOperandTypes()) {
    operands.push_back(formula.addArgument(
        graph::tensorType(op->getContext(), elementsOf(given), {}), op->getLoc()));
    Vector x = toRegister(k, k.addArgument(given));
    registers[operands.back()] = x.lanes() == lanes ? x : x.broadcast(lanes);
  }
  Value result = applyScalar(g, mathName(op), op, operands);
  for (Operation& step : formula) {
    Vectors inputs;
    for (Value input : step.getOperands())
      inputs.push_back(registers.at(input));
    const Tensor* constant = graph::constantOf(step.getResult(0));
    registers[step.getResult(0)] =
        constant ? constantVector(k, constant->converted(computeType(constant->type())), lanes)
                 : wherry::apply(cast<graph::MapOp>(step), inputs);
  }
  FuncOp function = k.finish(fromRegister(k, registers.at(result), type));
  function->removeAttr("no_inline");
  // It has no use for the wherry_call.
  std::ignore = function.eraseArgument(0);
  return function;
}

/// There is no libm to call.
void replaceMath(mlir::ModuleOp module, const Processor& processor) {
  std::map<std::string, FuncOp> made;
  for (Operation* op : operationsIn(module)) {
    if (!needsLibrary(mathName(op)))
      continue;
    std::string key = mathName(op);
    for (mlir::Type type : op->getOperandTypes())
      key += textOf(type);
    try {
      if (!made.contains(key))
        made[key] = emitMath(module, op, format("kernel.math{}", made.size()), processor);
    } catch (const Error& error) {
      refuse(op, error.what(), error.hint());
    }
    mlir::ImplicitLocOpBuilder builder(op->getLoc(), op);
    op->replaceAllUsesWith(mlir::func::CallOp::create(builder, made[key], op->getOperands()));
    op->erase();
  }
}

/// Keeps the file's names apart from the module's own, and has the back end optimise for speed.
void renameDefinitions(mlir::ModuleOp module) {
  mlir::SymbolTable symbols(module);
  for (auto symbol : module.getOps<mlir::SymbolOpInterface>()) {
    auto function = dyn_cast<Function>(*symbol);
    std::string name = (function ? "kernel_" : "constant_") + symbol.getName().str();
    while (symbols.lookup(name))
      name += '_';
    symbol->removeAttr("llvm.emit_c_interface");
    if ((!function || !function.isExternal()) && failed(symbols.rename(symbol, name)))
      refuse(symbol, "its uses cannot be found", kRewrite);
  }
}

void resolveCalls(mlir::ModuleOp module) {
  mlir::SymbolTable symbols(module);
  for (Operation* op : operationsIn(module)) {
    auto call = dyn_cast<LLVM::CallOp>(op);
    if (call && !call.getCallee())
      refuse(op, "the stack of a call through a pointer has no bound", "call the function by name");
    auto callee = call ? symbols.lookup<Function>(*call.getCallee()) : nullptr;
    if (!callee || !callee.isExternal())
      continue;
    if (!callee.getName().starts_with("llvm."))
      refuse(op,
             format("it needs the function {}, and a module links to no library",
                    quote(callee.getName())),
             "define the function in this file, or do without it: the math dialect needs no libm, "
             "and memref.alloc no malloc");
    mlir::ImplicitLocOpBuilder builder(op->getLoc(), op);
    op->replaceAllUsesWith(LLVM::CallIntrinsicOp::create(
        builder, op->getResultTypes(), callee.getNameAttr(), call.getArgOperands(), {}));
    op->erase();
  }
}

} // namespace

void lowerFunctions(mlir::ModuleOp module, const Target& target) {
  renameDefinitions(module);
  expandCopies(module);
  replaceMath(module, target.processor);
  runPasses(module, kPipeline, kRewrite);
  std::vector<Operation*> operations = operationsIn(module);
  // A cast is left over only because of something else that is.
  std::ranges::stable_partition(
      operations, [](Operation* op) { return !isa<mlir::UnrealizedConversionCastOp>(op); });
  for (Operation* op : llvm::drop_begin(operations))
    if (!isa<LLVM::LLVMDialect>(op->getDialect()))
      refuse(op, "Wherry cannot lower this operation", kRewrite);
  resolveCalls(module);
}

} // namespace wherry::mlir_import
