# The one part that wherry-compiler links too.
wherry_library(driver_message SOURCES message.cpp LINKS wherry_base)

find_package(OpenSSL 3 REQUIRED)
wherry_library(driver
  SOURCES cache.cpp compiler.cpp fingerprint.cpp module_file.cpp progress.cpp
  LINKS wherry_checkpoints wherry_driver_message wherry_onnx_schema wherry_runtime OpenSSL::Crypto)
