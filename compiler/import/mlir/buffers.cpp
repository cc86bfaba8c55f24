#include "compiler/import/mlir/buffers.h"

#include <wherry/abi.h>

#include <llvm/ADT/SetVector.h>
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/Dialect/MemRef/IR/MemRef.h>
#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/IR/Matchers.h>

namespace wherry::mlir_import {
namespace {

namespace arith = mlir::arith;
namespace memref = mlir::memref;

/// A smaller memref.alloca stays on the stack, where LLVM may keep it in registers.
constexpr int64_t kMaxStackBytes = 256;
constexpr int kMaxSizeSteps = 64;

bool isBuffer(Value value) {
  return isa<mlir::BaseMemRefType, mlir::LLVM::LLVMPointerType>(value.getType());
}

/// What may happen to a buffer, through any view of it.
struct Access {
  Operation *read = nullptr, *write = nullptr;
  Operation* handOver = nullptr; ///< Gives it to another block, or stores it.
  Operation* unknown = nullptr;  ///< Takes its address where it cannot be followed.
};

/// The buffers that `op` may make out of one of its operands.
std::vector<Value> buffersFrom(Operation* op) {
  std::vector<Value> values;
  for (mlir::Block* next : op->getSuccessors())
    llvm::append_range(values, next->getArguments());
  if (op->hasTrait<mlir::OpTrait::IsTerminator>() && !isa<Function>(op->getParentOp()))
    op = op->getParentOp();
  llvm::append_range(values, op->getResults());
  for (mlir::Region& region : op->getRegions())
    llvm::append_range(values, region.getArguments());
  std::erase_if(values, std::not_fn(isBuffer));
  return values;
}

Access accessOf(Value buffer) {
  Access access;
  llvm::SetVector<Value> views;
  views.insert(buffer);
  for (size_t next = 0; next < views.size(); ++next) {
    Value view = views[next];
    for (Operation* user : view.getUsers()) {
      bool isTerminator = user->hasTrait<mlir::OpTrait::IsTerminator>();
      bool reads =
          mlir::hasEffect<mlir::MemoryEffects::Read>(user, view) || isa<mlir::func::ReturnOp>(user);
      bool writes = mlir::hasEffect<mlir::MemoryEffects::Write>(user, view);
      access.read = reads ? user : access.read;
      access.write = writes ? user : access.write;
      if (isTerminator || (isa<memref::StoreOp>(user) && !writes))
        access.handOver = user;
      std::vector<Value> made = buffersFrom(user);
      if (!reads && !writes && !made.empty() && !isa<mlir::CallOpInterface>(user))
        views.insert_range(made);
      else if (!reads && !writes &&
               !isa<memref::DimOp, memref::RankOp, memref::DeallocOp, memref::PrefetchOp>(user))
        access.unknown = user;
    }
  }
  return access;
}

/// A size that is sums and products of constants and of the sizes of arguments.
std::optional<Size> plannedSize(Value value, const Signature& signature, int& steps) {
  if (llvm::APInt constant; mlir::matchPattern(value, mlir::m_ConstantInt(&constant)))
    return constant.getSExtValue();
  Operation* op = value.getDefiningOp();
  if (auto dim = llvm::dyn_cast_if_present<memref::DimOp>(op)) {
    auto argument = dyn_cast<mlir::BlockArgument>(dim.getSource());
    if (!argument || argument.getOwner() != &op->getParentOfType<Function>().front() ||
        argument.getArgNumber() >= signature.arguments.size())
      return std::nullopt;
    const Shape& shape = signature.arguments[argument.getArgNumber()].shape;
    size_t axis = dim.getConstantIndex().value_or(-1);
    return axis < shape.size() ? std::optional(shape[axis]) : std::nullopt;
  }
  if (!llvm::isa_and_present<arith::AddIOp, arith::MulIOp>(op) || ++steps > kMaxSizeSteps)
    return std::nullopt;
  std::optional<Size> a = plannedSize(op->getOperand(0), signature, steps);
  std::optional<Size> b = plannedSize(op->getOperand(1), signature, steps);
  if (!a || !b)
    return std::nullopt;
  return isa<arith::AddIOp>(op) ? *a + *b : *a * *b;
}

Allocation allocationOf(Operation* op, const Signature& signature) {
  auto type = cast<mlir::MemRefType>(op->getResult(0).getType());
  auto alignment = op->getAttrOfType<mlir::IntegerAttr>("alignment");
  if (!type.getLayout().isIdentity() || type.getMemorySpace() ||
      !isa<mlir::IntegerType, mlir::IndexType, mlir::FloatType, mlir::VectorType>(
          type.getElementType()) ||
      (alignment && alignment.getInt() > WHERRY_ARENA_ALIGN))
    refuse(op, "the arena cannot hold such a memref",
           format("use numbers or vectors, the default layout and memory space, and an alignment "
                  "of at most {}",
                  WHERRY_ARENA_ALIGN));
  Allocation allocation;
  unsigned next = 0;
  for (int64_t written : type.getShape()) {
    int steps = 0;
    std::optional<Size> size = mlir::ShapedType::isStatic(written)
                                   ? written
                                   : plannedSize(op->getOperand(next++), signature, steps);
    if (!size)
      refuse(op, "a module has no heap, and this size cannot be planned before a run",
             "use sums and products of constants and of memref.dim of the arguments");
    allocation.shape.push_back(*size);
  }
  uint64_t width = mlir::DataLayout().getTypeSize(type.getElementType()).getKnownMinValue();
  allocation.bytes = product(allocation.shape) * int64_t(llvm::PowerOf2Ceil(width));
  if (allocation.bytes.isConstant() && allocation.bytes.constant() > kMaxTensorBytes)
    refuse(op, format("it is larger than {} bytes, which is the limit", kMaxTensorBytes),
           "work on a part at a time");
  return allocation;
}

} // namespace

void markAccess(mlir::ModuleOp module) {
  for (Operation* op : operationsIn(module)) {
    if (llvm::any_of(op->getResultTypes(), llvm::IsaPred<mlir::TensorType>))
      refuse(op, "a function that takes and returns no tensor cannot have tensors inside",
             "give it tensors as arguments and results, or bufferize all of it");
    if ((isa<memref::GlobalOp, mlir::LLVM::GlobalOp>(op) && !op->getAttr("constant")))
      refuse(op, "a module has no writable data of its own",
             "make the global constant, or pass it as an argument");
    if (auto global = dyn_cast<memref::GlobalOp>(op); global && global.isExternal())
      refuse(op, "it has no value, and a module links to nothing", "give it one");
  }
  runPasses(module, "convert-linalg-to-loops, lower-affine, inline, canonicalize, symbol-dce",
            "write it with scf loops");

  Function entry = entryOf(module);
  auto mark = mlir::UnitAttr::get(module.getContext());
  for (auto [at, argument] : llvm::enumerate(entry.getArguments())) {
    if (!isBuffer(argument) || entry.getArgAttr(at, kOutputMark))
      continue;
    Access access = accessOf(argument);
    auto name = entry.getArgAttrOfType<mlir::StringAttr>(at, kNameMark);
    std::string called = quote(name ? name.str() : format("arg{}", at));
    bool isMarked = bool(entry.getArgAttr(at, kInputMark));
    if (isMarked && access.write)
      refuse(access.write, format("it may write to the input {}", called),
             "mark that argument with wherry.output too");
    if (!isMarked && access.unknown)
      refuse(access.unknown, format("this hides whether {} is read or written", called),
             "mark that argument with {wherry.input}, {wherry.output} or both");
    if (access.write)
      entry.setArgAttr(at, kOutputMark, mark);
    if (access.read || !access.write)
      entry.setArgAttr(at, kInputMark, mark);
  }
}

std::vector<Allocation> hoistAllocations(Function entry, const Signature& signature) {
  std::vector<Allocation> allocations;
  for (Operation* op : operationsIn(entry->getParentOp())) {
    if (isa<memref::DeallocOp>(op)) {
      op->erase();
      continue;
    }
    if (auto stack = dyn_cast<mlir::LLVM::AllocaOp>(op);
        stack && (!mlir::matchPattern(stack.getArraySize(), mlir::m_Constant()) ||
                  op->getBlock() != &op->getParentOfType<Function>().front()))
      refuse(op, "the stack that it takes has no bound",
             "give it a constant size, and move it to the start of the function");
    if (!isa<memref::AllocOp, memref::AllocaOp>(op))
      continue;
    Function function = op->getParentOfType<Function>();
    Value buffer = op->getResult(0);
    bool repeats = op->getParentOfType<mlir::LoopLikeOpInterface>() ||
                   !function.front().findAncestorOpInBlock(*op);
    if (repeats && accessOf(buffer).handOver)
      refuse(op, "a module has no heap, and this memref may outlive its round of a loop",
             "allocate it once, before the loop");
    Allocation allocation = allocationOf(op, function == entry ? signature : Signature());
    if (isa<memref::AllocaOp>(op) && op->getNumOperands() == 0 &&
        (function != entry || allocation.bytes.constant() <= kMaxStackBytes)) {
      op->moveBefore(&function.front().front());
      continue;
    }
    if (function != entry || !isa<mlir::func::FuncOp>(entry) ||
        failed(entry.insertArgument(entry.getNumArguments(), buffer.getType(), {}, op->getLoc())))
      refuse(op, "a module has no heap, and this function has no part of the arena",
             "allocate it in a func.func that is the entry or is inlined into it");
    buffer.replaceAllUsesWith(entry.getArguments().back());
    op->erase();
    allocations.push_back(allocation);
  }
  return allocations;
}

void expandCopies(mlir::ModuleOp module) {
  for (Operation* op : operationsIn(module)) {
    auto copy = dyn_cast<memref::CopyOp>(op);
    if (!copy || !llvm::all_of(op->getOperandTypes(), llvm::IsaPred<mlir::MemRefType>))
      continue;
    auto from = cast<mlir::MemRefType>(copy.getSource().getType());
    if (from.getLayout().isIdentity() && from == copy.getTarget().getType())
      continue;
    mlir::ImplicitLocOpBuilder builder(op->getLoc(), op);
    Value zero = arith::ConstantIndexOp::create(builder, 0);
    Value one = arith::ConstantIndexOp::create(builder, 1);
    llvm::SmallVector<Value> at;
    for (int64_t axis = 0; axis < from.getRank(); ++axis) {
      Value size = memref::DimOp::create(builder, copy.getSource(), axis);
      auto loop = mlir::scf::ForOp::create(builder, zero, size, one);
      at.push_back(loop.getInductionVar());
      builder.setInsertionPointToStart(loop.getBody());
    }
    Value element = memref::LoadOp::create(builder, copy.getSource(), at);
    memref::StoreOp::create(builder, element, copy.getTarget(), at);
    op->erase();
  }
}

} // namespace wherry::mlir_import
