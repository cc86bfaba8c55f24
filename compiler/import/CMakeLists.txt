wherry_mlir_library(import
  SOURCES arrays.cpp camera.cpp cut.cpp expr.cpp functions.cpp import.cpp input_shapes.cpp
          onnx/custom.cpp onnx/cut.cpp onnx/limits.cpp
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

find_program(WHERRY_FLATC flatc)
find_path(WHERRY_FLATBUFFERS_DIR flatbuffers/flatbuffers.h)
if(NOT WHERRY_FLATC OR NOT WHERRY_FLATBUFFERS_DIR)
  message(FATAL_ERROR "Wherry needs FlatBuffers. On Debian install flatbuffers-compiler and "
                      "libflatbuffers-dev; from conda-forge, flatbuffers.")
endif()
set(schema ${CMAKE_CURRENT_BINARY_DIR}/schema)
add_custom_command(
  OUTPUT ${schema}/schema_generated.h
  COMMAND ${WHERRY_FLATC} --cpp --scoped-enums -o ${schema} ${CMAKE_CURRENT_SOURCE_DIR}/tflite/schema.fbs
  DEPENDS tflite/schema.fbs)
target_sources(wherry_import PRIVATE ${schema}/schema_generated.h
  tflite/activations.cpp tflite/arithmetic.cpp tflite/control_flow.cpp tflite/detection.cpp
  tflite/file.cpp tflite/fixed_point.cpp tflite/indexing.cpp tflite/integer.cpp tflite/model.cpp
  tflite/node.cpp tflite/pools.cpp tflite/products.cpp tflite/recurrent.cpp tflite/reductions.cpp
  tflite/resize.cpp tflite/shapes.cpp tflite/sparse.cpp tflite/variables.cpp tflite/walk.cpp
  tflite/weights.cpp)
target_include_directories(wherry_import SYSTEM PRIVATE ${schema} ${WHERRY_FLATBUFFERS_DIR})
# With a locale of its own, FlatBuffers would need its library as well as its headers.
set_source_files_properties(tflite/detection.cpp PROPERTIES COMPILE_DEFINITIONS FLATBUFFERS_LOCALE_INDEPENDENT=0)
