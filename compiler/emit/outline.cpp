#include "compiler/emit/outline.h"

#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/IR/IRMapping.h>
#include <mlir/Transforms/RegionUtils.h>

namespace wherry {
namespace {

namespace LLVM = mlir::LLVM;
using mlir::ImplicitLocOpBuilder;

/// What a loop's body takes from its function. Each is a word or an address, so a frame is an
/// array.
class Frame {
public:
  Frame(mlir::scf::ForOp loop, mlir::Type word) : word_(word) {
    llvm::SetVector<Value> used;
    mlir::getUsedValuesDefinedAbove(loop.getRegion(), used);
    used.insert(loop.getStep());
    // Each thread has its own room on the stack.
    for (Value value : used) {
      bool own =
          llvm::isa_and_present<mlir::arith::ConstantOp, LLVM::AllocaOp>(value.getDefiningOp());
      (own ? copied_ : captured_).push_back(value);
    }
  }

  Value fill(ImplicitLocOpBuilder& b, mlir::Block& entry) const {
    auto atEntry = ImplicitLocOpBuilder::atBlockBegin(b.getLoc(), &entry);
    Value count = mlir::arith::ConstantIntOp::create(atEntry, word_, captured_.size());
    Value frame =
        LLVM::AllocaOp::create(atEntry, LLVM::LLVMPointerType::get(b.getContext()), word_, count);
    for (auto [at, value] : llvm::enumerate(captured_))
      LLVM::StoreOp::create(b, value, slot(b, frame, at));
    return frame;
  }

  /// Makes `task` use its own copies.
  void read(ImplicitLocOpBuilder& b, mlir::func::FuncOp task) const {
    for (Value value : copied_) {
      mlir::IRMapping copies;
      for (Value size : value.getDefiningOp()->getOperands())
        b.clone(*size.getDefiningOp(), copies);
      mlir::replaceAllUsesInRegionWith(value, b.clone(*value.getDefiningOp(), copies)->getResult(0),
                                       task.getBody());
    }
    for (auto [at, value] : llvm::enumerate(captured_))
      mlir::replaceAllUsesInRegionWith(
          value, LLVM::LoadOp::create(b, value.getType(), slot(b, task.getArgument(0), at)),
          task.getBody());
  }

private:
  Value slot(ImplicitLocOpBuilder& b, Value frame, size_t at) const {
    return LLVM::GEPOp::create(b, frame.getType(), word_, frame,
                               ArrayRef<LLVM::GEPArg>{int32_t(at)});
  }

  mlir::Type word_;
  llvm::SmallVector<Value> copied_, captured_;
};

void emitDispatch(ImplicitLocOpBuilder& b, Value call, mlir::func::FuncOp task, Value frame,
                  Value count) {
  mlir::Type word = count.getType(), pointer = call.getType();
  auto field = [&](CallField field, mlir::Type type) -> Value {
    Value address =
        LLVM::GEPOp::create(b, pointer, word, call, ArrayRef<LLVM::GEPArg>{int32_t(field)});
    return LLVM::LoadOp::create(b, type, address);
  };
  Value zero = mlir::arith::ConstantIntOp::create(b, word, 0);
  Value one = mlir::arith::ConstantIntOp::create(b, word, 1);
  Value useful = mlir::arith::MinSIOp::create(b, field(CallField::Threads, word), count);
  Value shared = mlir::arith::CmpIOp::create(b, mlir::arith::CmpIPredicate::sgt, useful, one);
  auto branch = mlir::scf::IfOp::create(b, shared, /*withElseRegion=*/true);

  b.setInsertionPointToStart(branch.thenBlock());
  Value function = mlir::func::ConstantOp::create(b, task.getFunctionType(), task.getSymName());
  Value address = mlir::UnrealizedConversionCastOp::create(b, pointer, function).getResult(0);
  Value parallelFor = field(CallField::ParallelFor, pointer),
        context = field(CallField::Context, pointer);
  auto type = LLVM::LLVMFunctionType::get(LLVM::LLVMVoidType::get(b.getContext()),
                                          {pointer, pointer, pointer, word});
  LLVM::CallOp::create(b, type, mlir::ValueRange{parallelFor, context, address, frame, count});

  b.setInsertionPointToStart(branch.elseBlock());
  mlir::func::CallOp::create(b, task, mlir::ValueRange{frame, zero, count, zero});
}

} // namespace

void outlineParallelLoops(mlir::func::FuncOp function, const Processor& processor) {
  llvm::SmallVector<Operation*> marks;
  function.walk([&](mlir::arith::ConstantOp op) {
    if (op->hasAttr(kWorkerMark))
      marks.push_back(op);
  });
  for (auto [number, mark] : llvm::enumerate(marks)) {
    auto loop = cast<mlir::scf::ForOp>(mark->getParentOp());
    ImplicitLocOpBuilder b(loop.getLoc(), function);
    mlir::Type word = b.getIntegerType(processor.pointerBits);
    Value call = function.getArgument(0);
    auto task =
        mlir::func::FuncOp::create(b, (function.getSymName() + "_task" + llvm::Twine(number)).str(),
                                   b.getFunctionType({call.getType(), word, word, word}, {}));
    task.setPrivate();
    task->setAttr("no_inline", b.getUnitAttr());
    mlir::Block* body = task.addEntryBlock();

    Frame frame(loop, word);
    b.setInsertionPoint(loop);
    emitDispatch(b, call, task, frame.fill(b, function.front()), loop.getUpperBound());

    loop->moveBefore(body, body->end());
    loop.setLowerBound(task.getArgument(1));
    loop.setUpperBound(task.getArgument(2));
    mark->getResult(0).replaceAllUsesWith(task.getArgument(3));
    mark->erase();
    b.setInsertionPointToStart(body);
    frame.read(b, task);
    b.setInsertionPointToEnd(body);
    mlir::func::ReturnOp::create(b);
  }
}

} // namespace wherry
