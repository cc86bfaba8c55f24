// RUN: %opt %s --stage=fuse,choose-layouts,stage-gpu-operands -t x86-64-v3,gpu=vulkan | %check %s
!row = tensor<1x8xf32>
!all = tensor<4x8xf32>

// CHECK-LABEL: @the_smallest_two_share_a_binding
// CHECK: graph.yield %arg1
// CHECK: graph.yield %arg3
// CHECK-NEXT: }
// CHECK-NEXT: graph.layer
// CHECK-NEXT: graph.map mul(%arg0
func.func @the_smallest_two_share_a_binding(%a: !all, %b: !row, %c: !all, %d: !row) -> !all {
  %p = graph.map mul(%a, %b) : (!all, !row) -> !all
  %s = graph.map add(%p, %c) : (!all, !all) -> !all
  %y = graph.map sub(%s, %d) : (!all, !row) -> !all
  return %y : !all
}

// CHECK-LABEL: @four_bindings_need_no_copy
// CHECK: graph.layer
// CHECK-NOT: graph.layer
func.func @four_bindings_need_no_copy(%a: !all, %b: !row, %c: !all) -> !all {
  %p = graph.map mul(%a, %b) : (!all, !row) -> !all
  %y = graph.map add(%p, %c) : (!all, !all) -> !all
  return %y : !all
}
