// RUN: %opt %s --stage=lower-rescales --stage=fold-constants | %check %s
!bytes = tensor<4xi8>
!words = tensor<4xi32>
!scalar = tensor<1xi32>

// The high half takes 32 of the 38 bits. A half of the other six is 32, and the zero is 3 × 64.
// CHECK-LABEL: @with_the_zero_point
// CHECK: %[[H:.*]] = graph.map mulhigh
// CHECK: %[[B:.*]] = graph.constant [224]
// CHECK: %[[S:.*]] = graph.map add(%[[H]], %[[B]])
// CHECK: %[[C:.*]] = graph.constant [6]
// CHECK: graph.map shiftright(%[[S]], %[[C]])
// CHECK-NEXT: return
func.func @with_the_zero_point(%x: !bytes) -> !words {
  %wide = graph.map cast(%x) : (!bytes) -> !words
  %m = graph.constant [1500000000] : !scalar
  %shift = graph.constant [38] : !scalar
  %zero = graph.constant [3] : !scalar
  %r = graph.map rescale(%wide, %m, %shift) : (!words, !scalar, !scalar) -> !words
  %y = graph.map add(%r, %zero) : (!words, !scalar) -> !words
  return %y : !words
}

// CHECK-LABEL: @a_shift_left_that_could_overflow
// CHECK: graph.map rescale
func.func @a_shift_left_that_could_overflow(%x: !words) -> !words {
  %m = graph.constant [1500000000] : !scalar
  %shift = graph.constant [31] : !scalar
  %y = graph.map rescale(%x, %m, %shift) : (!words, !scalar, !scalar) -> !words
  return %y : !words
}
