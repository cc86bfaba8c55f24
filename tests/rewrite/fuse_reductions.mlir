// RUN: %opt %s --stage=hoist-maps,fuse,choose-layouts,fuse-reductions | %check %s
!all = tensor<8x32xf32>
!rows = tensor<8x1xf32>

// CHECK-LABEL: @maps_on_both_sides
// CHECK: graph.layer
// CHECK-NEXT: graph.map mul
// CHECK-NEXT: graph.reduce add
// CHECK-NEXT: graph.map div
// CHECK-NOT: graph.layer
// CHECK: return
func.func @maps_on_both_sides(%x: !all) -> !all {
  %s = graph.map mul(%x, %x) : (!all, !all) -> !all
  %r = graph.reduce add [1](%s) : (!all) -> !rows
  %y = graph.map div(%x, %r) : (!all, !rows) -> !all
  return %y : !all
}

// CHECK-LABEL: @past_a_transpose
// CHECK: graph.map abs
// CHECK-NEXT: graph.reduce max [1]
func.func @past_a_transpose(%x: !all) -> tensor<1x8xf32> {
  %a = graph.map abs(%x) : (!all) -> !all
  %t = graph.transpose [1, 0](%a) : (!all) -> tensor<32x8xf32>
  %y = graph.reduce max [0](%t) : (tensor<32x8xf32>) -> tensor<1x8xf32>
  return %y : tensor<1x8xf32>
}

// CHECK-LABEL: @a_costly_map_is_not_repeated
// CHECK: graph.map exp
// CHECK-NEXT: graph.yield
func.func @a_costly_map_is_not_repeated(%x: !all) -> !all {
  %e = graph.map exp(%x) : (!all) -> !all
  %r = graph.reduce add [1](%e) : (!all) -> !rows
  %y = graph.map div(%e, %r) : (!all, !rows) -> !all
  return %y : !all
}

// CHECK-LABEL: @not_over_other_axes
// CHECK-COUNT-2: graph.layer
func.func @not_over_other_axes(%x: !all) -> tensor<1x1xf32> {
  %r = graph.reduce add [1](%x) : (!all) -> !rows
  %y = graph.reduce max [0](%r) : (!rows) -> tensor<1x1xf32>
  return %y : tensor<1x1xf32>
}
