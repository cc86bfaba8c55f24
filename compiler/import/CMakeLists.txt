wherry_mlir_library(import
  SOURCES expr.cpp import.cpp input_shapes.cpp onnx/limits.cpp
          onnx/activations.cpp onnx/attention.cpp onnx/control_flow.cpp onnx/convolutions.cpp
          onnx/detection.cpp onnx/einsum.cpp onnx/elementwise.cpp onnx/geometry.cpp
          onnx/importer.cpp onnx/indexing.cpp onnx/linear.cpp onnx/losses.cpp onnx/microsoft.cpp
          onnx/microsoft_attention.cpp onnx/model.cpp onnx/node.cpp onnx/normalization.cpp
          onnx/operators.cpp onnx/order.cpp onnx/packing.cpp onnx/pools.cpp onnx/problems.cpp
          onnx/quantization.cpp onnx/recurrent.cpp onnx/reductions.cpp onnx/resize.cpp
          onnx/sampling.cpp onnx/scatter.cpp onnx/selection.cpp onnx/sequences.cpp onnx/shapes.cpp
          onnx/signal.cpp onnx/transcendental.cpp
  LINKS wherry_rewrite wherry_onnx_schema)

target_sources(wherry_import PRIVATE
  mlir/buffers.cpp mlir/generic.cpp mlir/handwritten.cpp mlir/loop_nest.cpp mlir/lower.cpp
  mlir/model.cpp mlir/scalars.cpp mlir/signature.cpp mlir/source.cpp mlir/tensor_ops.cpp
  mlir/translator.cpp mlir/trial.cpp)
target_link_libraries(wherry_import PUBLIC wherry_kernels wherry_backend_cpu)

target_sources(wherry_import PRIVATE
  onnx/microsoft_quantized.cpp quantized/affine.cpp quantized/fixed_point.cpp quantized/lower.cpp
  quantized/postpone.cpp quantized/reals.cpp quantized/requantize.cpp quantized/softmax.cpp
  quantized/sums.cpp quantized/tables.cpp quantized/weights.cpp quantized/zero_points.cpp)
