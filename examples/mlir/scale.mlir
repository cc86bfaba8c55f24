// y = a * exp(x), eight lanes at a time, for any length. The function only writes %y, so that is
// an output, and wherry.sizes says that it is as long as %x.
func.func @scale(%a: f32,
                 %x: memref<?xf32> {wherry.sizes = ["n"]},
                 %y: memref<?xf32> {wherry.sizes = ["n"]}) {
  %c0 = arith.constant 0 : index
  %c8 = arith.constant 8 : index
  %zero = arith.constant 0.0 : f32
  %n = memref.dim %x, %c0 : memref<?xf32>
  %factor = vector.broadcast %a : f32 to vector<8xf32>
  scf.for %i = %c0 to %n step %c8 {
    %v = vector.transfer_read %x[%i], %zero : memref<?xf32>, vector<8xf32>
    %e = math.exp %v : vector<8xf32>
    %scaled = arith.mulf %factor, %e : vector<8xf32>
    vector.transfer_write %scaled, %y[%i] : vector<8xf32>, memref<?xf32>
  }
  return
}
