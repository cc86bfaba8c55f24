// link_program CODE.mlir INFO.json WEIGHTS TARGET OUTPUT
//
// Gives hand-written code to the back end, so that tests can reach operations that no model does.
#include "base/error.h"
#include "compiler/link/variants.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/Dialect/Vector/IR/VectorOps.h>
#include <mlir/Parser/Parser.h>

using namespace wherry;

int main(int argc, char** argv) try {
  if (argc != 6)
    return 2;
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  context
      .loadDialect<mlir::arith::ArithDialect, mlir::func::FuncDialect, mlir::LLVM::LLVMDialect,
                   mlir::math::MathDialect, mlir::scf::SCFDialect, mlir::vector::VectorDialect>();
  FileContents weights(argv[3]);
  Program program{
      mlir::parseSourceFile<mlir::ModuleOp>(argv[1], &context),
      {{0, Tensor::fromBytes(DType::U8, {std::ssize(weights.bytes())}, weights.bytes())}},
      moduleInfoFromJson(FileContents(argv[2]).text())};
  if (!program.code)
    return 2;
  Path output = argv[5];
  const std::map<Path, Form> forms = {{".a", Form::Archive},
                                      {".o", Form::Object},
                                      {".elf", Form::Firmware},
                                      {".s", Form::Assembly}};
  Methods methods;
  methods.push_back(std::move(program));
  methods[0].info.weightBytes = std::ssize(weights.bytes());
  Target target = parseTarget(argv[4]);
  if (output.extension() == ".so") {
    VariantLinker linker;
    linker.add(std::move(methods), target, {});
    llvm::outs() << toJson(linker.write({}, output));
    return 0;
  }
  llvm::outs() << toJson(
      writeProgram(std::move(methods), target, {}, forms.at(output.extension()), output));
  return 0;
} catch (const Error& error) {
  llvm::errs() << error.report();
  return 1;
}
