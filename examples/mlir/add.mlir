// Two numbers in, one out. The inputs take the arguments' names, and the output is "result".
func.func @add(%a: i32, %b: i32) -> i32 {
  %sum = arith.addi %a, %b : i32
  return %sum : i32
}
