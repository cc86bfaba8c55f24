// Calls a user's function, with a wherry_node that is written into scratch memory.
#include "compiler/kernels/schedules.h"

#include <wherry/function.h>

namespace wherry {

using namespace graph;

namespace {

namespace LLVM = mlir::LLVM;

constexpr int64_t kOperandWords = sizeof(wherry_operand) / sizeof(void*);
constexpr int64_t kNodeWords = sizeof(wherry_node) / sizeof(void*);

struct Operand {
  Pointer data;
  DType type;
  Shape shape;
};

std::vector<Operand> operandsOf(Kernel& k, CustomOp op, Pointer result) {
  std::vector<Operand> operands;
  for (Value x : op.getInputs())
    operands.push_back({k.view(x).pointer(), dtypeOf(x), shapeOf(x)});
  Shape sizes = op.getSizes();
  auto next = sizes.begin();
  for (auto [type, rank] : llvm::zip(op.getTypes(), op.getRanks())) {
    operands.push_back({result, static_cast<DType>(type), {next, next + rank}});
    result = result + k.size(product(operands.back().shape));
    next += rank;
  }
  return operands;
}

} // namespace

std::string schedule(Kernel& k, CustomOp op, const Epilogue& out) {
  std::vector<Operand> operands = operandsOf(k, op, out.views()[0].pointer());
  int64_t tables = kNodeWords + kOperandWords * std::ssize(operands), ranks = 0;
  for (const Operand& operand : operands)
    ranks += std::ssize(operand.shape);
  Pointer node = k.scratch(k.wordDType(), tables + ranks), next = node, dims = node + tables;
  auto write = [&](Pointer& to, Index value) {
    to.store(Vector::of(k, k.wordDType(), value));
    to = to + 1;
  };
  auto point = [&](const Pointer& value) {
    k.storePointer(next, value);
    next = next + 1;
  };

  std::string settings = op.getSettings().str();
  int64_t inputs = op.getInputs().size(), length = std::ssize(settings);
  point(node + kNodeWords);
  point(node + (kNodeWords + kOperandWords * inputs));
  write(next, inputs);
  write(next, std::ssize(operands) - inputs);
  point(k.constant(Tensor::fromBytes(DType::U8, {length + 1},
                                     std::as_bytes(std::span(settings.c_str(), length + 1)))));
  write(next, length);
  point(k.loadPointer(k.field(CallField::FunctionContext), DType::U8));
  for (const Operand& operand : operands) {
    point(operand.data);
    point(dims);
    write(next, std::ssize(operand.shape));
    write(next, static_cast<int64_t>(operand.type));
    for (const Size& size : operand.shape)
      write(dims, k.size(size));
  }

  Pointer functions = k.loadPointer(k.field(CallField::Functions), k.wordDType());
  Pointer function = k.loadPointer(functions + static_cast<int64_t>(op.getFunction()), DType::U8);
  auto type = LLVM::LLVMFunctionType::get(k.builder().getI32Type(), {k.pointerType()});
  auto call =
      LLVM::CallOp::create(k.builder(), type, mlir::ValueRange{function.address(), node.address()});
  Vector status(k, call.getResult(), DType::I32);
  k.when(!equal(status, status.like(0)).toCondition(), [&] { k.fail("its function failed"); });
  return "call";
}

} // namespace wherry
