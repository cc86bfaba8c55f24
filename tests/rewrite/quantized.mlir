// RUN: %opt %s --stage=postpone-dequantize | %check %s --check-prefixes=CHECK,POSTPONE
// RUN: %opt %s --stage=keep-weights-packed | %check %s --check-prefixes=CHECK,PACKED
// RUN: %opt %s --stage=dequantize-constants | %check %s --check-prefixes=CHECK,CONSTANTS
// RUN: %opt %s --stage=requantize | %check %s --check-prefixes=CHECK,REQUANTIZE
// RUN: %opt %s --stage=expand-conversions | %check %s --check-prefixes=CHECK,EXPAND
// RUN: %opt %s --stage=hoist-zero-points | %check %s --check-prefixes=CHECK,HOIST
!bytes = tensor<2x2xi8>
!sums = tensor<2x2xi32>
!reals = tensor<2x2xf32>
!scale = tensor<1x1xf32>
!zero = tensor<1x1xi8>

// CHECK-LABEL: @bytes_by_bytes
// POSTPONE: %[[SUMS:.*]] = graph.matmul({{.*}}) -> tensor<2x2xi32>
// POSTPONE: graph.map dequantize(%[[SUMS]],
// PACKED-NOT: graph.scaled_matmul
// CONSTANTS: graph.map dequantize(%arg0,
func.func @bytes_by_bytes(%x: !bytes) -> !reals {
  %s = graph.constant [0.5] : !scale
  %z = graph.constant [0] : !zero
  %a = graph.map dequantize(%x, %s, %z) : (!bytes, !scale, !zero) -> !reals
  %y = graph.matmul(%a, %a) : (!reals, !reals) -> !reals
  return %y : !reals
}

// CHECK-LABEL: @floats_by_constant_bytes
// POSTPONE: graph.matmul({{.*}}) -> tensor<2x2xf32>
// PACKED: graph.scaled_matmul blocks of 2(%arg0,
// CONSTANTS: graph.constant [5.000000e-01, 1.000000e+00, 1.500000e+00, 2.000000e+00]
func.func @floats_by_constant_bytes(%x: !reals) -> !reals {
  %s = graph.constant [0.5] : !scale
  %z = graph.constant [0] : !zero
  %w = graph.constant [1, 2, 3, 4] : !bytes
  %b = graph.map dequantize(%w, %s, %z) : (!bytes, !scale, !zero) -> !reals
  %y = graph.matmul(%x, %b) : (!reals, !reals) -> !reals
  return %y : !reals
}

// CHECK-LABEL: @a_function_of_a_byte
// REQUANTIZE-NEXT: graph.map lookup(%arg0)
// REQUANTIZE-NEXT: return
// EXPAND-NOT: quantize
// EXPAND: graph.map tanh
// EXPAND-NOT: quantize
func.func @a_function_of_a_byte(%x: !bytes) -> !bytes {
  %s = graph.constant [0.5] : !scale
  %z = graph.constant [0] : !zero
  %a = graph.map dequantize(%x, %s, %z) : (!bytes, !scale, !zero) -> !reals
  %b = graph.map tanh(%a) : (!reals) -> !reals
  %y = graph.map quantize(%b, %s, %z) : (!reals, !scale, !zero) -> !bytes
  return %y : !bytes
}

// CHECK-LABEL: @floats_that_come_of_no_integers
// REQUANTIZE: graph.map quantize(%arg0,
func.func @floats_that_come_of_no_integers(%x: !reals) -> !bytes {
  %s = graph.constant [0.5] : !scale
  %z = graph.constant [0] : !zero
  %y = graph.map quantize(%x, %s, %z) : (!reals, !scale, !zero) -> !bytes
  return %y : !bytes
}

// CHECK-LABEL: @a_zero_point_leaves_only_a_product_with_constants
// HOIST: %[[CENTRED:.*]] = graph.map sub
// HOIST: %[[PRODUCT:.*]] = graph.matmul
// HOIST: graph.constant [4, 6]
// HOIST: graph.map sub(%[[PRODUCT]],
// HOIST: graph.matmul(%[[CENTRED]], %arg2)
// EXPAND-COUNT-2: graph.map cast
// EXPAND-NEXT: graph.map sub
func.func @a_zero_point_leaves_only_a_product_with_constants(%x: !bytes, %z: !zero, %v: !sums) -> (!sums, !sums) {
  %w = graph.constant [1, 2, 3, 4] : !sums
  %a = graph.map cast(%x) : (!bytes) -> !sums
  %b = graph.map cast(%z) : (!zero) -> tensor<1x1xi32>
  %c = graph.map sub(%a, %b) : (!sums, tensor<1x1xi32>) -> !sums
  %p = graph.matmul(%c, %w) : (!sums, !sums) -> !sums
  %q = graph.matmul(%c, %v) : (!sums, !sums) -> !sums
  return %p, %q : !sums, !sums
}
