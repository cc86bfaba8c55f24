// RUN: %opt %s --stage=fuse,choose-layouts,keep-in-cache | %check %s
// RUN: %opt %s --stage=fuse,choose-layouts,fuse-gpu-attention -t x86-64-v3,gpu=vulkan | %check %s
!m = tensor<16x16xf32>

// CHECK-LABEL: @one_layer
// CHECK: graph.matmul
// CHECK-NEXT: graph.softmax
// CHECK-NEXT: graph.matmul
func.func @one_layer(%q: !m, %k: !m, %v: !m) -> !m {
  %s = graph.matmul(%q, %k) : (!m, !m) -> !m
  %p = graph.softmax axis 1(%s) : (!m) -> !m
  %y = graph.matmul(%p, %v) : (!m, !m) -> !m
  return %y : !m
}

// CHECK-LABEL: @a_softmax_over_the_queries_stays_apart
// CHECK-COUNT-3: graph.layer
func.func @a_softmax_over_the_queries_stays_apart(%q: !m, %k: !m, %v: !m) -> !m {
  %s = graph.matmul(%q, %k) : (!m, !m) -> !m
  %p = graph.softmax axis 0(%s) : (!m) -> !m
  %y = graph.matmul(%p, %v) : (!m, !m) -> !m
  return %y : !m
}
