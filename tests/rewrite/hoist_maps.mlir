// RUN: %opt %s --stage=hoist-maps | %check %s
!wide = tensor<2x3xf32>
!tall = tensor<3x2xf32>

// CHECK-LABEL: @above_a_transpose
// CHECK-NEXT: %[[S:.*]] = graph.softmax
// CHECK-NEXT: %[[B:.*]] = graph.transpose [1, 0](%arg1)
// CHECK-NEXT: %[[SUM:.*]] = graph.map add(%[[S]], %[[B]])
// CHECK-NEXT: graph.transpose [1, 0](%[[SUM]]) {origin = 7
func.func @above_a_transpose(%x: !wide, %b: !tall) -> !tall {
  %s = graph.softmax axis 1(%x) : (!wide) -> !wide
  %t = graph.transpose [1, 0](%s) : (!wide) -> !tall
  %y = graph.map add(%t, %b) {origin = 7} : (!tall, !tall) -> !tall
  return %y : !tall
}

// CHECK-LABEL: @not_past_another_reader
// CHECK-NEXT: graph.softmax
// CHECK-NEXT: graph.transpose
// CHECK-NEXT: graph.map neg
func.func @not_past_another_reader(%x: !wide) -> (!tall, !wide) {
  %s = graph.softmax axis 1(%x) : (!wide) -> !wide
  %t = graph.transpose [1, 0](%s) : (!wide) -> !tall
  %y = graph.map neg(%t) : (!tall) -> !tall
  return %y, %s : !tall, !wide
}

// CHECK-LABEL: @not_where_a_reshape_splits_a_broadcast
// CHECK-NEXT: graph.softmax
// CHECK-NEXT: graph.reshape
// CHECK-NEXT: graph.map add
func.func @not_where_a_reshape_splits_a_broadcast(%x: !wide, %b: tensor<1x2xf32>) -> !tall {
  %s = graph.softmax axis 1(%x) : (!wide) -> !wide
  %t = graph.reshape(%s) : (!wide) -> !tall
  %y = graph.map add(%t, %b) : (!tall, tensor<1x2xf32>) -> !tall
  return %y : !tall
}

// CHECK-LABEL: @not_back_above_the_view_that_it_made
// CHECK: %[[SUM:.*]] = graph.map add
// CHECK-NEXT: graph.transpose [1, 0](%[[SUM]])
func.func @not_back_above_the_view_that_it_made(%x: !wide, %z: !tall) -> !tall {
  %s = graph.softmax axis 1(%x) : (!wide) -> !wide
  %t = graph.transpose [1, 0](%s) : (!wide) -> !tall
  %u = graph.softmax axis 1(%z) : (!tall) -> !tall
  %y = graph.map add(%t, %u) : (!tall, !tall) -> !tall
  return %y : !tall
}
