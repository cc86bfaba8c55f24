wherry_unit_test(io SOURCES onnx_tensor_test.cpp LINKS wherry_onnx_schema)
