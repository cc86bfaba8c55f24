// RUN: %opt %s --stage=fuse,update-in-place | %check %s
!cache = tensor<6x4xf32>
!at = tensor<1x1xi64>
!row = tensor<1x4xf32>

// CHECK-LABEL: @what_a_scatter_replaces_is_saved
// CHECK-SAME: graph.in_place
// CHECK: graph.gather
// CHECK: graph.layer attributes {writes_state = 0
// CHECK: graph.layer attributes {undoes
func.func @what_a_scatter_replaces_is_saved(%cache: !cache, %at: !at, %row: !row)
    -> (!cache {graph.follows = 0}) {
  %next = graph.scatter axis 0(%cache, %at, %row) : (!cache, !at, !row) -> !cache
  return %next : !cache
}

// CHECK-LABEL: @not_if_the_old_value_is_read_later
// CHECK-NOT: in_place
// CHECK-NOT: writes_state
func.func @not_if_the_old_value_is_read_later(%cache: !cache, %at: !at, %row: !row)
    -> (!cache {graph.follows = 0}, !cache) {
  %next = graph.scatter axis 0(%cache, %at, %row) : (!cache, !at, !row) -> !cache
  %change = graph.map sub(%next, %cache) : (!cache, !cache) -> !cache
  return %next, %change : !cache, !cache
}
