// RUN: %opt %s --stage=fuse,store-as-halves | %check %s
!m = tensor<4x4xf32>

// CHECK-LABEL: @between_products
// CHECK: graph.matmul({{.*}}) : (tensor<4x4xf16>, tensor<4x4xf32>) -> tensor<4x4xf32>
func.func @between_products(%x: !m) -> !m {
  %a = graph.matmul(%x, %x) : (!m, !m) -> !m
  %y = graph.matmul(%a, %x) : (!m, !m) -> !m
  return %y : !m
}

// CHECK-LABEL: @scores_stay_whole
// CHECK-NOT: f16
func.func @scores_stay_whole(%x: !m) -> !m {
  %a = graph.matmul(%x, %x) : (!m, !m) -> !m
  %y = graph.softmax axis 1(%a) : (!m) -> !m
  return %y : !m
}
