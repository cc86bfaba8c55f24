// RUN: %opt %s --stage=fold-padding | %check %s
!in = tensor<1x2x4xf32>
!padded = tensor<1x2x7xf32>
!out = tensor<1x2x5xf32>

// CHECK-LABEL: @zeros_before_a_sum
// CHECK-NEXT: graph.pool add [3](%arg0) {before = #graph.sizes<2>
func.func @zeros_before_a_sum(%x: !in) -> !out {
  %zero = graph.constant [0.0] : tensor<f32>
  %p = graph.pad <0, 0, 2>(%x, %zero) : (!in, tensor<f32>) -> !padded
  %y = graph.pool add [3](%p) {before = #graph.sizes<0>, dilations = array<i64: 1>, strides = array<i64: 1>} : (!padded) -> !out
  return %y : !out
}

// CHECK-LABEL: @zeros_count_in_a_maximum
// CHECK: graph.pad
func.func @zeros_count_in_a_maximum(%x: !in) -> !out {
  %zero = graph.constant [0.0] : tensor<f32>
  %p = graph.pad <0, 0, 2>(%x, %zero) : (!in, tensor<f32>) -> !padded
  %y = graph.pool max [3](%p) {before = #graph.sizes<0>, dilations = array<i64: 1>, strides = array<i64: 1>} : (!padded) -> !out
  return %y : !out
}
