// One instruction of one architecture: NEON's SQDMULH, the high half of a doubled product.
func.func @multiply_q15(%a: vector<8xi16>, %b: vector<8xi16>) -> vector<8xi16> {
  %product = llvm.call_intrinsic "llvm.aarch64.neon.sqdmulh"(%a, %b)
      : (vector<8xi16>, vector<8xi16>) -> vector<8xi16>
  return %product : vector<8xi16>
}
