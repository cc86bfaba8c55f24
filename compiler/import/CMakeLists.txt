wherry_graph_library(import
  SOURCES common/arrays.cpp common/cut.cpp common/functions.cpp common/input_shapes.cpp
          common/problems.cpp common/ways_round.cpp import.cpp
          onnx/outline.cpp onnx/refusals.cpp tflite/outline.cpp
  LINKS wherry_checkpoints wherry_rewrite wherry_onnx_schema wherry_rounding)

target_sources(wherry_import PRIVATE
  common/geometry.cpp common/halves.cpp common/operands.cpp common/sampling.cpp
  common/suppression.cpp
  onnx/custom.cpp onnx/cut.cpp onnx/importer.cpp onnx/limits.cpp onnx/model.cpp onnx/node.cpp
  onnx/operators.cpp onnx/order.cpp onnx/squeezes.cpp
  onnx/ops/activations.cpp onnx/ops/attention.cpp
  onnx/ops/control_flow.cpp onnx/ops/convolutions.cpp onnx/ops/detection.cpp onnx/ops/einsum.cpp
  onnx/ops/elementwise.cpp onnx/ops/indexing.cpp onnx/ops/linear.cpp
  onnx/ops/losses.cpp onnx/ops/microsoft.cpp onnx/ops/microsoft_attention.cpp
  onnx/ops/microsoft_quantized.cpp onnx/ops/normalization.cpp onnx/ops/packing.cpp
  onnx/ops/pools.cpp onnx/ops/quantization.cpp onnx/ops/recurrent.cpp onnx/ops/reductions.cpp
  onnx/ops/resize.cpp onnx/ops/sampling.cpp onnx/ops/scatter.cpp onnx/ops/selection.cpp
  onnx/ops/sequences.cpp onnx/ops/shapes.cpp onnx/ops/signal.cpp onnx/ops/transcendental.cpp)

target_sources(wherry_import PRIVATE
  common/forest.cpp common/random.cpp onnx/seed.cpp onnx/sequence.cpp onnx/ops/experts.cpp
  onnx/ops/features.cpp onnx/ops/margins.cpp onnx/ops/random.cpp onnx/ops/retired.cpp
  onnx/ops/scores.cpp onnx/ops/trees.cpp)

target_sources(wherry_import PRIVATE
  mlir/buffers.cpp mlir/generic.cpp mlir/loop_nest.cpp mlir/model.cpp mlir/scalars.cpp
  mlir/signature.cpp mlir/source.cpp mlir/tensor_ops.cpp mlir/translator.cpp)

target_sources(wherry_import PRIVATE
  language/decoder.cpp language/description.cpp language/from_config.cpp language/from_gguf.cpp
  language/genai.cpp language/language_model.cpp language/matrices.cpp language/rotary.cpp
  pretrained/checkpoint.cpp pretrained/pretrained.cpp pretrained/weight_types.cpp)

target_sources(wherry_import PRIVATE
  common/einsum.cpp common/elementary.cpp common/fourier.cpp common/orders.cpp)

target_sources(wherry_import PRIVATE speech/mel.cpp speech/whisper.cpp)
target_link_libraries(wherry_import PUBLIC wherry_speech_rules)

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
  tflite/activations.cpp tflite/arithmetic.cpp tflite/complex.cpp tflite/control_flow.cpp
  tflite/detection.cpp tflite/file.cpp tflite/filter_bank.cpp tflite/fixed_fourier.cpp
  tflite/fixed_point.cpp tflite/flex.cpp tflite/indexing.cpp tflite/integer.cpp tflite/lists.cpp
  tflite/lstm.cpp tflite/mediapipe.cpp tflite/model.cpp tflite/node.cpp tflite/pools.cpp
  tflite/products.cpp tflite/random.cpp tflite/recurrent.cpp tflite/reductions.cpp tflite/resize.cpp
  tflite/segments.cpp tflite/settings.cpp tflite/shapes.cpp tflite/signal.cpp tflite/signatures.cpp
  tflite/sparse.cpp tflite/stablehlo_arithmetic.cpp tflite/stablehlo_indexing.cpp
  tflite/stablehlo_reductions.cpp tflite/streams.cpp tflite/variables.cpp tflite/walk.cpp
  tflite/weights.cpp
  tflite/spectrogram.cpp)
target_include_directories(wherry_import SYSTEM PRIVATE ${schema} ${WHERRY_FLATBUFFERS_DIR})
# With a locale of its own, FlatBuffers would need its library as well as its headers.
set_source_files_properties(tflite/settings.cpp PROPERTIES COMPILE_DEFINITIONS FLATBUFFERS_LOCALE_INDEPENDENT=0)
