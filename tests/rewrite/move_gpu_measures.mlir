// RUN: %opt %s --stage=move-gpu-measures -t x86-64-v3,gpu=vulkan | %check %s
!floats = tensor<4xf32>

// CHECK-LABEL: @an_input_is_read_before_any_launch
// CHECK-NEXT: graph.measure %arg1
// CHECK-NEXT: graph.map neg
func.func @an_input_is_read_before_any_launch(%x: !floats, %n: tensor<i32>) -> !floats {
  %y = graph.map neg(%x) : (!floats) -> !floats
  %wide = graph.map cast(%n) : (tensor<i32>) -> tensor<i64>
  graph.measure %wide as <"__0{0..9}"> : tensor<i64>
  return %y : !floats
}

// CHECK-LABEL: @a_check_waits_for_the_end
// CHECK: graph.map neg
// CHECK-NEXT: graph.measure
// CHECK-NEXT: graph.require
// CHECK-NEXT: return
func.func @a_check_waits_for_the_end(%x: !floats, %ok: tensor<i1>) -> !floats {
  %wide = graph.map cast(%ok) : (tensor<i1>) -> tensor<i64>
  graph.measure %wide as <"__1{0..1}"> : tensor<i64>
  graph.require <"__1{0..1} - 1"> "it is wrong"
  %y = graph.map neg(%x) : (!floats) -> !floats
  return %y : !floats
}

// CHECK-LABEL: @a_size_that_a_slice_needs_stays
// CHECK: graph.measure
// CHECK-NEXT: graph.slice
func.func @a_size_that_a_slice_needs_stays(%x: !floats, %skips: tensor<i1>) -> tensor<3xf32> {
  %wide = graph.map cast(%skips) : (tensor<i1>) -> tensor<i64>
  graph.measure %wide as <"__2{0..1}"> : tensor<i64>
  %y = graph.slice <"__2{0..1}"> by [1] (%x) : (!floats) -> tensor<3xf32>
  return %y : tensor<3xf32>
}
