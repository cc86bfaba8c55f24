// RUN: %opt %s -t raspberry-pi-5 --stage=quantize-blocks | %check %s
!row = tensor<1x2xf32>
!codes = tensor<2x2xi8>
!one = tensor<1x1xf32>

// CHECK-LABEL: @two_products_share_one_rounding
// CHECK: %[[BYTES:.*]] = graph.quantize_blocks(%arg0) : (tensor<1x2xf32>) -> tensor<1x48xi8>
// CHECK-NEXT: graph.scaled_matmul blocks of 32(%[[BYTES]],
// CHECK-NEXT: graph.scaled_matmul blocks of 16(%[[BYTES]],
func.func @two_products_share_one_rounding(%x: !row) -> (!row, !row) {
  %w = graph.constant [1, 2, 3, 4] : !codes
  %s = graph.constant [0.5] : !one
  %a = graph.scaled_matmul blocks of 32(%x, %w, %s, %s, %s, %s, %s) {roundsLeft, superBlock = 32}
      : (!row, !codes, !one, !one, !one, !one, !one) -> !row
  %b = graph.scaled_matmul blocks of 16(%x, %w, %s, %s, %s, %s, %s) {roundsLeft, superBlock = 32}
      : (!row, !codes, !one, !one, !one, !one, !one) -> !row
  return %a, %b : !row, !row
}

// CHECK-LABEL: @not_without_leave_nor_for_short_blocks
// CHECK-NOT: graph.quantize_blocks
func.func @not_without_leave_nor_for_short_blocks(%x: !row) -> (!row, !row) {
  %w = graph.constant [1, 2, 3, 4] : !codes
  %s = graph.constant [0.5] : !one
  %a = graph.scaled_matmul blocks of 32(%x, %w, %s, %s, %s, %s, %s) {superBlock = 32}
      : (!row, !codes, !one, !one, !one, !one, !one) -> !row
  %b = graph.scaled_matmul blocks of 1(%x, %w, %s, %s, %s, %s, %s) {roundsLeft, superBlock = 1}
      : (!row, !codes, !one, !one, !one, !one, !one) -> !row
  return %a, %b : !row, !row
}
