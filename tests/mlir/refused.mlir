// Each part is a file that must be refused. The line at fault ends with the cause and the cure.

// ----- syntax
func.func @f(%x: f32) -> f32 {
  %y = arith.addf %x %x : f32 // expected ',' => correct it
  return %y : f32
}
// ----- another_dialect
func.func @f(%x: tensor<2xf32>) -> tensor<2xf32> {
  %y = stablehlo.add %x, %x : tensor<2xf32> // stablehlo.add => to linalg or tosa
  return %y : tensor<2xf32>
}
// ----- two_entries
func.func @f(%x: f32) -> f32 { return %x : f32 }
func.func @g(%x: f32) -> f32 { return %x : f32 } // and so could 'f' => wherry.entry
// ----- recursion
func.func @f(%x: f32) -> f32 {
  %y = call @f(%x) : (f32) -> f32 // 'f' calls itself => as a loop
  return %y : f32
}
// ----- no_outputs
func.func @f(%x: memref<2xf32>) { return } // has no outputs => return a value
// ----- odd_width
func.func @f(%x: tensor<2xi4>) -> tensor<2xi4> { return %x : tensor<2xi4> } // type i4 => 8, 16, 32
// ----- tensors_and_memrefs
func.func @f(%x: tensor<2xf32>, %y: memref<2xf32>) { return } // cannot also have => tensors alone
// ----- unsupported_on_tensors
func.func @f(%x: tensor<2xi32>) -> tensor<2xi32> {
  %low, %high = arith.mului_extended %x, %x : tensor<2xi32> // arith.mului_extended => docs/mlir.md
  return %high : tensor<2xi32>
}
// ----- unsupported_in_tosa
func.func @f(%x: tensor<2xf32>) -> tensor<2xf32> {
  %y = tosa.custom %x {operator_name = "a", domain_name = "b", implementation_attrs = ""} : (tensor<2xf32>) -> tensor<2xf32> // tosa.custom => linalg
  return %y : tensor<2xf32>
}
// ----- elided_weights
func.func @f() -> tensor<2xf32> {
  %w = arith.constant dense_resource<__elided__> : tensor<2xf32> // 0 of its 8 bytes => without eliding
  return %w : tensor<2xf32>
}
// ----- foreign_intrinsic
func.func @f(%x: vector<8xi16>) -> vector<8xi16> {
  %y = llvm.call_intrinsic "llvm.aarch64.neon.sqabs"(%x) : (vector<8xi16>) -> vector<8xi16> // of aarch64, and the target is x86-64 => -t
  return %y : vector<8xi16>
}
// ----- missing_feature
func.func @f(%x: vector<8xf32>) -> vector<8xf32> {
  %y = llvm.call_intrinsic "llvm.x86.avx.rsqrt.ps.256"(%x) : (vector<8xf32>) -> vector<8xf32> // cannot compile 'llvm.x86.avx.rsqrt.ps.256' => features=
  return %y : vector<8xf32>
}
// ----- intrinsic_with_wrong_types
func.func @f(%x: i32) -> i32 {
  %y = llvm.call_intrinsic "llvm.x86.sse.rcp.ps"(%x) : (i32) -> i32 // llvm.x86.sse.rcp.ps => check its types
  return %y : i32
}
// ----- unknown_intrinsic
func.func private @llvm.x86.guess(i32) -> i32
func.func @f(%x: i32) -> i32 {
  %y = call @llvm.x86.guess(%x) : (i32) -> i32 // no intrinsic 'llvm.x86.guess' => spell it
  return %y : i32
}
// ----- foreign_assembly
func.func @f(%x: i32) -> i32 {
  %y = llvm.inline_asm "rbit $0, $1", "=r,r" %x : (i32) -> i32 // rbit => has the instruction
  return %y : i32
}
// ----- library_call
func.func private @expf(f32) -> f32
func.func @f(%x: f32) -> f32 {
  %y = call @expf(%x) : (f32) -> f32 // the function 'expf' => math dialect
  return %y : f32
}
// ----- printing
func.func @f(%x: f32) -> f32 {
  vector.print %x : f32 // vector.print => do without it
  return %x : f32
}
// ----- unsupported_as_written
func.func @f(%x: f32) -> f32 {
  %c = complex.create %x, %x : complex<f32> // complex.create => docs/mlir.md
  %y = complex.abs %c : complex<f32>
  return %y : f32
}
// ----- heap
func.func @f(%n: index) -> f32 {
  %m = memref.alloc(%n) : memref<?xf32> // has no heap => memref.dim
  %y = affine.load %m[0] : memref<?xf32>
  return %y : f32
}
// ----- allocation_outlives_its_round
func.func @f(%n: index, %x: memref<f32>) -> f32 {
  %last = affine.for %i = 0 to %n iter_args(%before = %x) -> memref<f32> {
    %next = memref.alloc() : memref<f32> // may outlive => before the loop
    memref.copy %before, %next : memref<f32> to memref<f32>
    affine.yield %next : memref<f32>
  }
  %y = memref.load %last[] : memref<f32>
  return %y : f32
}
// ----- state
memref.global @count : memref<i32> = dense<0> // no writable data => as an argument
func.func @f() -> i32 {
  %count = memref.get_global @count : memref<i32>
  %y = memref.load %count[] : memref<i32>
  return %y : i32
}
// ----- output_of_unknown_size
func.func @f(%x: f32, %y: memref<?xf32>) { // the output 'y' => wherry.sizes
  affine.store %x, %y[0] : memref<?xf32>
  return
}
// ----- written_input
func.func @f(%x: f32, %y: memref<f32> {wherry.input}) -> f32 {
  memref.store %x, %y[] : memref<f32> // the input 'y' => wherry.output
  return %x : f32
}
// ----- hidden_access
func.func @f(%x: memref<f32>) -> index {
  %y = memref.extract_aligned_pointer_as_index %x : memref<f32> -> index // whether 'x' is read => wherry.input
  return %y : index
}
// ----- bare_pointer
func.func @f(%x: !llvm.ptr) { return } // what it points to => wherry.type
