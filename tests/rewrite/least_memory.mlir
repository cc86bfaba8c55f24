// RUN: %opt %s --stage=fuse,order-layers,choose-layouts,work-in-place | %check %s
!m = tensor<4x4xf32>
!wide = tensor<4x64xf32>
!tall = tensor<64x4xf32>

// CHECK-LABEL: @a_wide_result_is_used_before_the_next_is_made
// CHECK: graph.matmul(%arg0, %arg{{[12]}})
// CHECK: graph.matmul({{.*}}, %arg3)
// CHECK: graph.matmul(%arg0, %arg{{[12]}})
// CHECK: graph.matmul({{.*}}, %arg3)
func.func @a_wide_result_is_used_before_the_next_is_made(%x: !m, %u: !wide, %v: !wide, %w: !tall) -> (!m, !m) {
  %a = graph.matmul(%x, %u) : (!m, !wide) -> !wide
  %b = graph.matmul(%x, %v) : (!m, !wide) -> !wide
  %c = graph.matmul(%a, %w) : (!wide, !tall) -> !m
  %d = graph.matmul(%b, %w) : (!wide, !tall) -> !m
  return %c, %d : !m, !m
}

// CHECK-LABEL: @a_residual_takes_its_operands_buffer
// CHECK: graph.layer {{.*}}arena 0 at
// CHECK: graph.layer {{.*}}arena 0 at
// CHECK: graph.layer {{.*}}output 0 at
func.func @a_residual_takes_its_operands_buffer(%x: !m) -> !m {
  %a = graph.softmax axis 1(%x) : (!m) -> !m
  %p = graph.matmul(%x, %x) : (!m, !m) -> !m
  %b = graph.map add(%p, %a) : (!m, !m) -> !m
  %y = graph.matmul(%b, %x) : (!m, !m) -> !m
  %z = graph.map add(%y, %b) : (!m, !m) -> !m
  return %z : !m
}

// CHECK-LABEL: @an_operand_of_the_product_is_kept
// CHECK: graph.layer {{.*}}arena 0 at
// CHECK: graph.layer {{.*}}arena 1 at
func.func @an_operand_of_the_product_is_kept(%x: !m) -> !m {
  %a = graph.softmax axis 1(%x) : (!m) -> !m
  %p = graph.matmul(%a, %x) : (!m, !m) -> !m
  %b = graph.map add(%p, %a) : (!m, !m) -> !m
  %y = graph.matmul(%b, %x) : (!m, !m) -> !m
  return %y : !m
}

// CHECK-LABEL: @an_operand_that_is_read_in_another_order_is_kept
// CHECK: graph.layer {{.*}}arena 0 at
// CHECK: graph.layer {{.*}}arena 1 at
func.func @an_operand_that_is_read_in_another_order_is_kept(%x: !m) -> !m {
  %a = graph.matmul(%x, %x) : (!m, !m) -> !m
  %t = graph.transpose [1, 0](%a) : (!m) -> !m
  %b = graph.map add(%a, %t) : (!m, !m) -> !m
  %y = graph.matmul(%b, %x) : (!m, !m) -> !m
  return %y : !m
}

// CHECK-LABEL: @an_operand_that_is_read_later_is_kept
// CHECK: graph.layer {{.*}}arena 0 at
// CHECK: graph.layer {{.*}}arena 1 at
func.func @an_operand_that_is_read_later_is_kept(%x: !m) -> !m {
  %a = graph.matmul(%x, %x) : (!m, !m) -> !m
  %b = graph.map neg(%a) : (!m) -> !m
  %y = graph.matmul(%a, %b) : (!m, !m) -> !m
  return %y : !m
}
