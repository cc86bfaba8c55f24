// RUN: %opt %s --stage=repeat-widenings | %check %s
!words = tensor<4xi32>

// CHECK-LABEL: @two_readers
// CHECK-COUNT-2: graph.map cast(%arg0)
func.func @two_readers(%x: tensor<4xi8>, %other: !words) -> (!words, !words) {
  %wide = graph.map cast(%x) : (tensor<4xi8>) -> !words
  %a = graph.map add(%wide, %other) : (!words, !words) -> !words
  %b = graph.map mul(%wide, %other) : (!words, !words) -> !words
  return %a, %b : !words, !words
}

// CHECK-LABEL: @a_cast_from_floats
// CHECK: graph.map cast(%arg0)
// CHECK-NOT: graph.map cast
func.func @a_cast_from_floats(%x: tensor<4xf32>, %other: !words) -> (!words, !words) {
  %wide = graph.map cast(%x) : (tensor<4xf32>) -> !words
  %a = graph.map add(%wide, %other) : (!words, !words) -> !words
  %b = graph.map mul(%wide, %other) : (!words, !words) -> !words
  return %a, %b : !words, !words
}
