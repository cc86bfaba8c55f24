// RUN: %opt %s --stage=fuse,choose-layouts | %check %s
!image = tensor<1x16x5xf32>
!filter = tensor<16x16x1xf32>

// Only the edges of the graph are copied.
// CHECK-LABEL: @channels_stay_innermost
// CHECK-NEXT: graph.layer {{.*}}arena 0 at <0> strides <0, 1, 16>
// CHECK-NEXT: graph.yield %arg0
// CHECK: graph.layer {{.*}}arena 1 at <0> strides <0, 1, 16>
// CHECK-NEXT: graph.conv
// CHECK: graph.layer {{.*}}arena 2 at <0> strides <0, 1, 16>
// CHECK-NEXT: graph.conv
// CHECK: graph.layer {{.*}}output 0 at <0> strides <0, 5, 1>
func.func @channels_stay_innermost(%x: !image, %w: !filter) -> !image {
  %a = graph.conv(%x, %w) {before = #graph.sizes<0>, dilations = array<i64: 1>, strides = array<i64: 1>, groups = 1} : (!image, !filter) -> !image
  %y = graph.conv(%a, %w) {before = #graph.sizes<0>, dilations = array<i64: 1>, strides = array<i64: 1>, groups = 1} : (!image, !filter) -> !image
  return %y : !image
}

// CHECK-LABEL: @parts_are_written_in_place
// CHECK-SAME: graph.buffers = #graph.sizes<>
// CHECK: graph.layer {{.*}}output 0 at <0> strides <6, 1>
// CHECK: graph.layer {{.*}}output 0 at <3> strides <6, 1>
// CHECK-NOT: graph.layer
func.func @parts_are_written_in_place(%x: tensor<2x3xf32>) -> tensor<2x6xf32> {
  %a = graph.map neg(%x) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  %b = graph.map abs(%x) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  %y = graph.concat axis 1(%a, %b) : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x6xf32>
  return %y : tensor<2x6xf32>
}

// CHECK-LABEL: @an_output_that_is_read_too_is_not_copied
// CHECK-SAME: graph.buffers = #graph.sizes<>
// CHECK: graph.layer {{.*}}output 0 at <0> strides <3, 1>
// CHECK: graph.layer {{.*}}output 1 at <0> strides <3, 1>
// CHECK-NOT: graph.layer
func.func @an_output_that_is_read_too_is_not_copied(%x: tensor<2x3xf32>) -> (tensor<6xf32>, tensor<2x3xf32>) {
  %a = graph.softmax axis 1(%x) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  %r = graph.reshape(%a) : (tensor<2x3xf32>) -> tensor<6xf32>
  %b = graph.softmax axis 1(%a) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return %r, %b : tensor<6xf32>, tensor<2x3xf32>
}

// CHECK-LABEL: @its_other_readers_keep_their_order
// CHECK: graph.layer {{.*}}arena 0 at <0> strides <3, 1>
// CHECK-NEXT: graph.map neg
func.func @its_other_readers_keep_their_order(%x: tensor<2x3xf32>) -> (tensor<3x2xf32>, tensor<2x3xf32>) {
  %a = graph.map neg(%x) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  %t = graph.transpose [1, 0](%a) : (tensor<2x3xf32>) -> tensor<3x2xf32>
  %b = graph.softmax axis 1(%a) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return %t, %b : tensor<3x2xf32>, tensor<2x3xf32>
}

// CHECK-LABEL: @a_reshape_that_strides_cannot_express
// CHECK-NEXT: graph.transpose
// CHECK-NEXT: graph.layer {{.*}}arena 0 at <0> strides <2, 1>
func.func @a_reshape_that_strides_cannot_express(%x: tensor<2x3xf32>) -> tensor<6xf32> {
  %t = graph.transpose [1, 0](%x) : (tensor<2x3xf32>) -> tensor<3x2xf32>
  %r = graph.reshape(%t) : (tensor<3x2xf32>) -> tensor<6xf32>
  %y = graph.softmax axis 0(%r) : (tensor<6xf32>) -> tensor<6xf32>
  return %y : tensor<6xf32>
}
