// RUN: %opt %s --stage=number-values | %check %s

// CHECK: graph.constant [1] :
// CHECK-NEXT: graph.map add({{.*}}) {origin = 2 : i64}
// CHECK-NEXT: graph.map neg({{.*}}) {origin = 5 : i64}
func.func @only_what_is_new(%x: tensor<1xi32>) -> tensor<1xi32> attributes {graph.numbered = 5} {
  %one = graph.constant [1] : tensor<1xi32>
  %a = graph.map add(%x, %one) {origin = 2} : (tensor<1xi32>, tensor<1xi32>) -> tensor<1xi32>
  %y = graph.map neg(%a) : (tensor<1xi32>) -> tensor<1xi32>
  return %y : tensor<1xi32>
}
