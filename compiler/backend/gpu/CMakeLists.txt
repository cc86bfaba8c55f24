find_path(WHERRY_SPIRV_DIR spirv/unified1/spirv.hpp REQUIRED)

wherry_mlir_library(backend_gpu
  SOURCES lower.cpp opencl.cpp package.cpp shader.cpp spirv.cpp spirv_module.cpp
  LINKS wherry_abi wherry_target)
target_include_directories(wherry_backend_gpu SYSTEM PRIVATE ${WHERRY_SPIRV_DIR})
