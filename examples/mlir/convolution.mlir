// A layer in TOSA. The padding, the bias and the clamp all become part of one convolution kernel.
func.func @layer(%image: tensor<1x32x32x16xf32>, %filter: tensor<32x3x3x16xf32>, %bias: tensor<32xf32>)
    -> (tensor<1x32x32x32xf32> {wherry.name = "features"}) {
  %zero = "tosa.const"() {values = dense<0.0> : tensor<1xf32>} : () -> tensor<1xf32>
  %sums = tosa.conv2d %image, %filter, %bias, %zero, %zero
      {acc_type = f32, pad = array<i64: 1, 1, 1, 1>, stride = array<i64: 1, 1>, dilation = array<i64: 1, 1>}
      : (tensor<1x32x32x16xf32>, tensor<32x3x3x16xf32>, tensor<32xf32>, tensor<1xf32>, tensor<1xf32>)
      -> tensor<1x32x32x32xf32>
  %clamped = tosa.clamp %sums {min_val = 0.0 : f32, max_val = 6.0 : f32}
      : (tensor<1x32x32x32xf32>) -> tensor<1x32x32x32xf32>
  return %clamped : tensor<1x32x32x32xf32>
}
