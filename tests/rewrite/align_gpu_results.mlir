// RUN: %opt %s --stage=fuse,choose-layouts,align-gpu-results -t x86-64-v3,gpu=vulkan | %check %s

// CHECK-LABEL: @beside_three_channels
// CHECK: graph.layer{{.*}}strides <0, 1, 4>
// CHECK-NEXT: graph.conv
func.func @beside_three_channels(%x: tensor<1x4x8xf16>, %w: tensor<4x4x1xf16>, %z: tensor<1x3x8xf16>) -> tensor<1x7x8xf16> {
  %a = graph.conv(%x, %w) {before = #graph.sizes<0>, dilations = array<i64: 1>, strides = array<i64: 1>, groups = 1}
      : (tensor<1x4x8xf16>, tensor<4x4x1xf16>) -> tensor<1x4x8xf16>
  %j = graph.concat axis 1(%a, %z) : (tensor<1x4x8xf16>, tensor<1x3x8xf16>) -> tensor<1x7x8xf16>
  %y = graph.map neg(%j) : (tensor<1x7x8xf16>) -> tensor<1x7x8xf16>
  return %y : tensor<1x7x8xf16>
}

// CHECK-LABEL: @beside_four_channels
// CHECK: graph.layer{{.*}}strides <0, 1, 8>
// CHECK-NEXT: graph.conv
func.func @beside_four_channels(%x: tensor<1x4x8xf16>, %w: tensor<4x4x1xf16>, %z: tensor<1x4x8xf16>) -> tensor<1x8x8xf16> {
  %a = graph.conv(%x, %w) {before = #graph.sizes<0>, dilations = array<i64: 1>, strides = array<i64: 1>, groups = 1}
      : (tensor<1x4x8xf16>, tensor<4x4x1xf16>) -> tensor<1x4x8xf16>
  %j = graph.concat axis 1(%a, %z) : (tensor<1x4x8xf16>, tensor<1x4x8xf16>) -> tensor<1x8x8xf16>
  %y = graph.map neg(%j) : (tensor<1x8x8xf16>) -> tensor<1x8x8xf16>
  return %y : tensor<1x8x8xf16>
}
