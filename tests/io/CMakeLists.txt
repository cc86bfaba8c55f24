wherry_unit_test(io SOURCES onnx_tensor_test.cpp table_test.cpp LINKS wherry_io)
wherry_unit_test(wav SOURCES wav_test.cpp LINKS wherry_wav)
