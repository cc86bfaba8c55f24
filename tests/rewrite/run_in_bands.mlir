// RUN: %opt %s --stage=fuse,run-in-bands -t cortex-m4 --max-arena=12000 | %check %s
// RUN: %opt %s --stage=fuse,run-in-bands -t cortex-m4 --max-arena=99000 | %check %s --check-prefix=FITS
!in = tensor<1x1x32x32xf32>
!wide = tensor<1x8x32x32xf32>

// CHECK: graph.slice
// CHECK: graph.concat axis 2
// FITS-NOT: graph.slice
func.func @a_wide_tensor_between_narrow_ones(%x: !in) -> !in {
  %u = graph.constant elided : tensor<8x1x1x1xf32>
  %v = graph.constant elided : tensor<1x8x1x1xf32>
  %a = graph.conv(%x, %u) {before = #graph.sizes<0, 0>, dilations = array<i64: 1, 1>, strides = array<i64: 1, 1>, groups = 1} : (!in, tensor<8x1x1x1xf32>) -> !wide
  %y = graph.conv(%a, %v) {before = #graph.sizes<0, 0>, dilations = array<i64: 1, 1>, strides = array<i64: 1, 1>, groups = 1} : (!wide, tensor<1x8x1x1xf32>) -> !in
  return %y : !in
}
