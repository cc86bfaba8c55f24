// RUN: %opt %s --stage=add-cameras --camera=bgr | %check %s
!picture = tensor<1x3x2x2xf32>
!filter = tensor<1x3x1x1xf32>

// CHECK-LABEL: @a_filter_takes_the_swap(%arg0: tensor<1x2x2x3xui8>
// CHECK-NOT: graph.slice
// CHECK: graph.constant [3.000000e+00, 2.000000e+00, 1.000000e+00]
func.func @a_filter_takes_the_swap(%x: !picture) -> tensor<1x1x2x2xf32> {
  %w = graph.constant [1.0, 2.0, 3.0] : !filter
  %y = graph.conv(%x, %w) {before = #graph.sizes<0, 0>, dilations = array<i64: 1, 1>, strides = array<i64: 1, 1>, groups = 1} : (!picture, !filter) -> tensor<1x1x2x2xf32>
  return %y : tensor<1x1x2x2xf32>
}

// CHECK-LABEL: @another_input_stays(%arg0: tensor<1x2x2x3xui8> {{.*}}, %arg1: tensor<3xf32>)
// CHECK: graph.slice <0, 2, 0, 0> by [1, -1, 1, 1]
func.func @another_input_stays(%x: !picture, %v: tensor<3xf32>) -> (!picture, tensor<3xf32>) {
  return %x, %v : !picture, tensor<3xf32>
}
