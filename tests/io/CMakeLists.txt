wherry_unit_test(io SOURCES onnx_tensor_test.cpp table_test.cpp LINKS wherry_io)
