// RUN: %opt %s -t raspberry-pi-5 --stage=narrow-products --stage=fold-constants | %check %s
!bytes = tensor<1x2xi8>
!row = tensor<1x2xi32>
!square = tensor<2x2xi32>

// The columns sum to 4 and 6, and the zero point is 5.
// CHECK-LABEL: @the_zero_point_becomes_a_bias
// CHECK: %[[P:.*]] = graph.matmul(%arg0, %{{.*}}) : (tensor<1x2xi8>, tensor<2x2xi8>) -> tensor<1x2xi32>
// CHECK: %[[B:.*]] = graph.constant [-20, -30]
// CHECK: graph.map add(%[[P]], %[[B]])
func.func @the_zero_point_becomes_a_bias(%x: !bytes) -> !row {
  %wide = graph.map cast(%x) : (!bytes) -> !row
  %zero = graph.constant [5] : tensor<1x1xi32>
  %centred = graph.map sub(%wide, %zero) : (!row, tensor<1x1xi32>) -> !row
  %w = graph.constant [1, 2, 3, 4] : !square
  %y = graph.matmul(%centred, %w) : (!row, !square) -> !row
  return %y : !row
}

// CHECK-LABEL: @a_weight_that_needs_32_bits
// CHECK: graph.matmul({{.*}}) : (tensor<1x2xi32>, tensor<2x2xi32>)
func.func @a_weight_that_needs_32_bits(%x: !bytes) -> !row {
  %wide = graph.map cast(%x) : (!bytes) -> !row
  %w = graph.constant [1, 2, 3, 40000] : !square
  %y = graph.matmul(%wide, %w) : (!row, !square) -> !row
  return %y : !row
}

// CHECK-LABEL: @an_input_that_is_wide
// CHECK: graph.matmul(%arg0, {{.*}}) : (tensor<1x2xi32>, tensor<2x2xi32>)
func.func @an_input_that_is_wide(%x: !row) -> !row {
  %w = graph.constant [1, 2, 3, 4] : !square
  %y = graph.matmul(%x, %w) : (!row, !square) -> !row
  return %y : !row
}
