// RUN: %opt %s --stage=fuse,choose-layouts,fuse-gpu-attention -t x86-64-v3,gpu=vulkan | %check %s
!few = tensor<4x4xf32>
!wide = tensor<4x256xf32>

// CHECK-LABEL: @a_few_queries_are_enough
// CHECK: graph.matmul
// CHECK-NEXT: graph.softmax
// CHECK-NEXT: graph.matmul
func.func @a_few_queries_are_enough(%q: !few, %k: !few, %v: !few) -> !few {
  %s = graph.matmul(%q, %k) : (!few, !few) -> !few
  %p = graph.softmax axis 1(%s) : (!few) -> !few
  %y = graph.matmul(%p, %v) : (!few, !few) -> !few
  return %y : !few
}

// CHECK-LABEL: @a_head_too_wide_for_a_workgroup_stays_apart
// CHECK-COUNT-3: graph.layer
func.func @a_head_too_wide_for_a_workgroup_stays_apart(%q: !few, %k: !few, %v: !wide) -> !wide {
  %s = graph.matmul(%q, %k) : (!few, !few) -> !few
  %p = graph.softmax axis 1(%s) : (!few) -> !few
  %y = graph.matmul(%p, %v) : (!few, !wide) -> !wide
  return %y : !wide
}
