// RUN: %opt %s --stage=fold-constants | %check %s

// CHECK-LABEL: @values
// CHECK-NEXT: graph.constant [-3, 3, 0] : tensor<3xi32>
// CHECK-NEXT: return
func.func @values() -> tensor<3xi32> {
  %a = graph.constant [-7, 7, 1] : tensor<3xi32>
  %b = graph.constant [2, 2, 0] : tensor<3xi32>
  %y = graph.map div(%a, %b) : (tensor<3xi32>, tensor<3xi32>) -> tensor<3xi32>
  return %y : tensor<3xi32>
}

// CHECK-LABEL: @shape_arithmetic
// CHECK-NEXT: graph.sizes <"2*n">
// CHECK-NEXT: return
func.func @shape_arithmetic() -> tensor<1xi64> {
  %s = graph.sizes <3, "8*n">() : () -> tensor<2xi64>
  %n = graph.slice <1> by [1](%s) : (tensor<2xi64>) -> tensor<1xi64>
  %four = graph.constant [4] : tensor<1xi64>
  %y = graph.map div(%n, %four) : (tensor<1xi64>, tensor<1xi64>) -> tensor<1xi64>
  return %y : tensor<1xi64>
}

// CHECK-LABEL: @an_open_comparison_stays
// CHECK: graph.map less
func.func @an_open_comparison_stays() -> tensor<i1> {
  %n = graph.sizes <"n">() : () -> tensor<i64>
  %four = graph.constant [4] : tensor<i64>
  %y = graph.map less(%n, %four) : (tensor<i64>, tensor<i64>) -> tensor<i1>
  return %y : tensor<i1>
}

// CHECK-LABEL: @a_huge_result_is_not_built
// CHECK: graph.broadcast
func.func @a_huge_result_is_not_built() -> tensor<16384x16384xf32> {
  %one = graph.constant [1.0] : tensor<1x1xf32>
  %y = graph.broadcast(%one) : (tensor<1x1xf32>) -> tensor<16384x16384xf32>
  return %y : tensor<16384x16384xf32>
}
