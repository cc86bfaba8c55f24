// One schedule takes its tile from the target, and equal layers share a kernel.
// RUN: %opt %s --stage=fuse,choose-layouts,kernels -t x86-64 | %check %s -DLANES=4
// RUN: %opt %s --stage=fuse,choose-layouts,kernels -t x86-64-v3 | %check %s -DLANES=8
// RUN: %opt %s --stage=fuse,choose-layouts,kernels -t x86-64-v4 | %check %s -DLANES=16
!m = tensor<96x96xf32>

// CHECK: llvm.intr.fmuladd{{.*}} -> vector<[[LANES]]xf32>
// CHECK-NOT: @kernel1
// CHECK-COUNT-2: call @kernel0(
func.func @main(%x: !m) -> !m {
  %w = graph.constant elided : !m
  %a = graph.matmul(%x, %w) : (!m, !m) -> !m
  %y = graph.matmul(%a, %w) : (!m, !m) -> !m
  return %y : !m
}
