// RUN: %opt %s --stage=pad-narrow-inputs | %check %s

// CHECK-LABEL: @three_channels
// CHECK: graph.pad <0, 0, 1>{{.*}} -> tensor<1x3x10xf32>
// CHECK: graph.conv{{.*}}before = #graph.sizes<0>
func.func @three_channels(%x: tensor<1x3x8xf32>, %w: tensor<4x3x3xf32>) -> tensor<1x4x8xf32> {
  %y = graph.conv(%x, %w) {before = #graph.sizes<1>, dilations = array<i64: 1>, strides = array<i64: 1>, groups = 1}
      : (tensor<1x3x8xf32>, tensor<4x3x3xf32>) -> tensor<1x4x8xf32>
  return %y : tensor<1x4x8xf32>
}

// CHECK-LABEL: @many_channels
// CHECK-NEXT: graph.conv{{.*}}before = #graph.sizes<1>
func.func @many_channels(%x: tensor<1x16x8xf32>, %w: tensor<4x16x3xf32>) -> tensor<1x4x8xf32> {
  %y = graph.conv(%x, %w) {before = #graph.sizes<1>, dilations = array<i64: 1>, strides = array<i64: 1>, groups = 1}
      : (tensor<1x16x8xf32>, tensor<4x16x3xf32>) -> tensor<1x4x8xf32>
  return %y : tensor<1x4x8xf32>
}
