wherry_mlir_library(import
  SOURCES import.cpp input_shapes.cpp onnx/limits.cpp
          onnx/activations.cpp onnx/control_flow.cpp onnx/order.cpp onnx/problems.cpp
          onnx/elementwise.cpp onnx/importer.cpp onnx/indexing.cpp
          onnx/linear.cpp onnx/model.cpp onnx/node.cpp onnx/normalization.cpp onnx/operators.cpp
          onnx/reductions.cpp onnx/resize.cpp onnx/shapes.cpp onnx/windows.cpp
  LINKS wherry_rewrite wherry_onnx_schema)
