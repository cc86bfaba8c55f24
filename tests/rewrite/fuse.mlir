// RUN: %opt %s --stage=fuse | %check %s
!m = tensor<4x4xf32>
!row = tensor<1x4xf32>

// CHECK-LABEL: @a_value_used_twice_inside
// CHECK-NEXT: graph.layer
// CHECK-NEXT: graph.matmul
// CHECK-NEXT: graph.map sigmoid
// CHECK-NEXT: graph.map mul
// CHECK-NEXT: graph.yield
func.func @a_value_used_twice_inside(%x: !m) -> !m {
  %p = graph.matmul(%x, %x) : (!m, !m) -> !m
  %s = graph.map sigmoid(%p) : (!m) -> !m
  %y = graph.map mul(%p, %s) : (!m, !m) -> !m
  return %y : !m
}

// CHECK-LABEL: @one_anchor_a_layer
// CHECK: graph.matmul
// CHECK-NEXT: graph.yield
// CHECK: graph.softmax
// CHECK-NEXT: graph.map add
func.func @one_anchor_a_layer(%x: !m) -> !m {
  %p = graph.matmul(%x, %x) : (!m, !m) -> !m
  %s = graph.softmax axis 1(%x) : (!m) -> !m
  %y = graph.map add(%p, %s) : (!m, !m) -> !m
  return %y : !m
}

// CHECK-LABEL: @a_broadcast_operand_is_computed_once
// CHECK: graph.map exp
// CHECK-NEXT: graph.yield
func.func @a_broadcast_operand_is_computed_once(%x: !m, %r: !row) -> !m {
  %e = graph.map exp(%r) : (!row) -> !row
  %y = graph.map add(%x, %e) : (!m, !row) -> !m
  return %y : !m
}
