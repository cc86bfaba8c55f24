// RUN: %opt %s --stage=fuse,pad-gpu-channels -t x86-64-v3,gpu=vulkan | %check %s

// CHECK-LABEL: @six_halves
// CHECK: graph.conv{{.*}} -> tensor<1x8x8xf16>
// CHECK: graph.slice{{.*}} -> tensor<1x6x8xf16>
func.func @six_halves(%x: tensor<1x4x8xf16>, %w: tensor<6x4x1xf16>) -> tensor<1x6x8xf16> {
  %y = graph.conv(%x, %w) {before = #graph.sizes<0>, dilations = array<i64: 1>, strides = array<i64: 1>, groups = 1}
      : (tensor<1x4x8xf16>, tensor<6x4x1xf16>) -> tensor<1x6x8xf16>
  return %y : tensor<1x6x8xf16>
}

// CHECK-LABEL: @eight_halves
// CHECK-NOT: graph.slice
func.func @eight_halves(%x: tensor<1x4x8xf16>, %w: tensor<8x4x1xf16>) -> tensor<1x8x8xf16> {
  %y = graph.conv(%x, %w) {before = #graph.sizes<0>, dilations = array<i64: 1>, strides = array<i64: 1>, groups = 1}
      : (tensor<1x4x8xf16>, tensor<8x4x1xf16>) -> tensor<1x8x8xf16>
  return %y : tensor<1x8x8xf16>
}

// CHECK-LABEL: @floats_are_not_worth_a_copy
// CHECK-NOT: graph.slice
func.func @floats_are_not_worth_a_copy(%x: tensor<1x4x8xf32>, %w: tensor<6x4x1xf32>) -> tensor<1x6x8xf32> {
  %y = graph.conv(%x, %w) {before = #graph.sizes<0>, dilations = array<i64: 1>, strides = array<i64: 1>, groups = 1}
      : (tensor<1x4x8xf32>, tensor<6x4x1xf32>) -> tensor<1x6x8xf32>
  return %y : tensor<1x6x8xf32>
}
